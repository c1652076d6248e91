"""The result of a run, and the functions that load, resume and merge results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any, Protocol, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from _essaim import native
from essaim import _options
from essaim._data import Data, File, Floats, Order, to_native, to_path
from essaim._draws import Draws
from essaim._errors import EssaimError, UsageError, warn
from essaim._executors import Runner, Workers, get_task_options, submit_runs
from essaim._outcomes import (
    CrossValidation,
    Estimate,
    Sensitivity,
    embed_in_iframe,
    to_data_frame,
    write_page_if_requested,
)
from essaim._progress import Observer, Progress


class DensityLike(Protocol):
    """The interface of `essaim.Density` that a fit uses."""

    def _to_native(self, workers: Workers | None) -> native.Density: ...


# Pickles refer to this class as `essaim._fit.Fit`, so its module and name are part of the stored format.
class Fit:
    """The draws of a run, with their summaries and diagnostics. It is immutable and picklable."""

    def __init__(self, fit: native.Fit, density: DensityLike | None = None) -> None:
        self._native, self._density = fit, density

    @property
    def reliable(self) -> bool:
        """Whether the answer passed its checks."""
        return not self.reasons

    @property
    def reasons(self) -> list[str]:
        """Why the answer must not be trusted, and what to try."""
        return self._native.get_reasons()

    @property
    def warnings(self) -> list[str]:
        """Warnings that do not make the result unreliable."""
        return self._native.get_warnings()

    @cached_property
    def results(self) -> Mapping[str, Any]:
        """All that `summary.json` holds, such as `criteria`, `kernels`, `rounds`, `notes` and `seconds`."""
        return self._native.get_results()

    @property
    def seed(self) -> int | None:
        """The seed that reproduces these draws, or None if they come from another engine."""
        seed: int | None = self.results["seed"]
        return seed

    @property
    def plan(self) -> list[str]:
        """How the model was rewritten and sampled."""
        return list(self.results["plan"])

    @property
    def log_evidence(self) -> Estimate | None:
        """The log marginal likelihood, if the priors are proper, and the method is `pmc` or it has a closed form."""
        evidence = self.results["log_evidence"]
        return None if evidence is None else Estimate(**evidence)

    @cached_property
    def draws(self) -> Mapping[str, NDArray[Any]]:
        """Each monitored variable as an array of chain, draw and its own shape, with NaN where nothing was recorded.

        They all have the same weight: particles are resampled, into one chain.
        """
        return self._draw_groups[0]

    @cached_property
    def particles(self) -> Mapping[str, NDArray[Any]]:
        """The draws before resampling, with the weights in `weights`."""
        return Draws(self._native, self._native.get_layouts()[0], None)

    @property
    def weights(self) -> Floats | None:
        """The weights of `particles`, by chain and draw, which sum to 1. Markov chains have none."""
        weights = self._native.get_weights()
        return None if weights is None else weights.reshape(self._native.get_shape())

    @property
    def log_likelihood(self) -> Mapping[str, NDArray[Any]]:
        """The log-likelihood of each observation under each of `draws`, if the run had `log_likelihood=True`."""
        return self._draw_groups[1]

    @property
    def replicates(self) -> Mapping[str, NDArray[Any]]:
        """A replicate of each observation under each of `draws`, if the run had `predictive=True`."""
        return self._draw_groups[2]

    @cached_property
    def _draw_groups(self) -> list[Draws]:
        indices = self._native.resample_indices()
        return [Draws(self._native, layouts, indices) for layouts in self._native.get_layouts()]

    def summary(self, *, labels: bool = False) -> pd.DataFrame:
        """The posterior and the diagnostics, with a row for each monitored scalar.

        With `labels`, a row is named by the label of its group, as in `u[north]`.
        If some tails are too heavy for a mean, a column `mean_reliable` marks their rows.
        """
        # Built from one array: from a list of dicts, pandas would take as long as a small model's run.
        rows = self.results["parameters"]
        columns = [key for row in rows[:1] for key in row if key not in ("name", "mean_reliable")]
        values = np.array([[row[key] for key in columns] for row in rows]).reshape(len(rows), len(columns))
        names = self._native.format_labeled_names() if labels else [row["name"] for row in rows]
        table = pd.DataFrame(values, names, columns)
        reliable_means = [row["mean_reliable"] for row in rows]
        return table if all(reliable_means) else table.assign(mean_reliable=reliable_means)

    def estimates(self, probability: float = 0.95) -> pd.DataFrame:
        """The mean, median and mode with their expected losses, and the shortest interval of this probability."""
        return to_data_frame(self._native.compute_estimates(probability))

    def report(self, path: File | None = None, *, labels: bool = False) -> str:
        """Returns the HTML report, and writes it to `path` if that is given.

        The report omits the data's group labels, unless `labels` is true or the run had `report_labels=True`.
        """
        return write_page_if_requested(self._native.render_report(labels), path)

    def predict(
        self,
        data: Data = None,
        *,
        monitor: _options.Names = (),
        seed: int | None = None,
        out: File | None = None,
        order: Order | None = None,
    ) -> Fit:
        """Evaluates the model at new data for each stored draw, with no refit.

        `data` overwrite those of the fit, and keep its coding of labels. `monitor` defaults to the observed variables.
        Responses, and the effects of new groups and new rows, are drawn from their distributions.
        """
        options = _options.to_builtin_options({"monitor": monitor, "seed": seed, "out": out})
        return emit_warnings(Fit(self._native.predict(to_native(data, order), options)))

    def to_arviz(self, *, labels: bool = True) -> Any:
        """The draws for ArviZ. `arviz.loo` needs a run with `log_likelihood=True`.

        `log_prior` holds the monitored parameters, and `sample_stats` has `lp` if all parameters were monitored.
        With `labels`, the coordinates of a dimension that a text column indexes are its labels.
        """
        # ArviZ is optional, and slow to import.
        from essaim._arviz import convert_to_arviz

        groups = dict(zip(("posterior", "log_likelihood", "posterior_predictive"), self._draw_groups, strict=True))
        if (log_priors := self._native.compute_log_priors()) is not None:
            groups["log_prior"] = Draws(log_priors, log_priors.get_layouts()[0], self._native.resample_indices())
        return convert_to_arviz(groups, self._native.find_labels() if labels else {}, self.results)

    def save(self, folder: File) -> None:
        """Writes a results directory, which `essaim.load` and the command line read."""
        self._native.save(to_path(folder))

    def extend(
        self,
        *,
        density: DensityLike | None = None,
        executor: Workers | None = None,
        **options: Unpack[_options.ExtendOptions],
    ) -> Fit:
        """Returns a longer fit, which continues this one to a higher `ess` or for more `draws`.

        The fit of a density needs that `density` again once it has been saved or pickled. `executor` evaluates it.
        """
        settings, density = _options.validate_options(options, _options.ExtendOptions), density or self._density
        if density is None and executor is not None:
            raise UsageError("only the fit of a density can be extended on an executor")
        target = None if density is None else density._to_native(executor)
        settings = settings if density is None else {"threads": 1, **settings}
        return run_with_progress(
            partial(self._native.extend, _options.to_builtin_options(settings), target), settings, density
        )

    def update(self, data: Data, *, order: Order | None = None, **options: Unpack[_options.UpdateOptions]) -> Fit:
        """Returns the fit to `data`, which hold this fit's rows followed by new ones. Other variables are kept.

        It reweights the draws, or fits the model again if they would be worth fewer than `ess`. `results["update"]`
        says which, and holds the log evidence of the new data given the old.
        """
        settings = _options.validate_options(options, _options.UpdateOptions)
        update = partial(self._native.update, to_native(data, order), _options.to_builtin_options(settings))
        return run_with_progress(update, settings)

    def sensitivity(self) -> Sensitivity:
        """Measures how each monitored scalar responds as the priors, or the likelihood, are raised to a power."""
        with Progress(None) as progress:
            outcome = Sensitivity(*self._native.measure_sensitivity(progress))
        warn(outcome["warnings"], outcome["reasons"])
        return outcome

    def cross_validate(self, **options: Unpack[_options.CrossValidationOptions]) -> CrossValidation:
        """Refits for each of `folds` of the groups that `by` names, or else wherever PSIS-LOO fails."""
        settings = _options.validate_options(options, _options.CrossValidationOptions)
        with Progress(settings.get("progress")) as progress:
            outcome = CrossValidation(*self._native.cross_validate(_options.to_builtin_options(settings), progress))
        warn((), outcome["reasons"])
        return outcome

    def __reduce__(self) -> tuple[type[Fit], tuple[native.Fit]]:
        # The density is omitted, since few functions can be pickled.
        return Fit, (self._native,)

    def __repr__(self) -> str:
        return "\n".join([self._native.format_text().rstrip(), *self.reasons, *self.results["notes"]])

    def _repr_html_(self) -> str:
        return embed_in_iframe(self.report())


def load(*paths: File) -> Fit:
    """Reads a results directory, or another engine's draws: CODA or Stan CSV files, or their directory."""
    return emit_warnings(Fit(native.Fit.open([to_path(path) for path in paths])))


