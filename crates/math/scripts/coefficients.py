"""Prints the polynomials of `scaled_erfc` and `EXP_COEFFICIENTS` in src/vector.rs. Needs mpmath."""

import mpmath

mpmath.mp.dps = 50
PIVOT = 4


def scaled_erfc(t: float) -> object:
    """(1 + 2x) exp(x^2) erfc(x), at t = (x - PIVOT) / (x + PIVOT)."""
    if t >= 1:
        return 2 / mpmath.sqrt(mpmath.pi)
    x = PIVOT * (1 + t) / (1 - t)
    return (1 + 2 * x) * mpmath.exp(x * x) * mpmath.erfc(x)


def exp_remainder(r: float) -> object:
    """(exp(r) - 1 - r) / r^2."""
    return mpmath.hyp1f1(1, 3, r) / 2


for function, half_width, coefficient_count in [(scaled_erfc, 1, 24), (exp_remainder, mpmath.log(2) / 2, 10)]:
    print(
        [
            float(coefficient)
            for coefficient in reversed(mpmath.chebyfit(function, [-half_width, half_width], coefficient_count))
        ]
    )
