"""Generate .pt2 cases from PyTorch's own operator test database (OpInfo).

Each operator is a group. Its cases are OUT/<operator>/<variant>-<n>: several in
float32, and one each in int64, bool, complex64, another float type, in place and
with its gradients, as far as the operator supports them. Graphs are saved as
exported, without decomposition. Those with gradients hold what autograd runs.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import logging
import random
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from cases import SkipError, create_suite, summarise_suite, write_case
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal import common_methods_invocations as database
from torch.testing._internal.common_utils import set_rng_seed
from torch.testing._internal.opinfo.core import OpInfo, SampleInput
from torch.utils import _pytree as pytree

RANDOM = "random result"
NOT_UNIQUE = "result not unique (sign, order or ties)"
ROUNDING = "result dominated by rounding"

# Operators that may expose memory nobody wrote, beyond those OpInfo marks.
UNINITIALISED = {"resize_", "resize_as_"}
# Factorisations with more than one right answer.
AMBIGUOUS = {"svd", "svd_lowrank", "pca_lowrank", "geqrf"} | {
    f"linalg.{name}"
    for name in ("svd", "eig", "eigh", "qr", "ldl_factor", "ldl_factor_ex")
}
# Operators that may return the index of any one of several equal elements.
TIE_BREAKING = {"sort", "argsort", "topk", "kthvalue", "mode", "median", "nanmedian"}
# Operators with one right result, often closer to a wrong one than any tolerance.
EXACT = {"nextafter", "nan_to_num", "bfloat16", "half", "float", "double"}
# Operators that are about NaN and infinity, though their samples hold neither.
NON_FINITE = {"isnan", "isinf", "isposinf", "isneginf", "isfinite", "nan_to_num"}

# The starting (rtol, atol), by the coarsest float type among a case's outputs.
TOLERANCES = {
    torch.bfloat16: (1.6e-2, 1e-3),
    torch.float16: (2e-3, 1e-4),
    torch.float32: (2e-5, 1e-5),
    torch.float64: (1e-8, 1e-9),
}
WIDE = {torch.complex64: torch.complex128} | dict.fromkeys(TOLERANCES, torch.float64)
NOISE_MARGIN = 4  # allowed error, as a multiple of the measured rounding noise
SPARE_SAMPLES = 12  # samples examined per variant beyond the number wanted
MAX_ELEMENTS = 1 << 20


@dataclass(frozen=True)
class Variant:
    name: str
    dtype: torch.dtype
    count: int = 1
    in_place: bool = False
    gradient: bool = False


@dataclass(frozen=True)
class Call:
    """An operator applied to a sample, as a function of the sample's tensors."""

    function: Callable[..., Any]
    leaves: list[Any]
    spec: pytree.TreeSpec
    in_place: bool

    def __call__(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        flags = [x.requires_grad for x in self.leaves if isinstance(x, Tensor)]
        if not any(flags):
            return self.results(tensors)
        tensors = [t.detach().requires_grad_(f) for t, f in zip(tensors, flags)]
        results = [t for t in self.results(tensors) if t.requires_grad]
        # Unequal weights, since those of a plain sum hide many faults.
        weights = [(torch.arange(t.numel()) % 7 - 2.5).view(t.shape) for t in results]
        gradients = torch.autograd.grad(
            results,
            [t for t in tensors if t.requires_grad],
            [w.to(t.dtype) for w, t in zip(weights, results)],
            allow_unused=True,
        )
        return [t for t in gradients if t is not None]

    def results(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        supply = iter(tensors)
        leaves = [next(supply) if isinstance(x, Tensor) else x for x in self.leaves]
        first, args, kwargs = pytree.tree_unflatten(leaves, self.spec)
        if self.in_place:
            result = first.clone()
            self.function(result, *args, **kwargs)
        else:
            result = self.function(first, *args, **kwargs)
        if isinstance(result, torch.Size):
            return []
        return [as_tensor(x) for x in pytree.tree_leaves(result) if x is not None]


class Model(torch.nn.Module):
    def __init__(self, call: Call) -> None:
        super().__init__()
        self.call = call

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.call(inputs))


@dataclass(frozen=True)
class Trial:
    """A sample that can be judged, with what eager PyTorch makes of it."""

    call: Call
    inputs: list[Tensor]
    expected: list[Tensor]
    rtol: float
    atol: float

    def is_weak(self) -> bool:
        """Whether it shows little: no input has two elements, or zeros would pass."""
        tiny = bool(self.inputs) and all(t.numel() < 2 for t in self.inputs)
        return tiny or not any((wide(t).abs() > self.atol).any() for t in self.expected)


def wide(tensor: Tensor) -> Tensor:
    return tensor.to(WIDE.get(tensor.dtype, torch.float64))


def as_tensor(value: Any) -> Tensor:
    """Outputs must be tensors, so a number becomes one of rank 0."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, bool | torch.SymBool):
        return torch.scalar_tensor(value, dtype=torch.bool)
    if isinstance(value, int | torch.SymInt):
        return torch.scalar_tensor(value, dtype=torch.int64)
    if isinstance(value, complex):
        return torch.scalar_tensor(value, dtype=torch.complex64)
    return torch.scalar_tensor(value, dtype=torch.float64)


def copies(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Fresh tensors laid out as a runner will get them; operators may mutate them."""
    return [t.detach().clone(memory_format=torch.contiguous_format) for t in tensors]


@contextlib.contextmanager
def skip_on_error(reason: str) -> Iterator[None]:
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # export prints failed graphs
            yield
    except Exception as error:
        raise SkipError(reason) from error


def require_storable(tensors: Sequence[Tensor]) -> None:
    if any(t.layout != torch.strided for t in tensors):
        raise SkipError("sparse")
    if any(t.is_complex() and t.dtype != torch.complex64 for t in tensors):
        raise SkipError("a complex type that safetensors lacks")
    if sum(t.numel() for t in tensors) > MAX_ELEMENTS:
        raise SkipError("too large")


def order_is_open(op: OpInfo, sample: SampleInput, outputs: Sequence[Tensor]) -> bool:
    if op.name not in TIE_BREAKING or sample.kwargs.get("stable"):
        return False
    if op.name == "topk" and sample.args[3:] == (False,):  # sorted=False
        return True
    has_indices = op.name == "argsort" or len(outputs) > 1
    return has_indices and sample.input.unique().numel() < sample.input.numel()


def in_float64(call: Call, inputs: Sequence[Tensor], jitter: float) -> list[Tensor]:
    """Repeat a call in float64, on inputs off by the relative amount `jitter`."""
    leaves = [WIDE.get(x, x) if isinstance(x, torch.dtype) else x for x in call.leaves]
    widened = [
        wide(t) * (1 + jitter * torch.randn(t.shape, dtype=torch.float64))
        if t.dtype in WIDE
        else t.clone()
        for t in inputs
    ]
    torch.set_default_dtype(torch.float64)
    try:
        return replace(call, leaves=leaves)(widened)
    except (RuntimeError, ValueError, TypeError):
        return []
    finally:
        torch.set_default_dtype(torch.float32)


def atol_to_admit(other: Tensor, expected: Tensor, rtol: float, atol: float) -> float:
    """The atol that admits `other` with a margin; infinite if too lax to be a test."""
    if other.shape != expected.shape:
        return torch.inf
    if expected.dtype not in WIDE:
        return atol if torch.equal(other, expected) else torch.inf
    other, expected = wide(other.to(expected.dtype)), wide(expected)
    differs = ~torch.isclose(other, expected, rtol=0, atol=0, equal_nan=True)
    if not differs.any():
        return atol
    error = (other - expected)[differs].abs()
    needed = float((NOISE_MARGIN * error - rtol * expected[differs].abs()).max())
    if needed <= atol:
        return atol
    typical = float(expected[expected.isfinite() & (expected != 0)].abs().median())
    return needed if needed <= min(100 * rtol, 0.1) * typical else torch.inf


def tolerances(
    call: Call, inputs: Sequence[Tensor], expected: Sequence[Tensor]
) -> tuple[float, float]:
    """Start from the output type's tolerance; widen atol by the measured noise.

    Noise is PyTorch's distance from the same call in float64, and how far that
    result moves when the inputs move by a float32 rounding error, which is about
    what summing in another order does.
    """
    known = [TOLERANCES[t.dtype.to_real()] for t in expected if t.dtype in WIDE]
    rtol, atol = max(known, default=(0.0, 0.0))

    def admit(jitter: float) -> float:
        pairs = zip(in_float64(call, inputs, jitter), expected, strict=False)
        return max((atol_to_admit(a, b, rtol, atol) for a, b in pairs), default=atol)

    atol = admit(0.0)
    if atol == torch.inf:
        raise SkipError(ROUNDING)
    if rtol >= TOLERANCES[torch.float32][0]:
        for _ in range(3):
            widened = admit(torch.finfo(torch.float32).eps)
            if widened != torch.inf:  # a jump, as in floor, is not noise
                atol = widened
    return rtol, atol


def prepare(op: OpInfo, sample: SampleInput, in_place: bool) -> Trial:
    leaves, spec = pytree.tree_flatten(
        (sample.input, sample.args, sample.kwargs),
        is_leaf=lambda x: isinstance(x, torch.Size),
    )
    call = Call(op.inplace_variant if in_place else op.op, leaves, spec, in_place)
    tensors = [x for x in leaves if isinstance(x, Tensor)]
    require_storable(tensors)
    inputs = copies(tensors)
    if op.name in NON_FINITE and inputs[0].is_floating_point():
        places = torch.randperm(inputs[0].numel())[:3]
        values = inputs[0].new_tensor([torch.nan, torch.inf, -torch.inf])
        inputs[0].put_(places, values[: len(places)])
    state = torch.get_rng_state()
    with skip_on_error("fails in eager PyTorch"):
        expected = call(copies(inputs))
    if not torch.equal(state, torch.get_rng_state()):
        raise SkipError(RANDOM)
    if not expected:
        raise SkipError("no tensor result")
    require_storable(expected)
    if order_is_open(op, sample, expected):
        raise SkipError(NOT_UNIQUE)
    rtol, atol = (0.0, 0.0) if op.name in EXACT else tolerances(call, inputs, expected)
    return Trial(call, inputs, expected, rtol, atol)


def save(trial: Trial, folder: Path, group: str, gradient: bool) -> None:
    """Write the case, provided that PyTorch can pass it from the saved model."""
    archive = io.BytesIO()
    with skip_on_error("does not export"):
        model: torch.nn.Module = Model(trial.call)
        if gradient:
            model = make_fx(model)(*copies(trial.inputs))
        program = torch.export.export(model, tuple(copies(trial.inputs)))
        torch.export.save(program, archive)
    namespaces = {getattr(n.target, "namespace", "") for n in program.graph.nodes}
    if "torch_nn" in namespaces:
        # These load here, where the call registered them, but not in a new process.
        raise SkipError("operator defined in Python on first use")
    with skip_on_error("PyTorch's reload does not reproduce it"):
        reloaded = torch.export.load(io.BytesIO(archive.getvalue())).module()
        torch.testing.assert_close(
            reloaded(*copies(trial.inputs)),
            trial.expected,
            rtol=trial.rtol,
            atol=trial.atol,
            equal_nan=True,
        )
    write_case(folder, group, trial.inputs, trial.expected, trial.rtol, trial.atol)
    (folder / "model.pt2").write_bytes(archive.getvalue())


def generate(op: OpInfo, variant: Variant, seed: int, out: Path) -> None:
    """Write up to `variant.count` cases, or raise the usual reason there are none."""
    if op.has_nondeterministic_output or op.name in UNINITIALISED:
        raise SkipError("uninitialised result")
    if op.name in AMBIGUOUS:
        raise SkipError(NOT_UNIQUE)
    set_rng_seed(zlib.crc32(f"{seed}/{op.full_name}/{variant.name}".encode()))
    with skip_on_error("no samples on CPU"):
        samples = list(
            op.sample_inputs("cpu", variant.dtype, variant.gradient, set_seed=False)
        )
    samples = [s for s in samples if not (variant.in_place and s.broadcasts_input)]
    random.shuffle(samples)

    reasons: Counter[str] = Counter()
    trials = []
    for sample in samples[: variant.count + SPARE_SAMPLES]:
        try:
            trials.append(prepare(op, sample, variant.in_place))
        except SkipError as skip:
            reasons[str(skip)] += 1
    if RANDOM in reasons:  # an empty draw is no test of a random operator
        trials = [trial for trial in trials if not trial.is_weak()]
    # Weak samples go last, save one pick in several: they are the edge cases.
    free = int(variant.count > 1)
    trials[free:] = sorted(trials[free:], key=Trial.is_weak)

    written = 0
    for trial in trials:
        try:
            folder = out / op.full_name / f"{variant.name}-{written}"
            save(trial, folder, op.full_name, variant.gradient)
            written += 1
        except SkipError as skip:
            reasons[str(skip)] += 1
        if written == variant.count:
            break
    if not written:
        raise SkipError(
            max(reasons, key=reasons.__getitem__, default="no samples on CPU")
        )


def variants(op: OpInfo, seed: int, samples: int) -> list[Variant]:
    supported = op.supported_dtypes("cpu")
    floats = [d for d in TOLERANCES if d in supported and d != torch.float32]
    random.Random(f"{seed}/{op.full_name}").shuffle(floats)
    dtypes = [d for d in (torch.float32, torch.int64, torch.bool) if d in supported]
    found = [
        Variant(str(d).removeprefix("torch."), d, samples if d == torch.float32 else 1)
        for d in dtypes + floats[:1]
    ]
    if found and op.inplace_variant is not None:
        found.append(Variant("inplace", found[0].dtype, in_place=True))
    if torch.complex64 in supported:
        found.append(Variant("complex64", torch.complex64))
    if op.supports_autograd and torch.float32 in op.supported_backward_dtypes("cpu"):
        found.append(Variant("gradient", torch.float32, gradient=True))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new or empty folder")
    parser.add_argument("--seed", type=int, default=0, help="picks samples and values")
    parser.add_argument("--samples", type=int, default=3, help="float32 cases per op")
    parser.add_argument("--only", type=re.compile, default="", metavar="REGEX")
    parser.add_argument("--variants", type=re.compile, default="", metavar="REGEX")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="one op in N")
    options = parser.parse_args()
    if min(options.samples, options.every) < 1:
        parser.error("--samples and --every must be at least 1")

    create_suite(options.out)
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    # OpInfo hides random operators behind a fixed seed; they must show themselves.
    database.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)

    skipped = {}
    for op in database.op_db:
        if not options.only.search(op.full_name):
            continue
        # By name, so that a new PyTorch's additions do not reshuffle the slice.
        if zlib.crc32(op.full_name.encode()) % options.every:
            continue
        wanted = variants(op, options.seed, options.samples)
        if not wanted:
            skipped[op.full_name] = "no dtype on CPU"
        for variant in wanted:
            if not options.variants.search(variant.name):
                continue
            try:
                generate(op, variant, options.seed, options.out)
            except SkipError as skip:
                skipped[f"{op.full_name}/{variant.name}"] = str(skip)
    summarise_suite(options.out, skipped)


if __name__ == "__main__":
    main()
