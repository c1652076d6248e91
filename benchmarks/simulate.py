"""The data of the suite, simulated from a fixed seed, and the starting values that the peers need."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit

from simulate_large import LARGE_SIMULATORS

DECIMALS = 3

Array = NDArray[np.float64]
Values = dict[str, Any]
Simulated = tuple[Values, Values]  # data, and the peers' starting values


def simulate_predictors(rng: Generator, n: int, column_count: int, correlation: float) -> Array:
    """Standard normal columns; columns j and k have correlation ** |j - k|."""
    lags = np.abs(np.subtract.outer(np.arange(column_count), np.arange(column_count)))
    return rng.standard_normal((n, column_count)) @ np.linalg.cholesky(correlation**lags).T


def draw_bernoulli(rng: Generator, p: Array) -> NDArray[np.int64]:
    return (rng.random(p.shape) < p).astype(np.int64)


def simulate_change_point(rng: Generator, n: int) -> Simulated:
    y = rng.poisson(np.where(np.arange(n) < 0.36 * n, 3.0, 1.0))
    return {"n": n, "y": y}, {"rate": [2, 1], "change": n // 2}


def simulate_censored_survival(rng: Generator, n: int) -> Simulated:
    beta, shape = np.array([-0.6, 0.5, 0.3, -0.2]), 1.5
    x = simulate_predictors(rng, n, len(beta), 0.3)
    x[:, 0] = rng.integers(0, 2, n)  # treatment arm
    time = (rng.exponential(size=n) / np.exp(-2 + x @ beta)) ** (1 / shape)
    time = np.maximum(time.round(DECIMALS), 10.0**-DECIMALS)
    follow_up = rng.uniform(0.2, 1, n)
    limit = (follow_up * np.quantile(time / follow_up, 0.6)).round(DECIMALS)
    censored = time > limit
    data = {"n": n, "K": len(beta), "X": x, "t": np.where(censored, np.nan, time), "limit": limit, "censored": censored}
    return data, {"alpha": 0, "beta": np.zeros(len(beta)), "shape": 1, "t": np.where(censored, limit + 1, np.nan)}


def simulate_logistic(rng: Generator, n: int) -> Simulated:
    beta = np.array([0.8, -0.5, 0.3, 0, 0.6, -0.4, 0, 0.2, -0.7, 0.5, 0.1, -0.3])
    x = simulate_predictors(rng, n, len(beta), 0.7)
    data = {"n": n, "K": len(beta), "X": x, "y": draw_bernoulli(rng, expit(-0.5 + x @ beta))}
    return data, {"alpha": 0, "beta": np.zeros(len(beta))}


def simulate_linear(rng: Generator, n: int) -> Simulated:
    beta = np.array([1, -0.5, 0.25, 0, 0.8, -1.2, 0.1, 0.4, -0.3, 0.6])
    x = simulate_predictors(rng, n, len(beta), 0.3)
    data = {"n": n, "K": len(beta), "X": x, "y": rng.normal(2 + x @ beta, 1.5)}
    return data, {"alpha": 0, "beta": np.zeros(len(beta)), "tau": 1}


def simulate_nonlinear_growth(rng: Generator, n: int) -> Simulated:
    age = np.sort(rng.uniform(1, 12, n))
    y = rng.normal(80 * (1 - np.exp(-0.22 * (age + 0.5))), 3.5).round(2)
    return {"n": n, "age": age, "y": y}, {"Linf": y.max(), "k": 0.3, "t0": 0, "sigma": 5}


def simulate_random_slopes(rng: Generator, groups: int) -> Simulated:
    b = np.array([2, 0.7]) + simulate_predictors(rng, groups, 2, 0.5) * np.array([1, 0.5])
    group = np.repeat(np.arange(groups), 10)
    x = rng.standard_normal(len(group))
    y = rng.normal(b[group, 0] + b[group, 1] * x, 1)
    data = {"n": len(y), "J": groups, "group": group + 1, "x": x, "y": y, "R": np.eye(2)}
    return data, {"mu": [0, 0], "Omega": np.eye(2), "tau": 1}


def simulate_poisson_glmm(rng: Generator, sites: int) -> Simulated:
    years = 20
    site, year = np.divmod(np.arange(sites * years), years)
    x = rng.standard_normal(len(site))
    y = rng.poisson(np.exp(0.7 + 0.3 * x + rng.normal(0, 0.6, sites)[site] + rng.normal(0, 0.3, years)[year]))
    data = {"n": len(y), "n_site": sites, "n_year": years, "site": site + 1, "year": year + 1, "x": x, "y": y}
    return data, {"alpha": 0, "beta": 0, "sigma_site": 1, "sigma_year": 1}


def simulate_mixture(rng: Generator, n: int) -> Simulated:
    label = rng.choice(3, n, p=[0.3, 0.45, 0.25])
    y = rng.normal(np.array([-3, 0, 4])[label], np.array([1, 0.8, 1.2])[label])
    means = np.quantile(y, [1 / 6, 1 / 2, 5 / 6])
    nearest = np.abs(np.subtract.outer(y, means)).argmin(axis=1) + 1
    inits = {"w": [0.3, 0.4, 0.3], "lowest": means[0], "gap": np.diff(means), "tau": [1, 1, 1], "z": nearest}
    return {"n": n, "K": 3, "y": y, "concentration": [1, 1, 1]}, inits


def simulate_occupancy(rng: Generator, sites: int) -> Simulated:
    visits = 4
    forest, elevation = simulate_predictors(rng, sites, 2, 0.3).T
    wind = rng.standard_normal((sites, visits))
    z = draw_bernoulli(rng, expit(0.3 + 0.9 * forest - 0.6 * elevation))
    y = draw_bernoulli(rng, z[:, None] * expit(-0.5 - 0.7 * wind + 0.3 * forest[:, None]))
    data = {"n_site": sites, "n_visit": visits, "forest": forest, "elevation": elevation, "wind": wind, "y": y}
    return data, {"alpha": [0, 0, 0], "beta": [0, 0, 0], "z": y.max(axis=1)}


def simulate_capture_recapture(rng: Generator, n: int) -> Simulated:
    alpha = np.array([1.0, 0.6, 1.3, 0.9, 0.4, 1.1, 0.8])
    occasion = np.arange(len(alpha) + 1)
    first = np.arange(n) * len(alpha) // n
    mass = rng.standard_normal(n)
    alive = np.equal.outer(first, occasion).astype(np.int64)
    for t, intercept in enumerate(alpha):
        alive[:, t + 1] |= draw_bernoulli(rng, alive[:, t] * expit(intercept + 0.5 * mass))
    y = draw_bernoulli(rng, 0.55 * alive) | np.equal.outer(first, occasion)
    data = {"n": n, "n_occasion": len(occasion), "first": first + 1, "mass": mass, "y": y}
    z = np.where(np.less.outer(first, occasion), 1, np.nan)
    return data, {"alpha": np.zeros(len(alpha)), "beta": 0, "p": 0.5, "z": z}


def simulate_item_response(rng: Generator, persons: int) -> Simulated:
    items = 20
    a, b = rng.lognormal(0.1, 0.3, items), rng.standard_normal(items)
    y = draw_bernoulli(rng, expit(a * np.subtract.outer(rng.standard_normal(persons), b)))
    return {"n_person": persons, "n_item": items, "y": y}, {"a": np.ones(items), "b": np.zeros(items)}


def simulate_state_space(rng: Generator, n: int) -> Simulated:
    mu, phi, sigma = 2.0, 0.8, 0.3
    x = rng.normal(0, sigma, n)
    x[0] /= np.sqrt(1 - phi**2)
    for t in range(1, n):
        x[t] += phi * x[t - 1]
    y = rng.poisson(np.exp(mu + x))
    return {"n": n, "y": y}, {"mu": np.log(y.mean()), "phi": 0.5, "sigma": 0.5, "x": np.log(y + 0.5)}


# Each simulator with its size.
SIMULATORS: dict[str, tuple[Callable[[Generator, int], Simulated], int]] = {
    "change-point": (simulate_change_point, 112),
    "censored-survival": (simulate_censored_survival, 500),
    "logistic": (simulate_logistic, 5000),
    "linear": (simulate_linear, 20000),
    "nonlinear-growth": (simulate_nonlinear_growth, 50),
    "random-slopes": (simulate_random_slopes, 200),
    "poisson-glmm": (simulate_poisson_glmm, 100),
    "mixture": (simulate_mixture, 1000),
    "occupancy": (simulate_occupancy, 500),
    "capture-recapture": (simulate_capture_recapture, 300),
    "item-response": (simulate_item_response, 300),
    "state-space": (simulate_state_space, 200),
}


def to_json_value(value: Any) -> Any:
    """Rounded numbers in nested lists, with integral values as ints and NaN as None."""
    if isinstance(value, list):
        return [to_json_value(item) for item in value]
    if np.isnan(value):
        return None
    rounded = round(float(value), DECIMALS)
    return int(rounded) if rounded.is_integer() else rounded


def write_values(path: Path, values: Values) -> None:
    """One variable to a line."""
    texts = {
        name: json.dumps(to_json_value(np.asarray(v).tolist()), separators=(",", ":")) for name, v in values.items()
    }
    path.write_text("{\n" + ",\n".join(f' "{name}": {text}' for name, text in texts.items()) + "\n}\n")


def write_data(name: str, directory: Path, scale: int = 1) -> None:
    """Writes data.json and inits.json."""
    simulator, size = (SIMULATORS | LARGE_SIMULATORS)[name]
    data, inits = simulator(np.random.default_rng([1, *name.encode()]), scale * size)
    write_values(directory / "data.json", data)
    write_values(directory / "inits.json", inits)
