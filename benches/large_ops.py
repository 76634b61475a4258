"""Time a large sample of each of PyTorch's OpInfo operators beside eager PyTorch.

    PYTHONPATH=benches/yardstick python benches/large_ops.py OUT [--only REGEX] [--runner CMD]

OpInfo's samples have a few dozen elements. One of each operator is grown until its largest
tensor has about 250,000, and is then checked and timed on one thread, as in cliffs.py.
A case that OUT lacks is written first. The last lines list the slowest operators.
"""

from __future__ import annotations

import logging
import re
import statistics
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from math import prod
from pathlib import Path

import opinfo
import torch
from cases import METADATA, SkipError, read_case
from cliffs import (
    RunnerError,
    Timing,
    parse_options,
    runs_in_round,
    time_eager,
    time_runner,
)
from torch import Tensor
from torch.testing._internal import common_methods_invocations as database
from torch.testing._internal.opinfo.core import OpInfo, SampleInput
from torch.utils import _pytree as pytree

ELEMENTS = 250_000
FEWEST_ELEMENTS = 20_000
SAMPLES = 8  # how many samples of an operator are tried
LISTED = 30
# Operators that want a matrix which is far from singular, or positive definite.
FACTORISING = re.compile(r"linalg\.|cholesky|^lu|solve|logdet|inverse")
WINDOWED = re.compile("conv|pool|fold|interpolate|upsample|grid_sample")

# Whether to grow a dimension, given its tensor's position in the call and its own.
Growth = Callable[[int, int], bool]
GROWTHS: list[Growth] = [
    lambda tensor, dim: tensor == 0 and dim >= 2,  # an image, and not its filter
    lambda tensor, dim: True,
    lambda tensor, dim: tensor == 0,
    lambda tensor, dim: dim == 0,
    lambda tensor, dim: tensor == 0 and dim == 0,
]


def tensors_of(sample: SampleInput) -> list[Tensor]:
    leaves = pytree.tree_leaves((sample.input, sample.args, sample.kwargs))
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]


def grown(op: OpInfo, small: Tensor, repeats: Sequence[int]) -> Tensor:
    """Integers repeat, so that indices stay valid. Floats are drawn without ties."""
    large = small.repeat(*repeats) if small.dim() else small
    if small.dtype == torch.int32 and FACTORISING.search(op.name):
        pivots = torch.arange(1, large.size(-1) + 1, dtype=torch.int32)
        return pivots.expand(large.shape).contiguous()
    if not small.is_floating_point() or large.shape == small.shape:
        return large
    low, high = small.nan_to_num().aminmax()
    ranks = torch.randperm(large.numel()).view(large.shape)
    large = low + (high - low) * (ranks + torch.rand(large.shape) / 4) / large.numel()
    is_square = large.dim() >= 2 and large.size(-1) == large.size(-2)
    if is_square and FACTORISING.search(op.name):
        noise = torch.randn(large.shape) / large.size(-1) ** 0.5
        return torch.eye(large.size(-1)) + (noise + noise.mT) / 8
    return large


