"""Writes tests/reference.txt from mpmath: `python scripts/reference.py > tests/reference.txt`.

Each line is a function, its arguments and its value. Tails give the lower one, then the upper.
"""

from itertools import product

import mpmath as mp

mp.mp.dps = 40


def print_row(name, arguments, *values):
    print(name, *(repr(float(number)) for number in (*arguments, *values)))


def log_tails(lower, upper):
    """The logarithms of both tails, from whichever is smaller."""
    if lower < upper:
        return mp.log(lower), mp.log1p(-lower)
    return mp.log1p(-upper), mp.log(upper)


def integrate_outward(ln_f, start, step):
    """The integral of exp(ln_f) from start to infinity in the direction of step."""
    ln_start_value = ln_f(start)
    points = [start, start + step]
    while ln_f(points[-1]) > ln_start_value - 100:
        points.append(start + 2 * (points[-1] - start))
    return mp.exp(ln_start_value) * abs(mp.quad(lambda u: mp.exp(ln_f(u) - ln_start_value), points))


def integrate_tails(ln_f, point, mode, width):
    if point < mode:
        lower = integrate_outward(ln_f, point, -width)
        return lower, 1 - lower
    upper = integrate_outward(ln_f, point, width)
    return 1 - upper, upper


def compute_gamma_tails(a, x):
    if a < 1000:
        return mp.gammainc(a, 0, x, regularized=True), mp.gammainc(a, x, mp.inf, regularized=True)
    constant = mp.loggamma(a)
    width = 1 / (abs(a - x) + mp.sqrt(x))
    return integrate_tails(lambda u: a * u - mp.exp(u) - constant, mp.log(x), mp.log(a), width)


def compute_beta_tails(a, b, x):
    if max(a, b) < 1000:
        with mp.workdps(400):
            return mp.betainc(a, b, 0, x, regularized=True), mp.betainc(b, a, 0, 1 - x, regularized=True)
    constant = mp.log(mp.beta(a, b))
    width = 1 / (1 + abs(a - (a + b) * x) + mp.sqrt((a + b) * x * (1 - x)))

    def ln_f(u):
        return a * u - (a + b) * mp.log1p(mp.exp(u)) - constant

    return integrate_tails(ln_f, mp.log(x / (1 - x)), mp.log(a / b), width)


def compute_chi_square_density(x, k, delta):
    return mp.exp(-(x + delta) / 2) * (x / delta) ** (k / 4 - 0.5) * mp.besseli(k / 2 - 1, mp.sqrt(delta * x)) / 2


def compute_chi_square_tails(x, k, delta):
    def ln_f(u):
        return u + mp.log(compute_chi_square_density(mp.exp(u), k, delta))

    return integrate_tails(ln_f, mp.log(x), mp.log(k + delta), 1 / (1 + x + k + delta))


def compute_t_lower_tail(x, k, delta):
    """E[Phi(x S - delta)], integrated over ln S."""
    constant = mp.log(2) + k / 2 * mp.log(k / 2) - mp.loggamma(k / 2)

    def ln_f(u):
        return constant + k * u - k * mp.exp(2 * u) / 2 + mp.log(mp.ncdf(x * mp.exp(u) - delta))

    mode = max(mp.linspace(-30, 5, 141), key=ln_f)
    return integrate_outward(ln_f, mode, 1 / 32) + integrate_outward(ln_f, mode, -1 / 32)


def compute_t_tails(x, k, delta):
    with mp.workdps(20):
        return compute_t_lower_tail(x, k, delta), compute_t_lower_tail(-x, k, -delta)


def ln_phi(z):
    return log_tails(mp.ncdf(z), mp.ncdf(-z))[0]


def make_grid(*axes):
    return (tuple(map(mp.mpf, point)) for point in product(*axes))


def print_unary_cases():
    for (x,) in make_grid([1e-150, 1e-8, 0.1, 0.5, 1.25, 2.5, 9.99, 10, 37.5, 1e5, 1e18, 1e300]):
        print_row("ln_gamma", [x], mp.loggamma(x))
        print_row("digamma", [x], mp.digamma(x))
        print_row("trigamma", [x], mp.psi(1, x))
    for (x,) in make_grid([-1e-300, -1e-9, -0.69, -0.7, -5, -50, -700]):
        print_row("ln_1m_exp", [x], log_tails(-mp.expm1(x), mp.exp(x))[0])
    for (z,) in make_grid([-1e12, -1e8, -1e3, -40, -36.01, -35.99, -10, -3, -1, -0.1, 0.05, 0.5, 2, 8, 20, 37]):
        print_row("ln_phi", [z], ln_phi(z))
        print_row("probit_of_ln", [ln_phi(z)], z)


def print_gamma_and_beta_cases():
    for (a,) in make_grid([1e-30, 1e-7, 1e-3, 0.1, 0.5, 1, 3, 9.5, 10, 75, 900, 5e3, 1e5, 1e9, 1e15]):
        central_points = [a + z_score * mp.sqrt(a) for z_score in (-30, -5, -0.5, 0, 1, 6, 40)]
        for (x,) in make_grid(
            sorted({float(x) for x in [1e-300, 1e-5, 0.9, a + 1.1, 3 * a, 1e4, 1e20, *central_points] if x > 0})
        ):
            print_row("ln_gamma_tail", [a, x], *log_tails(*compute_gamma_tails(a, x)))
    shapes = [1e-9, 1e-3, 0.5, 4, 30, 2e4, 1e10]
    for a, b in make_grid(shapes, shapes):
        print_row("ln_beta", [a, b], mp.log(mp.beta(a, b)))
        mean = a / (a + b)
        central_points = [mean + z_score * mp.sqrt(mean * (1 - mean) / (a + b + 1)) for z_score in (-8, -0.1, 1.5, 30)]
        for (x,) in make_grid([x for x in map(float, [1e-200, 1e-6, 0.4, 1 - 1e-12, *central_points]) if 0 < x < 1]):
            print_row("ln_beta_tail", [a, b, x], *log_tails(*compute_beta_tails(a, b, x)))


def print_noncentral_chi_square_cases():
    for k, delta, mean_multiple in make_grid([0.5, 3, 40], [0.01, 6, 90, 1e5], [1e-6, 0.5, 0.99, 1.2, 30]):
        point = (mp.mpf(float(mean_multiple * (k + delta))), k, delta)
        print_row("ln_noncentral_chi_square_tail", point, *log_tails(*compute_chi_square_tails(*point)))


def print_noncentral_t_cases():
    for point in make_grid([-1e6, -4, 0, 0.7, 25], [0.3, 4, 300], [-2, 0.5, 20]):
        print_row("ln_noncentral_t_tail", point, *log_tails(*compute_t_tails(*point)))


def print_hypergeometric_cases():
    for (n1, n2, m), psi in product(
        [(5, 7, 4), (30, 4, 20), (2000, 3000, 1500), (10**9, 10**8, 40)], [1e-30, 0.4, 1, 25]
    ):
        for max_count in (m // 3, m - 2, m):
            counts = range(max(0, m - n2), min(n1, max_count) + 1)
            total = mp.fsum(mp.binomial(n1, x) * mp.binomial(n2, m - x) * mp.mpf(psi) ** x for x in counts)
            print_row("ln_hypergeometric_total", [n1, n2, m, psi, max_count], mp.log(total))


if __name__ == "__main__":
    print_unary_cases()
    print_gamma_and_beta_cases()
    print_noncentral_chi_square_cases()
    print_noncentral_t_cases()
    print_hypergeometric_cases()
