"""The prior of a density, from SciPy's frozen distributions or anything that has their methods."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from essaim._data import Floats
from essaim._errors import UsageError


class Distribution(Protocol):
    """A normalised distribution, such as `scipy.stats.norm(0, 1)` or `scipy.stats.multivariate_normal([0, 0])`."""

    def logpdf(self, points: Any, /) -> ArrayLike: ...
    def rvs(self, *, size: int, random_state: np.random.Generator) -> ArrayLike: ...


Prior: TypeAlias = Distribution | Sequence[Distribution]


@dataclass(frozen=True)
class _IndependentPrior:
    marginals: Sequence[Distribution]

    def logpdf(self, points: Floats, /) -> ArrayLike:
        terms = [marginal.logpdf(points[:, index]) for index, marginal in enumerate(self.marginals)]
        total: Floats = np.array(terms, dtype=np.float64).sum(axis=0)
        return total

    def rvs(self, *, size: int, random_state: np.random.Generator) -> ArrayLike:
        return np.column_stack([marginal.rvs(size=size, random_state=random_state) for marginal in self.marginals])


def to_joint_prior(prior: Prior) -> Distribution:
    """Returns one distribution of all coordinates."""
    for part in prior if isinstance(prior, Sequence) else [prior]:
        if not (hasattr(part, "logpdf") and hasattr(part, "rvs")):
            raise UsageError(f"a prior needs the methods logpdf and rvs, which {part!r:.60} lacks")
    return _IndependentPrior(prior) if isinstance(prior, Sequence) else prior


def find_supports(prior: Prior | None) -> list[tuple[float, float]] | None:
    """Returns the bounds of each coordinate, if `prior` is a list of distributions that all state them."""
    marginals: Sequence[Any] = prior if isinstance(prior, Sequence) else []
    has_supports = marginals and all(hasattr(marginal, "support") for marginal in marginals)
    return [marginal.support() for marginal in marginals] if has_supports else None


def draw_points(prior: Distribution, rng: np.random.Generator, count: int) -> ArrayLike:
    return prior.rvs(size=count, random_state=rng)
