"""Values that fold to constants, which must keep their dtype; and powers, which showed that they did not."""

import torch
from table import case, noise, ramp
from torch import Tensor, tensor

EXACT, ONE_PLACE = (0, 0), (1.2e-7, 0)
COUNTS = ramp(11) - 1
SPREAD = noise(200) * 7 + 0.013
BASES = noise(200, seed=1).abs() * 3 + 0.1
HUGE = 2**53 + 1


def loop_over_nothing(x: Tensor, y: Tensor) -> tuple[Tensor, ...]:
    return torch.while_loop(
        lambda trips, *_: trips < 2,
        lambda trips, x, y: (trips + 1, x.softmax(0) * 0.5, y.cumsum(0) * 2),
        (torch.zeros((), dtype=torch.int64), x.clone(), y.clone()),
    )


# fmt: off
CASES = [
    case("whole_powers_of_a_number", lambda x: [(n ** x).long() for n in (10, 2, 5.0, -3)] + [x.exp2(), 0.5 ** x], COUNTS, tolerance=EXACT),
    case("whole_powers_of_tensors", lambda a, b: (a ** b, a ** 5, a ** 4.0, (a * a) ** (b / 2), (a * a) ** 1.5), ramp(15, 1), ramp(6), tolerance=EXACT),
    case("whole_powers_of_a_constant", lambda x: (tensor(10.0) ** x, torch.full_like(x, 3) ** x), COUNTS, tolerance=EXACT),
    case("powers_of_a_number", lambda x: [n ** x for n in (10, 1.1, 0.3, 7)], SPREAD, tolerance=ONE_PLACE),
    case("powers_of_tensors", lambda a, b: (a ** b, a ** 7.3, a ** -11), BASES, SPREAD, tolerance=ONE_PLACE),
    case("double_powers", lambda a, b: (a ** b, 1.1 ** b, a ** 7.3), BASES.double(), SPREAD.double(), tolerance=(2.3e-16, 0)),
    case("narrow_powers", lambda a, b: (10007 ** a, 1.01 ** (a * 90), 10007 ** b, b ** 1.7), (COUNTS / 10).half(), COUNTS.bfloat16() / 4, tolerance=(1e-3, 0)),
    case("numbers_in_16_bits", lambda a, b: [y for x in (a, b) for y in (x % 0.1, x.fmod(0.1), 7.01 % x, x - 0.1, 0.3 - x, x + 1.0137, x * 1.0137)], (ramp(30) / 10).half(), (ramp(30) / 10).bfloat16(), tolerance=EXACT),
    case("integer_powers", lambda x: (3 ** x, 2 ** x.int(), 10.0 ** x.clamp(max=10), x ** 11), ramp(39, dtype=torch.int64), tolerance=EXACT),
    case("double_constants", lambda x: (torch.full((3,), 0.1, dtype=torch.float64) * x, x.new_full((3,), 1 / 3, dtype=torch.float64).lerp(x.double(), 0.25)), ramp(3), tolerance=(1e-15, 0)),
    case("long_constants", lambda x: (torch.full((3,), HUGE) + x, torch.full((3,), 300).maximum(x), torch.full((3,), 300) > x), ramp(3, dtype=torch.uint8)),
    case("empty_tensors", lambda x, n: (x.softmax(0), x.sum(0), x.cumsum(0), x.prod(0), x.logsumexp(0), x.T @ x, n.sum(0), n.cumsum(0), n.T @ n), ramp(0, 2).double(), ramp(0, 2).long()),
    case("loop_over_nothing", loop_over_nothing, ramp(0).double(), ramp(0).long()),
]
