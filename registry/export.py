"""Writes the op registry of the running PyTorch as sorted YAML, one op a line.

`opsmith registry export` runs this file; it also runs by itself.
"""

from __future__ import annotations

import argparse
import ast
import importlib
import importlib.metadata
import importlib.util
import json
import os
import re
import resource
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

FORMAT = 1

# PyTorch's other namespaces hold back-end kernels and collectives, which exported models lack.
NAMESPACES = {"aten", "prim", "prims", "quantized_decomposed"}
SINGLE_OPS = {"quantized::linear"}

# Modules of PyTorch that register ops only when imported.
LAZY_MODULES = [
    "torch._prims",
    "torch._dynamo",
    "torch.onnx.ops",
    "torch.ao.quantization.fx._decomposed",
]

# Nearly every op has the first; the others restate the schema, and vary between releases.
DROPPED_TAGS = {"pt2_compliant_tag", "generated", "out", "inplace"}

# The traits of torch-mlir's definitions that opsmith's tests compare with its own.
TRAITS = ["AllowsTypeRefinement", "HasValueSemantics", "ReadOnly"]

# The conversions in torch-mlir's pipeline from its backend contract to linalg.
CONVERSIONS = ["tmtensor", "linalg", "scf", "arith", "tensor"]


def live_schemas(torch: Any) -> dict[str, Any]:
    """Every registered schema, by the name that opsmith gives its op."""
    schemas = {}
    for schema in torch._C._jit_get_all_schemas():
        parts = [*schema.name.split("::"), schema.overload_name]
        schemas[".".join(filter(None, parts))] = schema
    return schemas


def op_line(torch: Any, schema: Any) -> str:
    """One item of the `ops` list. A JSON string is a YAML string too."""
    overload = torch._C._get_operation_overload(schema.name, schema.overload_name)
    tags = sorted({tag.name for tag in overload[2]} - DROPPED_TAGS) if overload else []
    tag_field = f", tags: [{', '.join(tags)}]" if tags else ""
    return f"- {{schema: {json.dumps(str(schema), ensure_ascii=False)}{tag_field}}}"


def load_module(module: str) -> None:
    """Runs a module, given by name or as a file, for the ops that it registers."""
    if module.endswith(".py"):
        runpy.run_path(module)
    else:
        importlib.import_module(module)


def pytorch_registry(modules: list[str], custom_only: bool) -> list[str]:
    """The lines of pytorch.yaml."""
    torch = importlib.import_module("torch")
    for module in LAZY_MODULES:
        try:
            importlib.import_module(module)
        except ImportError as error:
            print(f"warning: skipped {module}: {error}", file=sys.stderr)
    built_in = set(live_schemas(torch))
    for module in modules:
        load_module(module)
    schemas = live_schemas(torch)
    own_namespaces = {name.split(".")[0] for name in built_in}

    def wanted(name: str) -> bool:
        namespace = name.split(".")[0]
        if name not in built_in and namespace not in own_namespaces:
            return True
        return not custom_only and (
            namespace in NAMESPACES or schemas[name].name in SINGLE_OPS
        )

    lines = [op_line(torch, schemas[name]) for name in sorted(schemas) if wanted(name)]
    if not lines:
        raise SystemExit("the imported modules register no ops")
    version = str(torch.__version__).split("+")[0]
    return [f'pytorch: "{version}"', "ops:", *lines]


def torch_mlir_traits(package: Path) -> dict[str, list[str]]:
    """Each op class's traits. The wheel has no ODS, but its C++ symbols spell the traits out."""
    symbol = re.compile(rb"_ZN4mlir2OpINS_5torch5Torch\d+(\w+?Op)EJ(\w+)")
    traits = {}
    for library in sorted(package.glob("_mlir_libs/*AggregateCAPI*")):
        for name, rest in symbol.findall(library.read_bytes()):
            traits[name.decode()] = [
                trait for trait in TRAITS if trait.encode() in rest
            ]
    return traits


def dialect_type(spelling: str, tensor: str) -> str:
    """The torch dialect's type, without `!torch.`, for a value of a type in a schema."""
    if spelling.startswith("List["):
        return f"list<{dialect_type(spelling[5:-1], 'vtensor')}>"
    if spelling.startswith("Optional["):
        return "none"
    plain = spelling in ("float", "bool", "str", "Device")
    return spelling if plain else tensor if spelling == "Tensor" else "int"


def calling_function(name: str, schema: Any, tensor: str) -> str:
    """A function that applies an op to its arguments, whose tensors have the type `tensor`."""
    takes, gives = (
        [f"!torch.{dialect_type(str(item.type), tensor)}" for item in items]
        for items in (schema.arguments, schema.returns)
    )
    values = [f"%{position}" for position in range(len(takes))]
    return f"""func.func @f({", ".join(map(": ".join, zip(values, takes)))}) {{
      "torch.{name}"({", ".join(values)}) : ({", ".join(takes)}) -> ({", ".join(gives)})
      return
    }}"""


def is_decomposed_on_import(name: str) -> bool:
    """Whether torch-mlir's importer keeps the op from its back ends, which may get it wrong."""
    listed = importlib.import_module("torch_mlir.extras.fx_decomp_util")
    names = {str(op).removesuffix(".default") for op in listed.DEFAULT_DECOMPOSITIONS}
    return name in names


