"""Arithmetic, comparisons, bit operations and activations."""

import torch
import torch.nn.functional as F
from table import case, edges, noise, ramp
from torch import tensor

aten = torch.ops.aten
EXACT = (0, 0)
COLUMN, ROW = edges()[:, None], edges()
WHOLE = tensor([-7, -4, -1, 0, 1, 2, 7, 12])
DIVISORS = tensor([[-4], [-1], [1], [3]])
BYTES = tensor([0, 1, 100, 127, 128, 255], dtype=torch.uint8)
FLAGS = tensor([True, True, False, False]), tensor([True, False, True, False])
HALF = noise(9, dtype=torch.float16)
COMPARISONS = [aten.eq, aten.ne, aten.lt, aten.le, aten.gt, aten.ge]
ARITHMETIC = [aten.add, aten.sub, aten.mul, aten.div, aten.remainder, aten.fmod]
BITWISE = [aten.bitwise_and, aten.bitwise_or, aten.bitwise_xor]
ELEMENTARY = "exp expm1 exp2 log log2 log10 log1p sqrt rsqrt reciprocal sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc sinc logit angle"
ROUNDINGS = [
    torch.floor,
    torch.ceil,
    torch.trunc,
    torch.round,
    torch.abs,
    torch.neg,
    torch.signbit,
]
ACTIVATIONS = [
    F.relu,
    F.relu6,
    F.leaky_relu,
    F.hardtanh,
    F.hardsigmoid,
    F.hardswish,
    F.hardshrink,
    F.softshrink,
    F.sigmoid,
    F.logsigmoid,
    F.silu,
    F.softplus,
    F.mish,
    F.elu,
    F.selu,
    F.celu,
]

