"""Write the exported programs that tests/suite/pt2.rs runs.

    python tests/pt2/make_fixtures.py OUT [--only REGEX] [--suffix TEXT]

Each program NAME.pt2 comes with NAME.safetensors, which records calls in order: `K.input_I`,
then what PyTorch's own loaded program made of call K. That is `K.output_I` and `K.after_I` (the
input afterwards), or `K.rejected`. A program named in REFUSED has no calls.
"""

from __future__ import annotations

import argparse
import io
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from math import inf, prod
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn, tensor
from torch._subclasses import FakeTensorMode
from torch.export import Dim
from torch.utils import _pytree as pytree

Arguments = tuple[Any, ...]


def ramp(*shape: int) -> Tensor:
    return torch.arange(1.0, prod(shape) + 1).reshape(shape) / 4


@dataclass
class Fixture:
    """The first call is the one that is traced."""

    module: Callable[[], nn.Module]
    calls: Sequence[Arguments]
    dynamic: Any = None
    forms: Sequence[str] = ("", "_decomposed")


class Weights(nn.Module):
    """Tied, transposed, offset, broadcast, channels-last, empty and non-persistent tensors."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(5, 5), nn.Linear(5, 5, bias=False)
        self.second.weight = self.first.weight
        storage = ramp(6, 5)
        self.turned = nn.Parameter(storage.t()[:, 1:])
        self.row = nn.Parameter(storage[2])
        self.repeated = nn.Parameter(ramp(5).expand(2, 5))
        self.image = nn.Buffer(ramp(1, 2, 3, 2).to(memory_format=torch.channels_last))
        self.nothing = nn.Buffer(torch.zeros(0, 5))
        self.mask = nn.Buffer(tensor([True, False] * 2 + [True]), persistent=False)
        self.narrow = ramp(5).bfloat16()

    def forward(self, x: Tensor) -> Arguments:
        y = self.second(self.first(x)) @ self.turned + self.row * self.repeated
        y = torch.cat([y, self.nothing]).masked_fill(self.mask, -inf)
        return y, self.image.flatten(), x * self.narrow


class Dynamic(nn.Module):
    def forward(self, x: Tensor, bias: Tensor) -> Arguments:
        batch, length, _ = x.shape
        rows = (x + bias[:, None]).reshape(batch * length, 4).softmax(-1)
        steps = torch.arange(length) * (batch // 2 + 1) % 3
        return rows.view(batch, length, 2, 2).sum(1), steps, x.sum() / length**0.5


class Derived(nn.Module):
    def forward(self, longer: Tensor, double: Tensor) -> Tensor:
        return longer[1:] + double[::2]


class Guarded(nn.Module):
    """Tracing takes one side of the branch, and leaves a guard on a nested input."""

    def forward(self, pair: dict[str, list[Tensor]]) -> Tensor:
        x, y = pair["items"]
        return x.sum() + y.sum() if x.shape[0] > y.shape[0] + 1 else x.sum()


class Numbers(nn.Module):
    """Constant inputs, numbers for tensors, and results that are not tensors."""

    def forward(self, x: Tensor, times: int, mode: str, whole: Tensor) -> Arguments:
        scaled = x.half() * times if mode == "half" else x
        return scaled, None, x.shape[0] * 2, 1 - whole, whole * 0.5, 2 / x, times


class IntegerInput(nn.Module):
    def forward(self, x: Tensor, count: int) -> Tensor:
        return x.repeat(count) + count


class Mutation(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.total = nn.Buffer(torch.zeros(2, 3))
        self.norm = nn.BatchNorm1d(3)

    def forward(self, x: Tensor, log: Tensor) -> Arguments:
        self.total[1].add_(x.sum(0))
        log[:, 0] = x[:, 1]
        return self.total * 1, self.norm(x), self.norm.running_mean * 1


class Cond(nn.Module):
    def forward(self, x: Tensor) -> Arguments:
        def then(x: Tensor) -> Arguments:
            return x.clone().mul_(2), x.sum(0)

        by_data = torch.cond(x.sum() > 0, then, lambda x: (x.cos(), x.mean(0)), (x,))
        by_size = torch.cond(x.shape[0] > 3, lambda x: x[:2] + 1, lambda x: x * 2, (x,))
        return *by_data, by_size


class WhileLoop(nn.Module):
    def forward(self, x: Tensor, limit: Tensor) -> Arguments:
        return torch.while_loop(
            lambda trips, y: y.sum() < limit,
            lambda trips, y: (trips + 1, y * 2 + x),
            (torch.zeros((), dtype=torch.int64), x.clone()),
        )


class Wrapped(nn.Module):
    def forward(self, x: Tensor) -> Arguments:
        with torch.no_grad():
            y = x.sin()
        with torch.autocast("cpu", enabled=False):
            a, b = y @ y.t(), y + 1
        return a, b


class Autocast(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast("cpu", dtype=torch.bfloat16):
            return (x @ x.t()).float() + 1


class DataDependent(nn.Module):
    def forward(self, x: Tensor, count: Tensor) -> Arguments:
        length = count.item()
        torch._check(length >= 1)
        torch._check(length <= x.shape[0])
        return x[:length] * length, x[x > 0.6].sum(), x.nonzero()


class Unsupported(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        torch.linalg.eigh(x)
        first = torch.linalg.eigvals(x).abs()
        return first + torch.linalg.eigvals(x + 1).abs() + torch.linalg.eig(x)[0].abs()


class CopyOrView(nn.Module):
    """With one row, `contiguous` gives the input itself."""

    def forward(self, x: Tensor) -> Tensor:
        return x.t().contiguous().neg_()


def layer_without_data(mode: AbstractContextManager[Any]) -> bytes:
    with mode:
        layer, x = nn.Linear(2, 3), torch.ones(2)
    return saved(torch.export.save, torch.export.export(layer, (x,)))


BATCH, LENGTH = Dim("batch", max=6), Dim("length", min=1, max=9)
HALF = Dim("half", min=3, max=5)
SIZES = [(2, 3), (1, 1), (6, 9), (1, 4), (0, 2), (7, 3), (3, 10)]
PLAIN = ("",)
FIXTURES = {
    "weights": Fixture(Weights, [(ramp(2, 5),)]),
    "dynamic": Fixture(
        Dynamic,
        [(ramp(b, n, 4), ramp(b, 4)) for b, n in SIZES] + [(ramp(2, 3, 4), ramp(1, 4))],
        ({0: BATCH, 1: LENGTH}, {0: BATCH}),
    ),
    "derived": Fixture(
        Derived,
        [
            (ramp(a), ramp(b))
            for a, b in [(5, 8), (4, 6), (6, 10), (3, 4), (7, 12), (5, 7)]
        ],
        ({0: HALF + 1}, {0: 2 * HALF}),
        PLAIN,
    ),
    "guarded": Fixture(
        Guarded,
        [({"items": [ramp(a), ramp(b)]},) for a, b in [(6, 2), (9, 7), (4, 3), (2, 5)]],
        ({"items": [{0: Dim.AUTO}, {0: Dim.AUTO}]},),
        PLAIN,
    ),
    "numbers": Fixture(
        Numbers,
        [(ramp(n), 3, "half", tensor([3, -4], dtype=torch.int8)) for n in (3, 5)],
        ({0: Dim("n")}, None, None, None),
    ),
    "integer_input": Fixture(
        IntegerInput, [(ramp(2), n) for n in (3, 1, 5)], (None, Dim.AUTO), PLAIN
    ),
    "mutation": Fixture(Mutation, [(ramp(2, 3) ** n, ramp(2, 2)) for n in (1, 2, 3)]),
    "cond": Fixture(
        Cond, [(ramp(5, 2),), (-ramp(4, 2),), (ramp(3, 2),)], ({0: BATCH},)
    ),
    "while_loop": Fixture(WhileLoop, [(ramp(3), tensor(n)) for n in (40.0, 0.0, 3.0)]),
    "wrapped": Fixture(Wrapped, [(ramp(2, 3),)], forms=PLAIN),
    "autocast": Fixture(Autocast, [(ramp(2, 3) * 1.37,)]),
    "data_dependent": Fixture(
        DataDependent, [(ramp(4) - 0.25, tensor(n)) for n in (2, 4, 0, 5)]
    ),
    "copy_or_view": Fixture(
        CopyOrView, [(ramp(n, 3),) for n in (2, 0, 5)], ({0: BATCH},), PLAIN
    ),
    "unsupported": Fixture(Unsupported, [(ramp(2, 2),)], forms=PLAIN),
}
REFUSED = ("unsupported",)


def stripped(archive: bytes) -> bytes:
    """The archive compressed, without sample inputs or this machine's folders."""
    output = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(archive)) as source,
        zipfile.ZipFile(output, "w") as target,
    ):
        for name in source.namelist():
            if re.search(r"_inputs|serialization_id|debug_pkl", name):
                continue
            data = source.read(name)
            if name.endswith(".json"):
                data = re.sub(
                    rb'File \\"[^"]*?/((?<=packages/)torch/|[^/"]*")',
                    rb'File \\"\1',
                    data,
                )
            target.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, 9)
    return output.getvalue()


