"""Draws from any engine, and their precision as ArviZ computes it."""

from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats
from numpy.typing import NDArray


@dataclass(frozen=True)
class Draws:
    names: list[str]
    values: NDArray[np.float64]  # variable x chain x draw

    def compute_min_ess(self) -> float:
        return float(np.min(array_stats.ess(self.values, method="bulk")))

    def compute_means(self) -> dict[str, tuple[float, float]]:
        """Each variable's mean, with its standard error."""
        errors = array_stats.mcse(self.values, method="mean")
        return {name: (x.mean(), error) for name, x, error in zip(self.names, self.values, errors, strict=True)}