# fmt: off
CASES = [
    case("hardswish", F.hardswish, tensor([-4, -3, -1.5, 0, 1.5, 3, 4])),
    case("scalar_arithmetic", lambda x: [op.Scalar(x, n) for op in ARITHMETIC for n in (3, -2.5)], WHOLE),
    case("scalar_comparisons", lambda x: [op.Scalar(x, n) for op in COMPARISONS for n in (1, 0.5)], ROW),
    case("scalar_bits", lambda x: [op.Scalar(x, 6) for op in BITWISE] + [~x, x << 2, x >> 1], WHOLE),
    case("scalar_first", lambda x: (2 ** x, 5 - x, 7 / x, 7 % x, 7 // x), ramp(5)),
    case("comparisons_with_nan", lambda a, b: [op(a, b) for op in COMPARISONS], COLUMN, ROW),
    case("half_equals_number", lambda x: (x == 0.1, x > 0.1, x * 70000, x / 70000), tensor([0.1, 0.2]).half()),
    case("promotion", lambda i, h, d: (i * h, h * d, i * d, i + 0.5, (i > 0) + 1, i.to(torch.int8) + i.to(torch.uint8)), WHOLE, HALF[:8], tensor(0.5).double()),
    case("bytes_wrap", lambda x: (x + 200, x * x, -x, x > 127, x // 7, x >> 1, x >> 9, x ** 3), BYTES),
    case("bools", lambda a, b: (a + b, a * b, a ^ b, ~a, a > b, a / b, a.maximum(b), a.sign(), a.square()), *FLAGS),
    case("integer_division", lambda a, b: (a // b, a % b, a.fmod(b), a.div(b, rounding_mode="trunc")), WHOLE, DIVISORS, fails={"division by zero": (WHOLE, DIVISORS + 1)}),
    case("float_division", lambda a, b: (a // b, a % b, a.fmod(b), a.div(b, rounding_mode="trunc")), COLUMN, ROW),
    case("floor_divide_near_whole", lambda a: (a // 0.1, aten.div.Scalar_mode(a, 0.1, rounding_mode="floor")), ramp(9).double(), tolerance=EXACT),
    case("shifts_out_of_range", lambda a, b: (a << b, a >> b), WHOLE.int(), tensor([[-1], [0], [5], [31], [32], [70]]).int()),
    case("constant_powers", lambda x: [x ** n for n in (0, 1, 2, 3, 0.5, -0.5, -1, -2, 1.5, 5)], ROW),
    case("integer_powers", lambda a, b: (a ** b, a ** 5), WHOLE, tensor([[-3], [-2], [0], [1], [9], [40]])),
    case("gcd_of_fibonacci_numbers", lambda a, b: (a.gcd(b), a[1:].lcm(b[1:])), tensor([4660046610375530309, 0, -12, 0]), tensor([7540113804746346429, 0, 18, -5])),
    case("elementary_edges", lambda x: [getattr(torch, name)(x) for name in ELEMENTARY.split()], ROW),
    case("rounding_keeps_signs", lambda x: [function(x) for function in ROUNDINGS], ROW, tolerance=EXACT),
    case("binary_edges", lambda a, b: (a.atan2(b), a.hypot(b), a.logaddexp(b), a.logaddexp2(b), a.xlogy(b), a.fmax(b), a.fmin(b), a.maximum(b), a ** b, a.isclose(b)), COLUMN, ROW),
    case("hypot_does_not_overflow", torch.hypot, tensor([3e300, 3e-300], dtype=torch.float64), tensor([4e300, 4e-300], dtype=torch.float64), tolerance=(1e-15, 0)),
    case("representation", lambda a, b: (a.nextafter(b), a.bfloat16().nextafter(b.bfloat16()), b.frexp(), (b.double() * 1e-310).frexp(), b.half().nan_to_num(), b.copysign(a[1:])), COLUMN, ROW, tolerance=EXACT),
    case("clamps", lambda x, y: (x.clamp(-1, 1), x.clamp(2, 1), x.clamp(min=y), x.clamp(y, y + 1)), ROW, COLUMN),
    case("selection", lambda m, x: (torch.where(m, x, 2.5), torch.where(m, 1, 0), x.masked_fill(m, 7), x.masked_fill(m, x[0])), FLAGS[1], WHOLE[:4]),
    case("activation_edges", lambda x: [function(x) for function in ACTIVATIONS], ROW),
    case("activation_tails", lambda x: [function(x) for function in (*ACTIVATIONS, F.gelu, F.tanh)], tensor([-1e4, -100, -88, -20, -1e-6, 1e-6, 20, 88, 100, 1e4])),
    case("activations_decomposed", lambda x: [function(x) for function in ACTIVATIONS], noise(9) * 3, decompose=True),
    case("gated", lambda x, w: (F.gelu(x, approximate="tanh"), F.glu(x), F.prelu(x, w)), noise(2, 3, 4), noise(3), dynamic="?__ _", also=[(noise(1, 3, 4), noise(3))]),
    case("dynamic_broadcast", lambda a, b: (a * b + a.shape[0], (a + b).tril(1), (a + b).triu(-1)), noise(3, 1), noise(4), dynamic="?_ ?", also=[(noise(1, 1), noise(37)), (noise(5, 1), noise(1))]),
    case("empty_and_scalar", lambda e, s: (e + s, e.sigmoid(), s.exp(), e.gt(s), e.long() // 0), noise(0, 3), tensor(2.0)),
    case("out_forms", lambda a, b, c: (torch.add(a, b, alpha=2, out=c[0]), torch.sigmoid(a, out=c[1]), torch.clamp(b, max=0, out=c[2])), noise(4), noise(4, seed=1), ramp(3, 4)),
    case("writes_to_inputs", lambda a, b: (a.mul_(b).relu_(), b.clamp_(-1, 1).pow_(2) + a), noise(2, 3), noise(3, seed=1), dynamic="?_ _", also=[(noise(5, 3), noise(3))]),
    case("writes_decomposed", lambda a, b: a.add_(b).masked_fill_(b > 0, -1) * 2, HALF, noise(9, seed=1), decompose=True),
]
