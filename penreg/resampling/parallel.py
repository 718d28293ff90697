"""Running resamples through joblib, with one progress bar for long work."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from penreg.errors import PenregError, whole
from penreg.threads import MOST_THREADS, blas

T = TypeVar("T")
QUIET_SECONDS = 2.0
_nested = ContextVar("nested", default=False)  # resamples within resamples run in turn, and show no bar


def _configuration() -> tuple[bool, int | None]:
    """Whether the caller chose a backend with joblib.parallel_config, and the `n_jobs` that they set there."""
    joblib = sys.modules.get("joblib")
    if joblib is None:
        return False, None
    unless_chosen = joblib.parallel.get_active_backend(prefer="threads")[0]
    return not getattr(unless_chosen, "uses_threads", False), joblib.parallel.get_active_backend()[1]


def _as_nested(work: Callable[[Any], T], task: Any) -> T:
    token = _nested.set(True)
    try:
        return work(task)
    finally:
        _nested.reset(token)


def run_all(
    work: Callable[[Any], T], tasks: Iterable[Any], count: int, label: str, n_jobs: int | None, heavy: bool,
    prefer: str = "threads",
) -> list[T]:  # fmt: skip
    """`work` on each task, in order. With no `n_jobs`, `heavy` work uses the cores and light work does not."""
    if n_jobs is not None and whole("n_jobs", n_jobs, -1024) == 0:
        raise PenregError("n_jobs must not be 0. Use 1 for one core, or -1 for all.")
    if _nested.get():
        return [work(task) for task in tasks]
    work, (own_backend, configured_jobs) = partial(_as_nested, work), _configuration()
    n_jobs = n_jobs or configured_jobs
    spread = count > 1 and n_jobs != 1 and (n_jobs or heavy or own_backend)
    with contextlib.ExitStack() as stack:
        if spread or (heavy and count > 1):  # in turn too, so that rounding does not depend on `n_jobs`
            stack.enter_context(blas().limit(limits=1))
        results = _through_joblib(work, tasks, n_jobs, own_backend, prefer) if spread else map(work, tasks)
        return list(_with_progress(results, count, label))


def _through_joblib(
    work: Callable[[Any], T], tasks: Iterable[Any], n_jobs: int | None, own_backend: bool, prefer: str
) -> Iterable[T]:
    import joblib

    if n_jobs is None and not own_backend:
        n_jobs = min(joblib.cpu_count(), MOST_THREADS)
    backend = joblib.parallel.get_active_backend(prefer=prefer)[0]
    if isinstance(backend, joblib.parallel.MultiprocessingBackend):  # whose plain pickle refuses a lambda
        work = joblib.wrap_non_picklable_objects(work, keep_wrapper=False)
    streaming = "generator" if backend.supports_return_generator else "list"
    return joblib.Parallel(n_jobs, prefer=prefer, return_as=streaming)(map(joblib.delayed(work), tasks))


def _is_watched() -> bool:
    """Whether output goes to a terminal or a notebook, rather than to a log."""
    return sys.stderr is not None and (sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel"))


def _with_progress(results: Iterable[T], count: int, label: str) -> Iterator[T]:
    started, remaining = time.monotonic(), iter(results)
    for done, result in enumerate(remaining, 1):
        yield result
        if time.monotonic() - started > QUIET_SECONDS and done < count and _is_watched():
            from tqdm import tqdm

            yield from tqdm(remaining, label, count, leave=False, initial=done)