def enlarged(op: OpInfo, sample: SampleInput, grows: Growth, size: int) -> SampleInput:
    shapes = [tensor.shape for tensor in tensors_of(sample)]

    def repeats(factor: int) -> list[list[int]]:
        return [
            [factor if n > 1 and grows(at, dim) else 1 for dim, n in enumerate(shape)]
            for at, shape in enumerate(shapes)
        ]

    def largest(factor: int) -> int:
        return max(prod(r) * prod(s) for r, s in zip(repeats(factor), shapes))

    factor = 1
    while largest(factor) < largest(2 * factor) and largest(factor * 9 // 8 + 1) < size:
        factor = factor * 9 // 8 + 1
    supply = iter(repeats(factor))
    first, args, kwargs = pytree.tree_map_only(
        Tensor,
        lambda small: grown(op, small, next(supply)),
        (sample.input, sample.args, sample.kwargs),
    )
    return SampleInput(first, args=tuple(args), kwargs=kwargs)


def candidates(op: OpInfo) -> Iterator[SampleInput]:
    """Enlarged samples, of matrices first. Many are no longer valid calls."""
    supported = op.supported_dtypes("cpu")
    dtypes = [d for d in (torch.float32, torch.int64, torch.bool) if d in supported]
    with opinfo.skip_on_error("no samples on CPU"):
        samples = list(op.sample_inputs("cpu", dtypes[0]))

    def preference(sample: SampleInput) -> tuple[int, int]:
        tensors = tensors_of(sample)
        rank = sum(size > 1 for size in tensors[0].shape)
        return abs(rank - 2), -sum(tensor.numel() for tensor in tensors)

    def is_usable(sample: SampleInput) -> bool:
        tensors = tensors_of(sample)
        kinds = [
            tensor.layout == torch.strided and tensor.numel() for tensor in tensors
        ]
        # An operator that is told not to check its arguments may crash on grown ones.
        return bool(kinds) and all(kinds) and not sample.kwargs.get("unsafe")

    samples = sorted(filter(is_usable, samples), key=preference)[:SAMPLES]
    for grows in GROWTHS[not WINDOWED.search(op.name) :]:
        for size in (ELEMENTS, ELEMENTS // 8):
            yield from (enlarged(op, sample, grows, size) for sample in samples)


def is_large(op: OpInfo, sample: SampleInput) -> bool:
    """Whether the call is valid, and neither small nor too large. It runs on no data."""
    call = pytree.tree_map_only(
        Tensor, lambda t: t.to("meta"), (sample.input, sample.args, sample.kwargs)
    )
    sizes = [tensor.numel() for tensor in tensors_of(sample)]
    try:
        results = pytree.tree_leaves(op.op(call[0], *call[1], **call[2]))
        sizes += [result.numel() for result in results if isinstance(result, Tensor)]
    except Exception:  # noqa: BLE001, S110  Only a real call can tell.
        pass
    return FEWEST_ELEMENTS <= max(sizes) <= opinfo.MAX_ELEMENTS


def large_trial(op: OpInfo) -> opinfo.Trial:
    torch.manual_seed(0)
    for sample in candidates(op):
        try:
            if is_large(op, sample):
                return opinfo.prepare(op, sample, in_place=False)
        except SkipError as skip:
            if str(skip) in (opinfo.RANDOM, "no tensor result"):
                raise
    raise SkipError("no sample grows")


def compare(op: OpInfo, folder: Path, runner: Sequence[str]) -> Timing:
    if op.has_nondeterministic_output or op.name in (
        opinfo.UNINITIALISED | opinfo.AMBIGUOUS
    ):
        raise SkipError(opinfo.NOT_UNIQUE)
    trial = large_trial(op)
    stores = {tensor.untyped_storage().data_ptr() for tensor in trial.inputs}
    results = trial.call(trial.inputs)
    if any(result.untyped_storage().data_ptr() in stores for result in results):
        raise SkipError("a view, which eager PyTorch does not copy")
    if not (folder / METADATA).exists():
        opinfo.save(trial, folder, op.full_name, gradient=False)
    module, inputs = opinfo.Model(trial.call), tuple(trial.inputs)
    eager = time_eager(module, inputs, runs_in_round(time_eager(module, inputs, 1)))
    ours = time_runner(runner, read_case(folder), min(runs_in_round(eager), 30))
    return Timing(ours, eager)


def row(name: str, timing: Timing) -> str:
    return f"{name:50}{timing.ratio:8.2f}{timing.ours_ms:12.3f}{timing.eager_ms:12.3f}"


def main() -> int:
    options = parse_options(__doc__)
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    database.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)

    timings: dict[str, Timing] = {}
    skipped = failed = 0
    print(f"{'operator':50}{'ratio':>8}{'runner ms':>12}{'eager ms':>12}")
    for op in database.op_db:
        name = op.full_name
        if not options.only.search(name):
            continue
        try:
            timing = compare(op, options.out / name, options.runner)
        except SkipError:
            skipped += 1
        except RunnerError as error:
            failed += 1
            print(f"{name:50}{error}", flush=True)
        else:
            print(row(name, timing), flush=True)
            if timing.counts:
                timings[name] = timing
    print("\nThe slowest:")
    for name in sorted(timings, key=lambda name: -timings[name].ratio)[:LISTED]:
        print(row(name, timings[name]))
    ratios = [timing.ratio for timing in timings.values()]
    above = [sum(ratio > limit for ratio in ratios) for limit in (1.5, 3)]
    print(
        f"{len(ratios)} operators count, {skipped} skipped, {failed} failed: "
        f"{above[0]} above 1.5, {above[1]} above 3, "
        f"geometric mean {statistics.geometric_mean(ratios or [1]):.2f}"
    )
    return int(bool(failed) or any(ratio > options.max_ratio for ratio in ratios))


if __name__ == "__main__":
    sys.exit(main())
