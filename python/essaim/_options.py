"""The keyword arguments of each function, grouped as on the command line, and their conversion."""

import difflib
import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np

from _essaim import native
from essaim import _data
from essaim._errors import UsageError

Names: TypeAlias = str | Sequence[str]
Dialect: TypeAlias = Literal["jags", "bugs", "nimble"]


class _InputOptions(TypedDict, total=False):
    dialect: Dialect | None
    monitor: Names | None
    inits: _data.Data
    order: _data.Order | None


class _ResourceOptions(TypedDict, total=False):
    threads: int | None
    max_time: float | timedelta | None
    progress: bool | None


class _ExecutionOptions(_ResourceOptions, total=False):
    seed: int | None


class _ConvergenceOptions(TypedDict, total=False):
    ess: float | None
    rhat: float | None
    draws: int | None


class _ChainOptions(_ConvergenceOptions, total=False):
    chains: int | None
    thin: int | None


class _AdaptationOptions(TypedDict, total=False):
    kernel: Names | None
    warmup: int | None


class _KernelOptions(_AdaptationOptions, total=False):
    proposal: Names | None
    as_written: bool


class _PmcOptions(TypedDict, total=False):
    scheme: Literal["mixture", "importance", "local", "completion", "rao-blackwell"] | None
    particles: int | None
    rounds: int | None
    resampling: Literal["systematic", "stratified", "residual", "multinomial"] | None


class _MethodOptions(_PmcOptions, total=False):
    method: Literal["auto", "mcmc", "pmc"]


class _RecordingOptions(TypedDict, total=False):
    log_likelihood: bool
    dic: bool
    predictive: bool


class _OutputOptions(TypedDict, total=False):
    out: _data.File | None
    coda: bool
    report_labels: bool


class FitOptions(
    _InputOptions, _MethodOptions, _ExecutionOptions, _ChainOptions, _KernelOptions, _RecordingOptions, total=False
):
    pass


class RunOptions(FitOptions, _OutputOptions, total=False):
    pass


class SampleOptions(_MethodOptions, _ExecutionOptions, _ChainOptions, _AdaptationOptions, _OutputOptions, total=False):
    pass


class CheckOptions(_InputOptions, _MethodOptions, _KernelOptions, total=False):
    pass


class RaceOptions(_InputOptions, _ExecutionOptions, _ChainOptions, _KernelOptions, _PmcOptions, total=False):
    pass


class ConvergeOptions(_InputOptions, _ExecutionOptions, _KernelOptions, total=False):
    chains: int | None


class SimulateOptions(_InputOptions, _ExecutionOptions, _ChainOptions, _OutputOptions, total=False):
    pass


class ResumeOptions(_ConvergenceOptions, _ResourceOptions, total=False):
    pass


class ExtendOptions(ResumeOptions, _RecordingOptions, total=False):
    discard: bool
    skip: int
    thin: int | None
    monitor: Names | None
    out: _data.File | None


class _ReweightingOptions(TypedDict, total=False):
    seed: int | None
    threads: int | None
    progress: bool | None


class UpdateOptions(_ReweightingOptions, total=False):
    ess: float | None
    out: _data.File | None


class CrossValidationOptions(_ReweightingOptions, total=False):
    folds: int | None
    by: str | None


def validate_options(options: Mapping[str, Any], allowed: type) -> dict[str, Any]:
    """Returns the options that are not None. Raises TypeError for one that `allowed` does not declare."""
    known = allowed.__annotations__
    for name in options:
        if name not in known:
            similar_names = difflib.get_close_matches(name, known, 1)
            advice = (
                f"did you mean {similar_names[0]!r}?"
                if similar_names
                else f"the options are {', '.join(sorted(known))}"
            )
            raise TypeError(f"unexpected keyword argument {name!r}; {advice}")
    return {name: value for name, value in options.items() if value is not None}


def to_builtin_options(options: Mapping[str, Any]) -> dict[str, object]:
    """Returns the options that the engine reads, as built-in values."""
    return {
        name: _to_builtin_value(name, value)
        for name, value in options.items()
        if value is not None and name not in ("inits", "order", "progress")
    }


def to_native(options: Mapping[str, Any]) -> native.Options:
    if options.get("coda") and "out" not in options:
        raise UsageError("coda needs out, the directory to write the files in")
    inits = [_data.to_native(start, options.get("order")) for start in _data.to_source_list(options.get("inits"))]
    return native.Options(to_builtin_options(options), inits)


def to_name_list(names: Names | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _to_builtin_value(name: str, value: Any) -> object:
    if name in ("monitor", "kernel", "proposal") and isinstance(value, Iterable):
        return to_name_list(value)
    if name == "out":
        return os.fspath(_data.to_path(value))
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def validate_integer(name: str, value: object, minimum: int = 1, maximum: int = 2**63 - 1) -> int:
    """Validates an integer argument that the engine does not validate itself."""
    if not isinstance(value, int | np.integer) or not minimum <= value <= maximum:
        raise UsageError(f"{name} must be an integer from {minimum} to {maximum}, not {value!r}")
    return int(value)