def copied(arguments: Arguments) -> Any:
    return pytree.tree_map_only(Tensor, torch.clone, arguments)


def as_tensors(values: Sequence[Any]) -> Iterator[Tensor]:
    for value in values:
        if value is not None:
            yield torch.as_tensor(value).detach().contiguous().clone()


def recorded_calls(archive: bytes, calls: Sequence[Arguments]) -> dict[str, Tensor]:
    program = torch.export.load(io.BytesIO(archive))
    specs = program.graph_signature.input_specs
    given = [spec.arg for spec in specs if spec.kind.name == "USER_INPUT"]
    is_constant = [type(argument).__name__ == "ConstantArgument" for argument in given]
    module, record = program.module(), {}

    def note(prefix: str, values: Sequence[Any]) -> None:
        record.update({f"{prefix}_{i}": t for i, t in enumerate(as_tensors(values))})

    for number, call in enumerate(map(copied, calls)):
        leaves = zip(pytree.tree_leaves(call), is_constant, strict=True)
        inputs = [leaf for leaf, constant in leaves if not constant]
        note(f"{number}.input", inputs)
        try:
            note(f"{number}.output", pytree.tree_leaves(module(*call)))
            note(f"{number}.after", inputs)
        except (AssertionError, RuntimeError):
            record[f"{number}.rejected"] = tensor(True)
    return record


