"""Write fits.rs: Chebyshev series for the smooth parts of the special functions.

Run it with mpmath installed; it takes no arguments.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from mpmath import mp

mp.dps = 60
NODES = 64
TOLERANCE = 2e-17  # of the largest coefficient
Real = Any  # mpmath has no type annotations
Function = Callable[[Real], Real]


def series(function: Function, low: float, high: float) -> list[float]:
    """Interpolate at the Chebyshev nodes, and drop the terms that do not matter."""
    angles = [mp.pi * (k + 0.5) / NODES for k in range(NODES)]
    middle, radius = (mp.mpf(high) + low) / 2, (mp.mpf(high) - low) / 2
    values = [function(middle + radius * mp.cos(angle)) for angle in angles]
    terms = [
        mp.fdot(values, [mp.cos(n * angle) for angle in angles]) * 2 / NODES
        for n in range(NODES)
    ]
    terms[0] /= 2
    while abs(terms[-1]) < TOLERANCE * max(map(abs, terms)):
        terms.pop()
    if len(terms) > NODES - 8:
        raise ValueError("the series converges too slowly")
    return [float(term) for term in terms]


def i_near(n: int, x: Real) -> Real:
    return mp.besseli(n, x) * mp.exp(-x) / x**n


def i_far(n: int, u: Real) -> Real:
    return mp.besseli(n, 1 / u) * mp.exp(-1 / u) / mp.sqrt(u)


def k_near(n: int, u: Real) -> Real:
    x = mp.sqrt(u)
    return (mp.besselk(n, x) + (-1) ** n * mp.log(x) * mp.besseli(n, x)) * x**n


def k_far(n: int, u: Real) -> Real:
    return mp.besselk(n, 1 / u) * mp.exp(1 / u) / mp.sqrt(u)


def j_near(n: int, u: Real) -> Real:
    return mp.besselj(n, mp.sqrt(u)) / mp.sqrt(u) ** n


def y_near(n: int, u: Real) -> Real:
    x = mp.sqrt(u)
    return (mp.bessely(n, x) - 2 / mp.pi * mp.log(x) * mp.besselj(n, x)) * x**n


def hankel(n: int, part: int, u: Real) -> Real:
    x = 1 / mp.sqrt(u)
    wave = mp.mpc(mp.besselj(n, x), mp.bessely(n, x)) * mp.sqrt(x) * mp.expj(-x)
    wave *= mp.expj((2 * n + 1) * mp.pi / 4)
    return wave.imag * x if part else wave.real


def airy_decay(u: Real) -> Real:
    x = (1.5 / u) ** (mp.mpf(2) / 3)
    return mp.airyai(x) * mp.exp(1 / u) * x**0.25


def airy_wave(part: int, u: Real) -> Real:
    z = 1 / mp.sqrt(u)
    x = (1.5 * z) ** (mp.mpf(2) / 3)
    wave = mp.mpc(mp.airyai(-x), -mp.airybi(-x)) * x**0.25 * mp.expj(mp.pi / 4 - z)
    return wave.imag * z if part else wave.real


def erfcx(u: Real) -> Real:
    x = 4 / u - 4
    return (1 + x) * mp.erfc(x) * mp.exp(x * x)


def erfinv(w: Real) -> Real:
    """erfinv(x) / x, where w = -log(1 - x^2)."""
    x = mp.sqrt(-mp.expm1(-w))
    log_tail = -w - mp.log1p(x)
    return mp.findroot(lambda y: mp.log(mp.erfc(y)) - log_tail, mp.sqrt(w)) / x


def temme(k: int, eta: Real) -> Real:
    """The terms of Temme's expansion (DLMF 8.12.8 and 8.12.9)."""
    mu = -mp.lambertw(-mp.exp(-1 - eta**2 / 2), -1 if eta > 0 else 0).real - 1
    numerators = [[288], [-288, -288, -24], [864, 1440, 600, 24, 1]][k]
    pole = [1, -1, 3][k] / eta ** (2 * k + 1)
    return mp.polyval([*numerators, 0], 1 / mu) / 288 - pole


def fit(comment: str, low: float, high: float, function: Function) -> str:
    terms = [repr(term) for term in series(function, low, high)]
    rows = [", ".join(terms[k : k + 3]) for k in range(0, len(terms), 3)]
    body = "".join(f"        {row},\n" for row in rows)
    return (
        f"    // {comment}\n"
        f"    Fit {{ low: {float(low)}, high: {float(high)}, terms: &[\n{body}    ] }},\n"
    )


def family(name: str, fits: list[str]) -> str:
    head = f"#[rustfmt::skip]\npub(super) const {name}: [Fit; {len(fits)}] = [\n"
    return head + "".join(fits) + "];\n"


def orders(
    name: str, comment: str, high: float, function: Callable[[int, Real], Real]
) -> str:
    fits = [fit(comment.format(n=n), 0, high, partial(function, n)) for n in (0, 1)]
    return family(name, fits)


def main() -> None:
    wave = "part {{n}} of sqrt(x) H{0}(x) exp(-i(x - {1})), times x^{{n}}, in 1/x^2"
    families = [
        orders("I_NEAR", "I{n}(x) exp(-x) / x^{n}, in x", 8, i_near),
        orders("I_FAR", "I{n}(x) exp(-x) sqrt(x), in 1/x", 1 / 8, i_far),
        orders("K_NEAR", "K{n}(x) x^{n} without its log(x) term, in x^2", 4, k_near),
        orders("K_FAR", "K{n}(x) exp(x) sqrt(x), in 1/x", 1 / 2, k_far),
        orders("J_NEAR", "J{n}(x) / x^{n}, in x^2", 64, j_near),
        orders("Y_NEAR", "Y{n}(x) x^{n} without its log(x) term, in x^2", 64, y_near),
        orders("WAVE_0", wave.format(0, "pi/4"), 1 / 64, partial(hankel, 0)),
        orders("WAVE_1", wave.format(1, "3pi/4"), 1 / 64, partial(hankel, 1)),
        orders(
            "AIRY_WAVE", "part {n} of the wave, times z^{n}, in 1/z^2", 0.007, airy_wave
        ),
        family(
            "AIRY",
            [
                fit("Ai(x), in x", -7, 2, mp.airyai),
                fit("Ai(x) exp(z) x^(1/4), in 1/z", 0, 0.54, airy_decay),
            ],
        ),
        family("ERFCX", [fit("(1 + x) erfcx(x), in 4 / (4 + x)", 0, 1, erfcx)]),
        family(
            "ERFINV",
            [
                fit("erfinv(x) / x, in w = -log(1 - x^2)", 0, 6.25, erfinv),
                fit(
                    "erfinv(x) / (x sqrt(w)), in log(w)",
                    1.8,
                    6.625,
                    lambda u: erfinv(mp.exp(u)) / mp.exp(u / 2),
                ),
            ],
        ),
        family(
            "TEMME", [fit(f"c{k}, in eta", -3, 3, partial(temme, k)) for k in range(3)]
        ),
    ]
    header = (
        "//! Chebyshev series. Written by fit.py; do not edit.\n\nuse super::Fit;\n"
    )
    Path(__file__).with_name("fits.rs").write_text("\n".join([header, *families]))


if __name__ == "__main__":
    main()
