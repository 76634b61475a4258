"""Follows the README and docs/ as their reader does."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import opsmith
import pytest
import torch
from opsmith._command import find

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    pattern = rf"^( *)```{language}\n(.*?)^\1```$"
    found = re.findall(pattern, page.read_text(), re.MULTILINE | re.DOTALL)
    return [textwrap.dedent(text) for _, text in found]


EXAMPLES = [
    pytest.param(text, id=f"{page.name}-{number}")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, text in enumerate(blocks(page, "python"), 1)
]


@pytest.mark.parametrize("text", EXAMPLES)
def test_a_python_example_runs_as_written(text, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "example.py").write_text(text)
    subprocess.run([sys.executable, "example.py"], cwd=tmp_path, check=True)


def test_the_walkthrough_of_adding_an_op(tmp_path):
    page = ROOT / "docs/adding-an-op.md"
    [console], entry = blocks(page, "console"), blocks(page, "yaml")[0]
    command, *printed, verdict = console.splitlines()
    name, file = command.split()[-1], "dialects/torch/pointwise.yaml"
    assert f"delete it from `{file}`" in page.read_text()

    # Without the entry, opsmith still builds.
    for part in ("codegen", "dialects", "registry", "runtime", "src", "benches"):
        shutil.copytree(ROOT / part, tmp_path / part)
    for part in ("Cargo.toml", "Cargo.lock", "README.md", "build.rs"):
        shutil.copy(ROOT / part, tmp_path)
    entries = (ROOT / file).read_text()
    assert entries.count(entry) == 1 and entry.startswith(f"{name}:\n")
    (tmp_path / file).write_text(entries.replace(entry, ""))
    target = os.environ.get("CARGO_TARGET_DIR", ROOT / "target")
    check = [
        "cargo",
        "check",
        "--locked",
        "--no-default-features",
        "--target-dir",
        target,
    ]
    subprocess.run(check, cwd=tmp_path, check=True)

    # With the page's entry put back, the sources are those of the command under test.
    *found, source = subprocess.check_output(
        [find(), "ops", name], text=True
    ).splitlines()
    assert found == printed
    assert source.startswith(verdict.replace("no", f"yes, by {file}"))

    def variants(x, y, z):
        op = getattr(torch, name)
        return op(x), getattr(y, f"{name}_")(), op(x, out=z), op(x.int())

    examples = [torch.randn(5) * 90 for _ in range(3)]
    shapes = [{0: torch.export.Dim("length")}] * 3
    for pipeline, dtype in [("tuned", torch.float16), ("reference", torch.float64)]:
        typed = tuple(it.to(dtype) for it in examples)
        compiled = opsmith.compile(
            variants, typed, dynamic_shapes=shapes, pipeline=pipeline
        )
        found, expected = (
            function(*[it[:3].clone() for it in typed])
            for function in (compiled, variants)
        )
        torch.testing.assert_close(found, expected)
