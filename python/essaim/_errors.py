"""Exceptions and warnings, with the command line's messages."""

import inspect
import warnings
from collections.abc import Iterable


class EssaimError(Exception):
    """A call failed. An unreliable result is not an error: see `Fit.reliable`."""

    __module__ = "essaim"


class ModelError(EssaimError, ValueError):
    """The model is invalid, or inconsistent with its data."""

    __module__ = "essaim"


class DataError(EssaimError, ValueError):
    """The data or an input file are invalid or unreadable."""

    __module__ = "essaim"


class UsageError(EssaimError, ValueError):
    """An argument is out of range, or conflicts with another."""

    __module__ = "essaim"


class SamplingError(EssaimError, RuntimeError):
    """The posterior cannot be sampled with the requested method."""

    __module__ = "essaim"


class FileError(EssaimError, OSError):
    """A file or a results directory cannot be read or written."""

    __module__ = "essaim"


class ResultsError(EssaimError):
    """Stored results are corrupt, or incompatible with the call."""

    __module__ = "essaim"


class EssaimWarning(UserWarning):
    """A warning that does not make the result unreliable."""

    __module__ = "essaim"


class UnreliableWarning(EssaimWarning):
    """The answer must not be trusted."""

    __module__ = "essaim"


def warn(messages: Iterable[str], reasons: Iterable[str] = ()) -> None:
    """Emits a warning for each of `messages`, and one `UnreliableWarning` for all of `reasons`."""
    for message in messages:
        _warn_caller(EssaimWarning(message))
    if reason_text := "\n".join(reasons):
        _warn_caller(UnreliableWarning(f"do not trust this answer: {reason_text}"))


def _warn_caller(warning: Warning) -> None:
    """Attributes the warning to the innermost frame outside this package."""
    frame, stack_level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame, stack_level = frame.f_back, stack_level + 1
    warnings.warn(warning, stacklevel=stack_level)
