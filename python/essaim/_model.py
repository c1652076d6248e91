"""BUGS models, and the commands that take one."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias, Unpack, overload

from _essaim import native
from essaim import _data, _options
from essaim._data import Data, File, Floats
from essaim._errors import EssaimError, warn
from essaim._executors import Runner, Workers, get_task_options, submit_runs
from essaim._fit import Fit, emit_warnings, run_in_parts, run_with_progress
from essaim._options import FitOptions, Names, RunOptions
from essaim._outcomes import Convergence, Outcome, Race
from essaim._progress import Progress

_MAX_LISTED_FITS = 10


# Pickles refer to `essaim._model.Model` and its `_native` attribute, so these names are part of the stored format.
class Model:
    """A BUGS model, parsed once and run on any data.

    `source` is a path or the model's text. A string is text if it holds a brace or a line break.
    """

    def __init__(self, source: File) -> None:
        if isinstance(source, str) and ("{" in source or "\n" in source):
            self._native = native.Model.parse(source)
        elif isinstance(source, str | os.PathLike):
            self._native = native.Model.read(_data.to_path(source))
        else:
            raise TypeError(f"a model must be a path or BUGS text, not {type(source).__name__}")

    @property
    def text(self) -> str:
        return self._native.get_text()

    def run(
        self, data: Data = None, *, executor: Workers | None = None, parts: int = 1, **options: Unpack[RunOptions]
    ) -> Fit:
        """`essaim.run` on this model."""
        return run(self, data, executor=executor, parts=parts, **options)

    def __repr__(self) -> str:
        return f"essaim.Model({self.text!r})"


Source: TypeAlias = Model | File


class Simulation(NamedTuple):
    """One draw of everything from the prior."""

    data: dict[str, Floats]
    """The data that were given, with simulated values for the observed variables."""
    truth: dict[str, Floats]
    """The values that they were simulated from."""
    seed: int


def run(
    model: Source, data: Data = None, *, executor: Workers | None = None, parts: int = 1, **options: Unpack[RunOptions]
) -> Fit:
    """Samples the posterior until it is precise enough, and warns if the answer must not be trusted.

    Args:
        model: A path, the model's text, or a `Model`.
        data: A dict, a DataFrame, a file, or a list of those. NaN, None, `pd.NA` and masked values are missing.
        executor: A `concurrent.futures.Executor` or a Dask client, to run the parts on. It changes no draw.
        parts: The number of independent runs, each with its own chains or population, which are merged.
        **options: Those of `essaim run`, with `_` for `-`. The common ones are `monitor`, `method` ("auto", "mcmc" or
            "pmc"), `ess`, `seed`, `log_likelihood` and `out`. `progress` shows or hides the bar.
    """
    return _run(model, data, executor, parts, _options.validate_options(options, RunOptions))


@overload
def run_many(
    model: Source,
    datasets: Iterable[Data],
    *,
    executor: Workers | None = None,
    return_errors: Literal[False] = False,
    **options: Unpack[FitOptions],
) -> list[Fit]: ...
@overload
def run_many(
    model: Source,
    datasets: Iterable[Data],
    *,
    executor: Workers | None = None,
    return_errors: bool,
    **options: Unpack[FitOptions],
) -> list[Fit | EssaimError]: ...
def run_many(
    model: Source,
    datasets: Iterable[Data],
    *,
    executor: Workers | None = None,
    return_errors: bool = False,
    **options: Unpack[FitOptions],
) -> list[Fit] | list[Fit | EssaimError]:
    """Fits one model to each data set, on `executor` or else on every core. Fit `i` is that of `run` with `seed + i`.

    A data set that cannot be fitted raises its error, or with `return_errors` has it instead of its fit.
    """
    if isinstance(datasets, str | Mapping):
        raise TypeError(f"datasets must be a list of data sets, not a {type(datasets).__name__}")
    settings, parsed, datasets = _options.validate_options(options, FitOptions), _parse_model(model), list(datasets)
    run_options = _options.to_native(get_task_options(settings, executor)).repeat_with_consecutive_seeds(len(datasets))
    results: dict[int, Fit | EssaimError] = {}

    def record_failure(index: int, error: EssaimError) -> None:
        error.add_note(f"This is data set {index}, counting from 0.")
        if not return_errors:
            raise error
        results[index] = error

    runners: dict[int, Runner] = {}
    for index, data in enumerate(datasets):
        try:
            runners[index] = partial(parsed.run, _data.to_native(data, settings.get("order")))
        except EssaimError as error:
            record_failure(index, error)
    indices = list(runners)
    with submit_runs([(runners[index], run_options[index]) for index in indices], executor, settings) as futures:
        for task_index, future in futures:
            try:
                results[indices[task_index]] = Fit(future.result())
            except EssaimError as error:
                record_failure(indices[task_index], error)
    ordered = [results[index] for index in range(len(datasets))]
    _emit_combined_warnings({index: fit for index, fit in enumerate(ordered) if isinstance(fit, Fit)})
    return ordered


def check(model: Source, data: Data = None, **options: Unpack[_options.CheckOptions]) -> Outcome:
    """Reports every error that can be found without sampling, and the sampling plan."""
    settings = _options.validate_options(options, _options.CheckOptions)
    with Progress(None) as progress:
        outcome = Outcome(*_parse_model(model).check(*_convert_inputs(data, settings), progress))
    warn(outcome["warnings"])
    return outcome


def race(model: Source, data: Data = None, entrants: Names = (), **options: Unpack[_options.RaceOptions]) -> Race:
    """Runs each entrant to the same precision, and compares their speeds and answers.

    An entrant is a method, a kernel or a scheme, such as "pmc", "slice" or "local". The default is "mcmc" and "pmc".
    Options of its own follow after semicolons, as in "local; particles=500".
    """
    settings = _options.validate_options(options, _options.RaceOptions)
    with Progress(settings.get("progress")) as progress:
        outcome = Race(
            *_parse_model(model).race(*_convert_inputs(data, settings), _options.to_name_list(entrants), progress)
        )
    warn((f"{name} did not run: {reason}" for name, reason in outcome["refused"]), outcome["reasons"])
    return outcome


def race_series(
    model: Source,
    data: Data = None,
    entrants: Names = (),
    *,
    vary: tuple[str, Sequence[int]],
    **options: Unpack[_options.RaceOptions],
) -> Outcome:
    """Runs one `race` for each value of a constant or an option, such as `vary=("N", [10, 100])`."""
    settings = _options.validate_options(options, _options.RaceOptions)
    series = (vary[0], [_options.validate_integer("vary", value, 0) for value in vary[1]])
    with Progress(settings.get("progress")) as progress:
        inputs = (*_convert_inputs(data, settings), _options.to_name_list(entrants))
        outcome = Outcome(*_parse_model(model).race_series(*inputs, series, progress))
    warn((), outcome["reasons"])
    return outcome


def converge(
    model: Source,
    data: Data = None,
    *,
    replicates: int | None = None,
    steps: int | None = None,
    length: int | None = None,
    lengths: Sequence[int] | None = None,
    **options: Unpack[_options.ConvergeOptions],
) -> Convergence:
    """Measures the convergence of `replicates` chains over `steps` steps, on the scalar that `monitor` names.

    The Gelman-Rubin factor is that of `chains` chains of `length` steps, and is tabulated at `lengths`.
    """
    settings = _options.validate_options(options, _options.ConvergeOptions)
    sizes = _options.to_builtin_options(
        {"replicates": replicates, "steps": steps, "length": length, "lengths": lengths}
    )
    with Progress(settings.get("progress")) as progress:
        formatted_result, page = _parse_model(model).converge(*_convert_inputs(data, settings), sizes, progress)
    outcome = Convergence(*formatted_result, page)
    warn((), outcome["reasons"])
    return outcome


def simulate(model: Source, data: Data = None, **options: Unpack[_options.SimulateOptions]) -> Fit:
    """Draws from the prior, given the parameters that `data` supplies. The values of responses are ignored."""
    settings = _options.validate_options(options, _options.SimulateOptions)
    return run_with_progress(partial(_parse_model(model).simulate, *_convert_inputs(data, settings)), settings)


def simulate_data(
    model: Source,
    data: Data = None,
    *,
    observe: Names = (),
    seed: int | None = None,
    order: _data.Order | None = None,
    dialect: _options.Dialect | None = None,
) -> Simulation:
    """Simulates one data set from the prior. Values that are missing in `data` stay missing.

    Parameters that `data` supplies keep their values. `observe` defaults to the other random variables in `data`, or
    else to those on which no other depends.
    """
    native_data, options = _convert_inputs(data, {"seed": seed, "order": order, "dialect": dialect})
    simulated, truth, seed = _parse_model(model).simulate_data(native_data, _options.to_name_list(observe), options)
    return Simulation(_data.to_arrays(simulated), _data.to_arrays(truth), seed)


def _parse_model(model: Source) -> native.Model:
    return (model if isinstance(model, Model) else Model(model))._native


def _convert_inputs(data: Data, options: Mapping[str, Any]) -> tuple[native.Data, native.Options]:
    return _data.to_native(data, options.get("order")), _options.to_native(options)


def _run(model: Source, data: Data, executor: Workers | None, parts: int, options: Mapping[str, Any]) -> Fit:
    runner = partial(_parse_model(model).run, _data.to_native(data, options.get("order")))
    if executor is None and parts == 1:
        return run_with_progress(partial(runner, _options.to_native(options)), options)
    return emit_warnings(Fit(run_in_parts(runner, parts, executor, options)))


def _emit_combined_warnings(fits: Mapping[int, Fit]) -> None:
    """Emits at most one warning of each class for all of `fits`."""

    def summarize_messages(messages_by_index: Mapping[int, list[str]]) -> list[str]:
        indices = [index for index, messages in messages_by_index.items() if messages]
        if not indices:
            return []
        index_list = ", ".join(map(str, indices[:_MAX_LISTED_FITS])) + (
            ", ..." if len(indices) > _MAX_LISTED_FITS else ""
        )
        first_message = messages_by_index[indices[0]][0]
        return [f"in {len(indices)} of {len(fits)} fits ({index_list}), of which the first says: {first_message}"]

    warn(
        summarize_messages({index: fit.warnings for index, fit in fits.items()}),
        summarize_messages({index: fit.reasons for index, fit in fits.items()}),
    )