def torch_mlir_lowers(package: Path, name: str, schema: Any) -> bool:
    """Whether a conversion claims an op that gives tensors. One that does fails on tensors of
    unknown rank, or turns the op on matrices into linalg. If none does, the op is left alone."""
    if not any("Tensor" in str(result.type) for result in schema.returns):
        return False
    tensors = ["vtensor", "vtensor<[2,2],f32>"]
    text = "\n// -----\n".join(calling_function(name, schema, it) for it in tensors)
    command = [
        str(package / "_mlir_libs" / "torch-mlir-opt"),
        "--mlir-very-unsafe-disable-verifier-on-parsing",
        "--verify-each=false",
        "--split-input-file",
        "--mlir-print-op-generic",
        "--mlir-disable-threading",
        *(f"--convert-torch-to-{target}" for target in CONVERSIONS),
    ]

    def bound() -> None:
        """A few conversions crash on such tensors, or never end."""
        resource.setrlimit(resource.RLIMIT_CPU, (2, 2))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    done = subprocess.run(
        command, input=text.encode(), capture_output=True, check=False, preexec_fn=bound
    )
    return done.returncode != 0 or b"linalg.generic" in done.stdout


def torch_mlir_op(
    package: Path,
    definition: ast.ClassDef,
    traits: dict[str, list[str]],
    schemas: dict[str, Any],
) -> tuple[str, str] | None:
    """The name and the line of one op class. Each operand and result has a property."""
    name = None
    counts = {"operands": 0, "results": 0}
    for item in definition.body:
        if (
            isinstance(item, ast.Assign)
            and ast.unparse(item.targets[0]) == "OPERATION_NAME"
        ):
            name = ast.literal_eval(item.value).removeprefix("torch.")
        elif isinstance(item, ast.FunctionDef) and item.decorator_list:
            source = ast.unparse(item)
            for kind in counts:
                counts[kind] += f"self.operation.{kind}" in source
    if name is None:
        return None
    fields = f"def: {definition.name}, operands: {counts['operands']}, results: {counts['results']}"
    schema = schemas.get(name)
    if (
        schema is not None
        and len(schema.arguments) == counts["operands"]
        and not schema.is_mutable
        and not is_decomposed_on_import(name)
        and torch_mlir_lowers(package, name, schema)
    ):
        fields += ", lowered: true"
    if definition.name in traits:
        fields += f", traits: [{', '.join(traits[definition.name])}]"
    return name, f"  {name}: {{{fields}}}"


def torch_mlir_registry() -> list[str] | None:
    """The lines of torch-mlir.yaml, read from its generated bindings and by trying its conversions."""
    spec = importlib.util.find_spec("torch_mlir")
    if spec is None or not spec.submodule_search_locations:
        return None
    package = Path(spec.submodule_search_locations[0])
    tree = ast.parse(
        (package / "dialects" / "_torch_ops_gen.py").read_text(encoding="utf-8")
    )
    traits = torch_mlir_traits(package)
    schemas = live_schemas(importlib.import_module("torch"))
    classes = [item for item in tree.body if isinstance(item, ast.ClassDef)]
    found = (
        torch_mlir_op(package, item, traits, schemas)
        for item in classes
        if not item.name.endswith("Adaptor")
    )
    lines = [line for _, line in sorted(op for op in found if op)]
    return [f'torch_mlir: "{importlib.metadata.version("torch-mlir")}"', "ops:", *lines]


def file_text(lines: list[str]) -> bytes:
    """A registry file, with the header that all of them share."""
    header = [
        "# Written by `opsmith registry export`. Do not edit.",
        f"format: {FORMAT}",
    ]
    return "\n".join([*header, *lines, ""]).encode()


def keep_baseline(folder: Path, lines: list[str]) -> None:
    """Keeps the registry that a project's entries were written for, so that they still build."""
    current, baseline = folder / "pytorch.yaml", folder / "baseline.yaml"
    if not (current.exists() and (folder / "overrides.yaml").exists()):
        return
    if not baseline.exists():
        if current.read_bytes() != file_text(lines):
            shutil.copyfile(current, baseline)
            print(f"kept the registry that the entries were written for as {baseline}")
    elif baseline.read_bytes() == file_text(lines):
        baseline.unlink()


def write(path: Path, lines: list[str]) -> None:
    """Writes one registry file atomically."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_bytes(file_text(lines))
    os.replace(partial, path)
    print(f"wrote {path}: {len(lines) - 2} ops, {lines[0]}")


def main() -> None:
    """Exports the registry as the command line asks."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module or .py file that registers torch.library ops",
    )
    parser.add_argument(
        "--custom-only", action="store_true", help="leave out PyTorch's own ops"
    )
    options = parser.parse_args()
    try:
        lines = pytorch_registry(options.modules, options.custom_only)
        keep_baseline(options.output, lines)
        write(options.output / "pytorch.yaml", lines)
        if not options.custom_only and (known := torch_mlir_registry()):
            write(options.output / "torch-mlir.yaml", known)
    except (ImportError, OSError) as error:
        raise SystemExit(str(error)) from error


if __name__ == "__main__":
    main()
