"""The commands that take no model."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from _essaim import native
from essaim import _options
from essaim._data import File, to_path
from essaim._errors import DataError, warn
from essaim._fit import Fit, load
from essaim._outcomes import Comparison, MarkovStudy


def summary(*paths: File) -> pd.DataFrame:
    """The table of what `load` reads."""
    return load(*paths).summary()


def report(*paths: File, out: File | None = None, labels: bool = False) -> str:
    """Returns the HTML report of what `load` reads, and writes it to `out` if that is given.

    The report omits the data's group labels, unless `labels` is true or the run had `report_labels=True`.
    """
    return load(*paths).report(out, labels=labels)


def compare(fits: Mapping[str, Fit | File]) -> Comparison:
    """Ranks named fits, or results directories, by LOO, WAIC, DIC and evidence, as far as they all have them."""
    if not isinstance(fits, Mapping):
        raise TypeError(f"fits must be a dict from names to fits, not {type(fits).__name__}")
    opened = [
        (str(name), fit._native if isinstance(fit, Fit) else native.Fit.open([to_path(fit)]))
        for name, fit in fits.items()
    ]
    comparison = Comparison(*native.compare_fits(opened))
    warn(comparison["warnings"], comparison["reasons"])
    return comparison


def markov(
    matrix: ArrayLike | pd.DataFrame | File,
    *,
    names: Sequence[str] | None = None,
    start: str | None = None,
    initial_law: ArrayLike | None = None,
    steps: int | Sequence[int] = (),
    path: int | None = None,
    seed: int | None = None,
) -> MarkovStudy:
    """Analyses a finite Markov chain.

    Args:
        matrix: The transition matrix, with a row for each state to move from, or its file.
        names: The states of an array. A DataFrame's columns and a file's header name their own.
        start: The name of the state at time 0. Without it or `initial_law`, it is the first.
        initial_law: The probability of each state at time 0.
        steps: The numbers of steps after which to compute the distribution.
        path: The length of a path to simulate, from `seed`.
    """
    initial_distribution = None if initial_law is None else np.asarray(initial_law)
    queries = _options.to_builtin_options(
        {"start": start, "initial_law": initial_distribution, "steps": np.atleast_1d(steps), "path": path, "seed": seed}
    )
    if isinstance(matrix, str | os.PathLike):
        return MarkovStudy(*native.analyze_markov_file(to_path(matrix), queries))
    if isinstance(matrix, pd.DataFrame):
        column_names = list(map(str, matrix.columns))
        has_row_names = not isinstance(matrix.index, pd.RangeIndex)
        if has_row_names and list(map(str, matrix.index)) != column_names:
            raise DataError("the rows and the columns must name the same states, in the same order")
        names = column_names if names is None else names
    rows = np.asarray(matrix, np.float64)
    if rows.ndim != 2:
        raise DataError(f"a transition matrix has rows and columns, but this has the shape {rows.shape}")
    return MarkovStudy(*native.analyze_markov_matrix(rows.tolist(), None if names is None else list(names), queries))


def examples() -> dict[str, str]:
    """The name of each bundled example, and what it is about."""
    return dict(native.list_examples())


def example(name: str, out: File | None = None) -> tuple[Path, Path]:
    """Writes an example in the directory `out`, by default its name, and returns the paths of its model and data."""
    return native.write_example(name, to_path(name if out is None else out))
