"""Running resamples through joblib, with one progress bar for long work."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from penreg.errors import PenregError, whole
from penreg.solvers.threads import blas

T = TypeVar("T")
QUIET_SECONDS = 2.0
_outermost = threading.Lock()  # resamples within resamples run in turn, and show no bar


def _configured() -> bool:
    """Whether the caller chose a backend with joblib.parallel_config."""
    joblib = sys.modules.get("joblib")
    if joblib is None:
        return False
    return type(joblib.parallel.get_active_backend(prefer="threads")[0]).__name__ != "ThreadingBackend"


def run_all(
    work: Callable[[Any], T], tasks: Iterable[Any], count: int, label: str, n_jobs: int | None, heavy: bool,
    prefer: str = "threads",
) -> list[T]:  # fmt: skip
    """`work` on each task, in order. With no `n_jobs`, `heavy` work uses the cores and light work does not."""
    if n_jobs is not None and whole("n_jobs", n_jobs, -1024) == 0:
        raise PenregError("n_jobs must not be 0. Use 1 for one core, or -1 for all.")
    with contextlib.ExitStack() as stack:
        if not _outermost.acquire(blocking=False):
            return [work(task) for task in tasks]
        stack.callback(_outermost.release)
        results: Iterable[T] = map(work, tasks)
        configured = _configured()
        spread = count > 1 and n_jobs != 1 and (n_jobs or heavy or configured)
        if spread or (heavy and count > 1):  # in turn too, so that rounding does not depend on `n_jobs`
            stack.enter_context(blas().limit(limits=1))
        if spread:
            import joblib

            jobs = n_jobs or (None if configured else min(joblib.cpu_count(), 8))
            backend = joblib.parallel.get_active_backend(prefer=prefer)[0]
            streaming = "generator" if backend.supports_return_generator else "list"
            results = joblib.Parallel(jobs, prefer=prefer, return_as=streaming)(map(joblib.delayed(work), tasks))
        return list(_with_progress(results, count, label))


def _with_progress(results: Iterable[T], count: int, label: str) -> Iterator[T]:
    started, remaining = time.monotonic(), iter(results)
    for done, result in enumerate(remaining, 1):
        yield result
        if time.monotonic() - started > QUIET_SECONDS and done < count:
            from tqdm import tqdm

            yield from tqdm(remaining, label, count, leave=False, initial=done)
