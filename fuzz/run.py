"""Seed the fuzz targets from the tests' fixtures, and run each for a while.

    cargo install --locked cargo-fuzz && pip install atheris numpy && make build
    python3 fuzz/run.py [TARGET ...] [--seconds 600] [LIBFUZZER_FLAG ...]

An input that fails is left in fuzz/artifacts.
"""

from __future__ import annotations

import argparse
import hashlib
import io
import json
import os
import re
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

ROOT = Path(__file__).resolve().parent.parent
TESTS = ROOT / "tests"
COMMAND = os.environ.get("OPSMITH_BIN", ROOT / "target/release/opsmith")
# Mutations of a longer input mostly land where they change nothing.
MAX_SEED_BYTES = 64_000
# What ends a cache entry.
HASH_BYTES = 32


def members(archive: Path | io.BytesIO) -> dict[str, bytes]:
    with ZipFile(archive) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def programs() -> Iterator[dict[str, bytes]]:
    yield from map(members, sorted(TESTS.glob("pt2/*.pt2")))
    for family in map(members, sorted(TESTS.glob("ops/data/*.zip"))):
        for case in json.loads(family["index.json"])["cases"]:
            places = case["files"].items()
            yield {name: family["bytes"][start:end] for name, (start, end) in places}


def text() -> Iterator[bytes]:
    for path in sorted(TESTS.rglob("*.mlir")):
        yield from path.read_bytes().split(b"// -----")


def pt2() -> Iterator[bytes]:
    yield (TESTS / "pt2/weights.pt2").read_bytes()
    for files in programs():
        yield b"".join(b"%s\n%s\n====" % (n.encode(), d) for n, d in files.items())


def onnx() -> Iterator[bytes]:
    return (path.read_bytes() for path in sorted(TESTS.glob("onnx/*.onnx")))


def tensors() -> Iterator[bytes]:
    yield from (path.read_bytes() for path in sorted(TESTS.rglob("*.safetensors")))
    for code, is_fortran, size in [("<f4", False, 4), (">i2", True, 2)]:
        header = repr({"descr": code, "fortran_order": is_fortran, "shape": (2, 3)})
        start = b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header))
        array = start + header.encode() + bytes(6 * size)
        yield array
        for method in [ZIP_STORED, ZIP_DEFLATED]:
            archive = io.BytesIO()
            with ZipFile(archive, "w", method) as opened:
                opened.writestr("x.npy", array)
            yield archive.getvalue()


def snippets() -> Iterator[bytes]:
    yield b"pbuiltin.module(inline,func.func(torch-decompose-complex-ops{legal-ops=aten.t}))"
    yield b"f1 <= L['x'].size()[0] // 2 < 5 and not (s0 + 1) floordiv 3 == max(s1, 2)"
    schemas = re.findall(
        rb"\w+::.*\) -> [^\"'\n]*", (ROOT / "registry/pytorch.yaml").read_bytes()
    )
    yield from (b"s" + schema for schema in schemas[::10])
    for files in programs():
        for name, data in files.items():
            formulas = re.findall(rb'"expr_str": ?"([^"]*)"', data)
            yield from (b"f" + formula for formula in formulas)
            if name.endswith(".pt") and data.startswith(b"PK"):
                inner = members(io.BytesIO(data)).items()
                yield from (b"k" + d for n, d in inner if n.endswith("data.pkl"))


def emitted(model: Path, *flags: str) -> Iterator[bytes]:
    """What `compile` writes, unless it refuses, and then what it leaves in the cache."""
    with tempfile.TemporaryDirectory() as folder:
        command = [COMMAND, "compile", model, *flags, "-o", Path(folder, "model")]
        environment = os.environ | {"OPSMITH_CACHE": folder}
        subprocess.run(command, env=environment, capture_output=True, check=False)
        yield from (path.read_bytes() for path in sorted(Path(folder).iterdir()))


def linalg() -> Iterator[bytes]:
    for path in sorted(TESTS.glob("suite/**/*.rs")):
        strings = re.findall(rb'"((?:func\.func|#map|module)[^"]*)"', path.read_bytes())
        for string in strings:
            yield string
            convert = ["mlir-opt-22", "--emit-bytecode"]
            yield subprocess.run(
                convert, input=string, capture_output=True, check=False
            ).stdout
    for model in sorted([*TESTS.glob("pt2/*.pt2"), *TESTS.glob("onnx/*.onnx")]):
        for dialect in ["linalg", "tosa"]:
            yield from emitted(model, "--emit", dialect)


def stored() -> Iterator[bytes]:
    yield from [b"s\0", b"s\1", b"w\0"]
    for file in emitted(TESTS / "pt2/mutation.pt2", "--emit", "shared"):
        if file.startswith(b"opsmith cache"):
            yield b"c" + file[:-HASH_BYTES]


def elf() -> Iterator[bytes]:
    files = emitted(TESTS / "pt2/numbers.pt2", "--emit", "shared")
    return (file for file in files if file.startswith(b"\x7fELF"))


SEEDS: dict[str, Callable[[], Iterable[bytes]]] = {
    seeds.__name__: seeds
    for seeds in [text, pt2, onnx, tensors, snippets, linalg, stored, elf]
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(SEEDS))
    parser.add_argument("--seconds", type=int, default=600)
    options, flags = parser.parse_known_args()
    failures = 0
    for target in options.targets or SEEDS:
        if target not in SEEDS:
            parser.error(f"there is no target `{target}`")
        corpus = ROOT / "fuzz/corpus" / target
        corpus.mkdir(parents=True, exist_ok=True)
        for seed in SEEDS[target]():
            if len(seed) <= MAX_SEED_BYTES:
                (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
        # The parsers are safe Rust, and without a sanitizer the stable toolchain will do.
        command = ["cargo", "fuzz", "run", "--sanitizer=none", "--release"]
        command += ["--codegen-units=16", target, "--"]
        if (script := ROOT / f"fuzz/targets/{target}.py").exists():
            command = [sys.executable, str(script), str(corpus)]
        command += [f"-max_total_time={options.seconds}", "-timeout=20"]
        command += ["-rss_limit_mb=4096", *flags]
        failures += subprocess.run(command, cwd=ROOT, check=False).returncode != 0
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