def resume(folder: File, **options: Unpack[_options.ResumeOptions]) -> Fit:
    """Resumes the killed, interrupted or complete run in a results directory, and updates the directory."""
    settings = _options.validate_options(options, _options.ResumeOptions)
    return run_with_progress(
        partial(native.Fit.resume, to_path(folder), _options.to_builtin_options(settings)), settings
    )


def merge(fits: Iterable[Fit]) -> Fit:
    """Merges runs of one posterior that have different seeds, and diagnoses them together."""
    return emit_warnings(Fit(native.Fit.merge([fit._native for fit in fits])))


def run_with_progress(
    run: Callable[[Observer], native.Fit], options: Mapping[str, Any], density: DensityLike | None = None
) -> Fit:
    """Runs in this process, with a progress bar."""
    with Progress(options.get("progress")) as progress:
        try:
            fit = Fit(run(progress), density)
        except BaseException as error:
            if isinstance(partial_fit := getattr(error, "fit", None), Fit):
                partial_fit._density = density
            raise
        progress.warn(fit.warnings, fit.reasons)
    return fit


def run_in_parts(runner: Runner, parts: int, workers: Workers | None, options: Mapping[str, Any]) -> native.Fit:
    """Runs `parts` independent runs concurrently, and merges them."""
    part_options = _options.to_native(get_task_options(options, workers)).split(
        _options.validate_integer("parts", parts)
    )
    with submit_runs([(runner, part) for part in part_options], workers, options) as futures:
        fits = {index: future.result() for index, future in futures}
    fit = native.Fit.merge([fits[index] for index in range(len(part_options))])
    if "out" in options:
        try:
            fit.save(to_path(options["out"]))
        except EssaimError as error:
            attach_partial_fit(error, fit)
            raise
    return fit


def attach_partial_fit(error: BaseException, fit: native.Fit) -> None:
    """Stores `fit` on `error`, so that its draws are not lost. The extension module calls this by name."""
    error.__dict__["fit"] = Fit(fit)
    error.add_note("The draws so far are in this exception's `fit`, which at a prompt is sys.last_value.fit.")


def emit_warnings(fit: Fit) -> Fit:
    warn(fit.warnings, fit.reasons)
    return fit