def saved(save: Callable[[Any, io.BytesIO], None], thing: Any) -> bytes:
    buffer = io.BytesIO()
    save(thing, buffer)
    return buffer.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description="Write the .pt2 fixtures.")
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", default="", metavar="REGEX")
    parser.add_argument("--suffix", default="", help="for another PyTorch release")
    options = parser.parse_args()
    for name, fixture in FIXTURES.items():
        for form in fixture.forms:
            if not re.search(options.only, name + form):
                continue
            torch.manual_seed(0)
            traced = copied(fixture.calls[0])
            program = torch.export.export(
                fixture.module(), traced, dynamic_shapes=fixture.dynamic, strict=False
            )
            archive = saved(
                torch.export.save, program.run_decompositions() if form else program
            )
            path = options.out / f"{name}{form}{options.suffix}.pt2"
            path.write_bytes(stripped(archive))
            if name + form not in REFUSED:
                record = recorded_calls(archive, fixture.calls)
                save_file(record, path.with_suffix(".safetensors"))
    for name, mode in {"meta": torch.device("meta"), "fake": FakeTensorMode()}.items():
        if re.search(options.only, name):
            path = options.out / f"{name}{options.suffix}.pt2"
            path.write_bytes(stripped(layer_without_data(mode)))
    if re.search(options.only, "other_formats"):
        layer = nn.Linear(1, 1)
        checkpoint = saved(torch.save, layer.state_dict())
        (options.out / "checkpoint.pt").write_bytes(stripped(checkpoint))
        if hasattr(torch.jit, "save"):  # Only older releases write TorchScript.
            script = saved(torch.jit.save, torch.jit.trace(layer, ramp(1)))
            (options.out / "torchscript.pt").write_bytes(stripped(script))


if __name__ == "__main__":
    main()
