"""A posterior given as a Python function."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike

from _essaim import native
from essaim import _options
from essaim._data import Floats
from essaim._errors import UsageError
from essaim._executors import Workers, create_mapper
from essaim._fit import Fit, emit_warnings, run_in_parts, run_with_progress
from essaim._options import SampleOptions
from essaim._prior import Prior, draw_points, find_supports, to_joint_prior
from essaim._progress import Observer

Function: TypeAlias = Callable[[Floats], ArrayLike]
Start: TypeAlias = Callable[[np.random.Generator, int], ArrayLike]
Bounds: TypeAlias = Sequence[tuple[float | None, float | None]]

_DEFAULT_TASK_BATCH_SIZE = 32


@dataclass(frozen=True, eq=False)
class Density:
    """A log density over a batch of points. `dimension`, `bounds`, `names`, `prior` or `start` gives its size.

    Args:
        log_density: Takes an array with a row for each point, and returns a value for each, or -inf where the point is
            impossible. It includes the prior, unless `prior` is given. The evidence is the integral of both.
        dimension: The number of coordinates.
        bounds: The lower and upper bound of each coordinate, with None for no bound. Points lie strictly within them.
        prior: A SciPy frozen distribution of all coordinates, or a list with one for each. PMC can anneal from it.
        periodic: The indices of the coordinates whose two bounds are one point, as those of an angle are.
        start: `start(rng, n)` returns n dispersed points, such as draws from the prior. It only guides the search.
        gradient: Takes the same array, and returns the gradient at each point, that of the log prior included.
        names: The name of each coordinate, such as "mu" or "b[2]". Without them, the draws are one vector, "x".
        cost: The approximate seconds per point. For a slow function, it saves evaluations.
        batch_size: The maximum number of points per call. The default is 32 on an executor, and otherwise no limit.
    """

    log_density: Function
    dimension: int | None = None
    _: KW_ONLY
    bounds: Bounds | None = None
    prior: Prior | None = None
    periodic: Sequence[int] = ()
    start: Start | None = None
    gradient: Function | None = None
    names: Sequence[str] | None = None
    cost: float | None = None
    batch_size: int | None = None

    def run(self, *, executor: Workers | None = None, parts: int = 1, **options: Unpack[SampleOptions]) -> Fit:
        """Samples the density. `executor` runs the batches or, if `parts` exceeds 1, the independent runs."""
        # The function may not be thread-safe, so `threads` defaults to 1.
        settings = {"threads": 1, **_options.validate_options(options, SampleOptions)}
        if parts == 1:
            return run_with_progress(
                partial(self._to_native(executor).run, _options.to_native(settings)), settings, self
            )
        return emit_warnings(Fit(run_in_parts(self._run_part, parts, executor, settings), self))

    def _run_part(self, options: native.Options, observer: Observer) -> native.Fit:
        return self._to_native(None).run(options, observer)

    def _to_native(self, workers: Workers | None) -> native.Density:
        """Builds the native density, whose callbacks take and return flat arrays."""
        dimension = self._infer_dimension()
        size = self.batch_size if workers is None or self.batch_size is not None else _DEFAULT_TASK_BATCH_SIZE
        size = None if size is None else _options.validate_integer("batch_size", size)

        def flatten_function(name: str, function: Function, point_shape: tuple[int, ...]) -> Callable[[Floats], Floats]:
            evaluate = _split_into_batches(partial(_call_and_validate, name, function, point_shape), size, workers)
            return lambda points: evaluate(points.reshape(-1, dimension))

        bounds = find_supports(self.prior) if self.bounds is None else self.bounds
        density = native.Density(
            dimension,
            flatten_function("log_density", self.log_density, ()),
            None if self.gradient is None else flatten_function("gradient", self.gradient, (dimension,)),
            None if self.start is None else partial(_draw_initial_points, "start", self.start, dimension),
            None if bounds is None else _to_bound_pairs(bounds),
            None if self.names is None else _options.to_name_list(self.names),
            None if self.cost is None else _to_nanoseconds(self.cost),
        ).with_periodic([_options.validate_integer("periodic", index, 0) for index in self.periodic])
        if self.prior is None:
            return density
        prior = to_joint_prior(self.prior)
        return density.with_prior(
            lambda points: _call_and_validate("prior.logpdf", prior.logpdf, (), points.reshape(-1, dimension)),
            partial(_draw_initial_points, "prior.rvs", partial(draw_points, prior), dimension),
        )

    def _infer_dimension(self) -> int:
        if self.dimension is not None:
            return _options.validate_integer("dimension", self.dimension)
        if self.bounds is not None:
            return len(self.bounds)
        if self.names is not None:
            return len(_options.to_name_list(self.names))
        start = self.start if self.prior is None else partial(draw_points, to_joint_prior(self.prior))
        if start is not None:
            return np.size(start(np.random.default_rng(0), 2)) // 2
        raise UsageError("give the density's dimension, or its bounds, its names or a start")


def sample(
    log_density: Function,
    dimension: int | None = None,
    *,
    bounds: Bounds | None = None,
    prior: Prior | None = None,
    periodic: Sequence[int] = (),
    start: Start | None = None,
    gradient: Function | None = None,
    names: Sequence[str] | None = None,
    cost: float | None = None,
    batch_size: int | None = None,
    executor: Workers | None = None,
    parts: int = 1,
    **options: Unpack[SampleOptions],
) -> Fit:
    """Samples a log density over a batch of points. See `Density` for its arguments, and `run` for the options."""
    density = Density(
        log_density,
        dimension,
        bounds=bounds,
        prior=prior,
        periodic=periodic,
        start=start,
        gradient=gradient,
        names=names,
        cost=cost,
        batch_size=batch_size,
    )
    return density.run(executor=executor, parts=parts, **options)


def _split_into_batches(
    function: Callable[[Floats], Floats], size: int | None, workers: Workers | None
) -> Callable[[Floats], Floats]:
    """The batches depend on `size` alone, so that the number of workers cannot change a rounding error."""
    if size is None:
        return function
    apply = partial(map, function) if workers is None else create_mapper(workers, function)
    return lambda points: np.concatenate(list(apply(np.array_split(points, math.ceil(len(points) / size)))))


def _call_and_validate(name: str, function: Function, point_shape: tuple[int, ...], points: Floats) -> Floats:
    # Dask may pass a read-only array.
    return _validate_and_flatten(name, function(np.require(points, requirements=["W"])), (len(points), *point_shape))


def _draw_initial_points(name: str, start: Start, dimension: int, seed: int, size: int) -> Floats:
    return _validate_and_flatten(
        name, start(np.random.default_rng(seed), size // dimension), (size // dimension, dimension)
    )


def _validate_and_flatten(name: str, returned: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """Axes of length 1 may be added or left out, as SciPy does."""
    values = np.ma.filled(returned, np.nan) if isinstance(returned, np.ma.MaskedArray) else np.asarray(returned)
    if values.dtype.kind not in "iuf":
        raise UsageError(f"{name} must return real numbers, not {returned!r:.60}")
    if values.shape != shape and values.squeeze().shape != tuple(length for length in shape if length != 1):
        raise UsageError(f"for {shape[0]} points, {name} must return an array of shape {shape}, not {values.shape}")
    return values.astype(np.float64, copy=False).ravel()


def _to_bound_pairs(bounds: Bounds) -> list[tuple[float, float]]:
    try:
        return [
            (-math.inf if low is None else float(low), math.inf if high is None else float(high))
            for low, high in bounds
        ]
    except (TypeError, ValueError):
        raise UsageError(f"bounds must hold a pair (lower, upper) for each coordinate, unlike {bounds!r:.60}") from None


def _to_nanoseconds(cost: float) -> float:
    if not 1e-9 <= cost <= 1e6:
        raise UsageError(f"cost is the seconds that one point takes, from 1e-9 to 1e6, not {cost}")
    return 1e9 * cost
