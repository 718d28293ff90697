"""Sharing memory-bound passes among the threads that BLAS is allowed."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from penreg.arrays import pieces

WORTH_A_THREAD = 2**20  # numbers
LONGEST_PIECE = 2**26


@functools.cache
def blas() -> Any:
    """The controller of BLAS's thread pools. Finding the libraries is slow, so it is done once."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def blas_threads() -> int:
    return min((library.num_threads for library in blas().lib_controllers), default=1)


def in_parallel(work: Callable[[slice], None], count: int, cost_each: int) -> None:
    """Call `work` on slices that cover range(count). It should release the GIL."""
    if count * cost_each < 2 * WORTH_A_THREAD:
        return work(slice(0, count)) if count else None
    threads = blas_threads()
    parts = pieces(count, min(-(-count // min(threads, 8)), LONGEST_PIECE // cost_each))
    if threads == 1:
        for part in parts:
            work(part)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, parts))
