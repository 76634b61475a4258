"""Factories, random numbers, and arithmetic on sizes."""

import torch
import torch.nn.functional as F
from table import case, noise, ramp
from torch import Tensor, tensor

MANY = 40_000
WINDOWS = [
    torch.hann_window,
    torch.hamming_window,
    torch.blackman_window,
    torch.bartlett_window,
    torch.kaiser_window,
]


def has_moments(draws: Tensor, mean: float, deviation: float) -> Tensor:
    """Streams differ from PyTorch's, so both must agree with the distribution."""
    draws = draws.double()
    errors = torch.stack([draws.mean() - mean, draws.std() - deviation])
    return errors.abs() < 0.04 * deviation


def sized_by_data(count: Tensor) -> Tensor:
    size = count.item()
    torch._check(size >= 0)
    torch._check(size <= 9)
    return torch.arange(size + 1) * size  # type: ignore[no-any-return]


def size_arithmetic(x: Tensor) -> list[Tensor]:
    n = x.shape[0]
    numbers = [
        n + 2,
        3 - n,
        n * n,
        (n - 9) // 2,
        (n - 9) % 4,
        n / 2,
        n**0.5,
        torch.sym_max(n, 4),
        torch.sym_min(n, 4),
        torch.sym_int(n * 1.5),
    ]
    return [x * number for number in numbers]


# fmt: off
CASES = [
    case("filled", lambda x: (torch.full((2,), 3), torch.full((2,), True), torch.full_like(x, 2.7), x.new_ones(2, 0), torch.scalar_tensor(2), torch.empty(2).fill_(4), torch.empty_strided((2, 2), (1, 2)).zero_()), ramp(3, dtype=torch.int32)),
    case("ranges", lambda x: (torch.arange(5, -4, -2) + x, torch.arange(0, 1, 0.1), torch.arange(3, 3), torch.arange(0.5, 4.2, 1.5, dtype=torch.int64)), tensor(1)),
    case("spaced", lambda x: (torch.linspace(x, 3, 7), torch.linspace(2, 5, 1), torch.linspace(-2.5, 4.3, 5, dtype=torch.int64), torch.logspace(0, 3, 4, base=2)), tensor(-1.0)),
    case("dynamic_sizes", lambda x: (torch.arange(x.shape[0]), torch.arange(1, 2 * x.shape[0], 3), torch.eye(x.shape[0], 3), x.new_full((x.shape[0] + 1,), x.shape[0])), ramp(4), dynamic="?", also=[(ramp(3),), (ramp(9),)]),
    case("decomposed", lambda x: (torch.linspace(0, 1, 5) + x, torch.eye(3), torch.ones_like(x), torch.tril_indices(3, 4), torch.ones(3, 3).triu()), ramp(5), decompose=True),
    case("triangle_indices", lambda x: [f(4, 3, offset) + x for f in (torch.tril_indices, torch.triu_indices) for offset in (-5, -1, 0, 2)], tensor(0)),
    case("windows", lambda x: [x * window(size, periodic) for window in WINDOWS for size, periodic in ((6, True), (7, False), (1, True))], tensor(1.0)),
    case("one_hot", lambda x: F.one_hot(x, 4), tensor([[3, 0], [1, 1]]), fails={"out of range": (tensor([[4, 0], [1, 1]]),)}),
    case("size_arithmetic", size_arithmetic, ramp(3), dynamic="?", also=[(ramp(2),), (ramp(14),)]),
    case("size_from_data", sized_by_data, tensor(3), also=[(tensor(0),), (tensor(9),)], fails={"<= 9": (tensor(10),)}),
    case("items", lambda x, f, i: (x * f.item() + i.item(), x * (i.item() / 3)), noise(3).double(), tensor(0.1), tensor(7, dtype=torch.int8)),
    case("assertion", lambda x: (torch._assert_async(x[0] > 0, "not positive"), x + 1), ramp(2), fails={"not positive": (-ramp(2),)}),
    case("uniform", lambda x: (has_moments(torch.rand(MANY), 0.5, 12**-0.5), has_moments(x.new_empty(MANY).uniform_(2, 8), 5, 3**0.5), torch.rand(MANY, dtype=torch.bfloat16).max() < 1), ramp(1)),
    case("normal", lambda x: (has_moments(torch.randn(MANY), 0, 1), has_moments(torch.normal(x.expand(MANY), 3), 1, 3), has_moments(x.new_empty(MANY).log_normal_(1, 2).log(), 1, 2)), ramp(1)),
    case("waiting_times", lambda x: (has_moments(x.new_empty(MANY).exponential_(4), 0.25, 0.25), has_moments(x.new_empty(MANY).geometric_(0.5), 2, 2**0.5), has_moments(x.new_empty(MANY).cauchy_(1, 2) > 3, 0.25, 3**0.5 / 4)), ramp(1)),
    case("draws_are_independent", lambda x: (has_moments(torch.randn(MANY) * torch.randn(MANY), 0, 1), has_moments(torch.randn(MANY).diff() * x, 0, 2**0.5)), ramp(1)),
    case("discrete", lambda p: (has_moments(torch.randint(-2, 3, (MANY,)), 0, 2**0.5), has_moments(p.expand(MANY).bernoulli(), 0.2, 0.4), torch.randperm(50).sort().values), tensor(0.2), fails={"between 0 and 1": (tensor(1.2),)}),
    case("multinomial", lambda p: (has_moments(p.multinomial(MANY, True), 2.5, 0.75**0.5), has_moments(p.expand(MANY, 4).multinomial(1), 2.5, 0.75**0.5), p.multinomial(2).sort().values), tensor([0.0, 1, 0, 3]), fails={"negative": (tensor([0.0, -1, 0, 3]),)}),
    case("dropout", lambda x: (has_moments(F.dropout(x.expand(MANY), 0.2), 1, 0.5), has_moments(F.alpha_dropout(torch.randn(MANY), 0.3, True), 0, 1), F.dropout2d(x.expand(2, 9, 2, 2)).std((2, 3)), F.dropout(x, training=False)), ramp(1)),
    case("dropout_decomposed", lambda x: has_moments(F.dropout(x.expand(MANY), 0.2), 1, 0.5), ramp(1), decompose=True),
]
