"""The result types of the tools.

Pickles refer to these classes and their attributes by name, so those names are part of the stored format.
"""

import html
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

import pandas as pd

from _essaim import native
from essaim._data import File, to_path


class Estimate(NamedTuple):
    """A number and its standard error."""

    estimate: float
    se: float


def to_data_frame(rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """Builds a table indexed by name. The fields of a nested value become columns such as `score_se`."""
    frame = pd.json_normalize([dict(row) for row in rows], sep="_")
    return frame.set_index("name").rename_axis(None) if "name" in frame else frame


def embed_in_iframe(page: str) -> str:
    """Embeds `page` in a sandboxed iframe. Its scripts run, but cannot access the notebook."""
    style = "width:100%;height:40em;border:0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


def write_page_if_requested(page: str, path: File | None) -> str:
    if path is not None:
        native.write_page(page, to_path(path))
    return page


class Outcome(Mapping[str, Any]):
    """What a command prints with `--json`, as keys and as attributes. It displays as the command's text."""

    def __init__(self, fields: dict[str, Any], text: str) -> None:
        self._fields, self._text = fields, text

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(f"{type(self).__name__} has no {name!r}")
        return self._fields[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._fields]

    def __repr__(self) -> str:
        return self._text.rstrip()


class Comparison(Outcome):
    """Fits ranked by each criterion that they all have."""

    def table(self, criterion: Literal["loo", "waic", "dic", "evidence"]) -> pd.DataFrame:
        """One ranking, best first."""
        return to_data_frame(self[criterion]).dropna(axis="columns", how="all")


class Race(Outcome):
    """The speeds and answers of several methods."""

    def table(self) -> pd.DataFrame:
        """A row for each entrant."""
        return to_data_frame(self["entrants"]).drop(columns=["parameters", "log_evidence"], errors="ignore")


class Sensitivity(Outcome):
    """How each monitored scalar responds to the power of the priors and to that of the likelihood."""

    def table(self) -> pd.DataFrame:
        """A row for each scalar."""
        return to_data_frame(self["parameters"])


class CrossValidation(Outcome):
    """The expected log predictive density, from refits."""

    def table(self) -> pd.DataFrame:
        """A row for each observation or group."""
        return to_data_frame(self["scores"])


class MarkovStudy(Outcome):
    """The classes, the states and the limiting behavior of a finite chain."""

    def table(self) -> pd.DataFrame:
        """A row for each state."""
        return to_data_frame(self["states"])


class Convergence(Outcome):
    """The outcome of the experiments on a kernel. A notebook displays their plots."""

    def __init__(self, fields: dict[str, Any], text: str, page: str) -> None:
        super().__init__(fields, text)
        self._page = page

    def report(self, path: File | None = None) -> str:
        """The HTML page of plots, which is also written to `path` if there is one."""
        return write_page_if_requested(self._page, path)

    def _repr_html_(self) -> str:
        return embed_in_iframe(self._page)
