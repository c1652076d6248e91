"""Submission of tasks to an executor or a Dask client, which does all the scheduling.

Dask's own adapter to `Executor` is not used: it can mistake a result for an exception if the worker dies.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Protocol, TypeAlias, TypeVar, runtime_checkable

from _essaim import native
from essaim._options import validate_integer
from essaim._progress import Observer, Progress

T = TypeVar("T")

Runner: TypeAlias = Callable[[native.Options, Observer], native.Fit]
"""A posterior that is ready to run. It can be pickled, and needs none of the caller's files."""

_POLL_TIMEOUT_SECONDS = 0.2


@runtime_checkable
class DaskClient(Protocol):
    def submit(self, *arguments: Any, **options: Any) -> Any: ...
    def map(self, *arguments: Any, **options: Any) -> Any: ...
    def gather(self, *arguments: Any, **options: Any) -> Any: ...


Workers: TypeAlias = Executor | DaskClient


def create_mapper(workers: Workers, function: Callable[[T], T]) -> Callable[[Sequence[T]], list[T]]:
    """Returns a function that maps `function` over a list of items on `workers`."""
    if isinstance(workers, Executor):
        return lambda items: list(workers.map(function, items))
    # The function is sent once, as a task's result. Scattered data could not be recomputed if their worker died.
    remote_function = _get_submit_function(workers)(partial(_return_value, function))
    return lambda items: workers.gather(workers.map(operator.call, [remote_function] * len(items), items, pure=False))


def get_task_options(options: Mapping[str, Any], workers: Workers | None) -> dict[str, Any]:
    """Concurrent runs use one thread each, unless `threads` is given along with `workers`."""
    return {**options, "threads": 1 if workers is None else options.get("threads", 1)}


@contextmanager
def submit_runs(
    runs: Sequence[tuple[Runner, native.Options]], workers: Workers | None, options: Mapping[str, Any]
) -> Iterator[Iterator[tuple[int, Future[native.Fit]]]]:
    """Yields the index and future of each run as it completes. Without `workers`, it uses a local thread pool.

    Leaving the block cancels pending runs, and interrupts those that are running in this process.
    """
    cancellation = _CancellationToken()
    pending: dict[int, Future[native.Fit]] = {}
    completed: SimpleQueue[int] = SimpleQueue()

    def iterate_completed(progress: Progress) -> Iterator[tuple[int, Future[native.Fit]]]:
        while pending:
            with suppress(Empty):
                index = completed.get(timeout=_POLL_TIMEOUT_SECONDS)
                yield index, pending.pop(index)
            completed_count = len(runs) - len(pending)
            progress(f"{completed_count} of {len(runs)} runs", completed_count / len(runs), None, [])

    def mark_completed(index: int, _: object) -> None:
        completed.put(index)

    with ExitStack() as stack:
        if workers is None:
            thread_count = validate_integer("threads", options.get("threads", native.count_available_threads()))
            workers = stack.enter_context(ThreadPoolExecutor(thread_count, "essaim"))
        submit = _get_submit_function(workers)
        try:
            for index, (runner, settings) in enumerate(runs):
                pending[index] = submit(partial(runner, settings, cancellation))
                pending[index].add_done_callback(partial(mark_completed, index))
            yield iterate_completed(stack.enter_context(Progress(options.get("progress"))))
        finally:
            cancellation.is_set = True
            for future in pending.values():
                future.cancel()


class _CancellationToken:
    """An observer that aborts the submitted runs once it is set."""

    is_set = False

    def __call__(self, *progress: object) -> None:
        if self.is_set:
            raise CancelledError


def _get_submit_function(workers: Workers) -> Callable[[Callable[[], T]], Future[T]]:
    if isinstance(workers, Executor):
        return workers.submit
    if isinstance(workers, DaskClient):
        return partial(workers.submit, pure=False)
    raise TypeError(f"executor must be a concurrent.futures.Executor or a Dask client, not {type(workers).__name__}")


def _return_value(value: T) -> T:
    return value
