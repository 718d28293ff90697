"""Sharing memory-bound passes among the threads that BLAS is allowed."""

import contextlib
import functools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from penreg.arrays import pieces

WORTH_A_THREAD = 2**20  # numbers, below which starting a thread costs more than it saves
LONGEST_PIECE = 2**26  # numbers, so that Ctrl-C waits a fraction of a second
MOST_THREADS = 8  # more only queue for memory


@functools.cache
def blas() -> Any:
    """The controller of BLAS's thread pools. Finding the libraries is slow, so it is done once."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def one_blas_thread() -> contextlib.AbstractContextManager[Any]:
    return contextlib.nullcontext() if blas_threads() == 1 else blas().limit(limits=1)


def blas_threads() -> int:
    return min((library.num_threads for library in blas().lib_controllers), default=1)


def in_parallel(work: Callable[[slice], None], count: int, cost_each: int) -> None:
    """Call `work` on slices that cover range(count). It should release the GIL."""
    if count * cost_each < 2 * WORTH_A_THREAD:
        if count:
            work(slice(0, count))
        return
    threads = blas_threads()
    parts = pieces(count, min(math.ceil(count / min(threads, MOST_THREADS)), LONGEST_PIECE // cost_each))
    if threads == 1:
        for part in parts:
            work(part)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, parts))
