"""The classic ways to make variates, and Monte Carlo integrals, on Python functions of one number.

A function that draws is given a `numpy.random.Generator` made from `seed`, and returns one value.
"""

import secrets
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, SupportsFloat, TypeAlias, TypeVar

import numpy as np

from _essaim import native
from essaim._data import Floats
from essaim._errors import warn
from essaim._options import validate_integer
from essaim._outcomes import Estimate

__all__ = [
    "Accepted",
    "Importance",
    "accept_reject",
    "box_muller",
    "importance_sampling",
    "inversion",
    "monte_carlo",
    "sum_of_twelve",
]

X = TypeVar("X")
Function: TypeAlias = Callable[[float], SupportsFloat]
Draw: TypeAlias = Callable[[np.random.Generator], X]

_MAX_RELIABLE_PARETO_K = 0.7


class Accepted(NamedTuple):
    """Independent draws from f, and the fraction of proposals that were accepted."""

    draws: Floats
    acceptance_rate: float


class Importance(NamedTuple):
    """Two estimates of one expectation, and the diagnostics of their weights."""

    plain: Estimate
    """It holds only if both densities are normalised."""
    self_normalised: Estimate
    ess: float
    pareto_k: float


def inversion(quantile: Function, size: int, *, seed: int | None = None) -> Floats:
    """Draws `quantile(U)` for uniform U, which is never 0 or 1."""
    return native.sample_by_inversion(quantile, _validate_size(size), _resolve_seed(seed))


def box_muller(size: int, *, seed: int | None = None) -> Floats:
    """Standard normals, two from each pair of uniforms."""
    return native.sample_box_muller(_validate_size(size), _resolve_seed(seed))


def sum_of_twelve(size: int, *, seed: int | None = None) -> Floats:
    """Twelve uniforms minus 6. That is only roughly normal: its tails are too light."""
    return native.sample_sum_of_twelve(_validate_size(size), _resolve_seed(seed))


def accept_reject(
    f: Function, g: Function, draw: Draw[float], constant: float, size: int, *, seed: int | None = None
) -> Accepted:
    """Draws from the density `f`: `draw` proposes y from `g`, accepted with probability f(y) / (constant g(y))."""
    return Accepted(
        *native.accept_reject(f, g, _bind_generator(draw, seed), constant, _validate_size(size), _resolve_seed(seed))
    )


def monte_carlo(h: Callable[[X], SupportsFloat], draw: Draw[X], size: int, *, seed: int | None = None) -> Estimate:
    """The average of `h` over independent draws."""
    draw_next = _bind_generator(draw, seed)
    return Estimate(*native.estimate_by_monte_carlo(lambda: h(draw_next()), _validate_size(size)))


def importance_sampling(
    h: Callable[[X], SupportsFloat],
    log_target: Callable[[X], float],
    log_proposal: Callable[[X], float],
    draw: Draw[X],
    size: int,
    *,
    seed: int | None = None,
) -> Importance:
    """The expectation of `h` under the target, from draws of the proposal. It warns if the weights look unbounded."""
    draw_next = _bind_generator(draw, seed)

    def draw_weighted_value() -> tuple[SupportsFloat, float]:
        point = draw_next()
        log_weight = log_target(point) - log_proposal(point)
        # h need not be defined where the target is 0.
        return (0.0 if log_weight == -np.inf else h(point)), log_weight

    unnormalized, normalized, ess, pareto_k = native.estimate_by_importance_sampling(
        draw_weighted_value, _validate_size(size)
    )
    if pareto_k > _MAX_RELIABLE_PARETO_K:
        warn((), [f"the weights have a heavy tail (Pareto k is {pareto_k:.2f}); use a proposal with wider tails"])
    return Importance(Estimate(*unnormalized), Estimate(*normalized), ess, pareto_k)


def _validate_size(size: int) -> int:
    return validate_integer("size", size, minimum=0)


def _resolve_seed(seed: int | None) -> int:
    return secrets.randbits(64) if seed is None else validate_integer("seed", seed, 0, 2**64 - 1)


def _bind_generator(draw: Draw[X], seed: int | None) -> Callable[[], X]:
    return partial(draw, np.random.default_rng(_resolve_seed(seed)))
