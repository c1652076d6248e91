"""The progress bar, and the warnings that come before a run ends."""

import sys
import time
from collections.abc import Callable, Sequence
from typing import NoReturn, Self, TypeAlias

from tqdm import tqdm

from essaim._errors import warn

Observer: TypeAlias = Callable[[str, float | None, float | None, list[str]], None]
"""Receives the stage, its completed fraction, its remaining seconds and the warnings so far. Raising aborts the run."""

_INITIAL_DELAY_SECONDS = 0.3
_REFRESH_INTERVAL_SECONDS = 0.1


class Progress:
    """An observer that draws a bar, by default only in a terminal or a notebook."""

    def __init__(self, is_enabled: bool | None) -> None:
        self._is_enabled = is_enabled
        self._next_refresh = time.monotonic() + _INITIAL_DELAY_SECONDS
        self._bar: tqdm[NoReturn] | None = None
        self._emitted_warning_count = 0

    def __call__(self, stage: str, fraction: float | None, remaining: float | None, warnings: Sequence[str]) -> None:
        self.warn(warnings)
        now = time.monotonic()
        if now < self._next_refresh or not (_is_interactive() if self._is_enabled is None else self._is_enabled):
            return
        self._next_refresh = now + _REFRESH_INTERVAL_SECONDS
        if self._bar is None:
            # A text bar also works in notebooks, where tqdm.auto would warn unless ipywidgets is installed.
            self._bar = tqdm(total=1.0, leave=False, bar_format="{desc} {bar} {elapsed}{postfix}")
        self._bar.n = fraction or 0.0
        self._bar.set_description_str(stage, refresh=False)
        self._bar.set_postfix_str("" if remaining is None else f"about {self._bar.format_interval(remaining)} left")

    def warn(self, warnings: Sequence[str], reasons: Sequence[str] = ()) -> None:
        """Emits `reasons`, and those of `warnings` that have not been emitted yet."""
        new_warnings, self._emitted_warning_count = warnings[self._emitted_warning_count :], len(warnings)
        if new_warnings or reasons:
            self._clear()
            warn(new_warnings, reasons)

    def _clear(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._clear()


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
