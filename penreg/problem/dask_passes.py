"""One pass over Dask partitions: work on each, then a merge of the small results."""

import operator
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple


def _unless_empty(work: Callable[..., Any], problem: Any, *arguments: Any) -> Any:
    return None if problem is None else work(problem, *arguments)


def _merge(combine: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if left is None:
        return right
    if right is None:
        return left
    return combine(left, right)


def lazily(work: Callable[..., Any], parts: Sequence[Any], *shared: Any, each: Sequence[Any] = ()) -> list[Any]:
    """A delayed call of `work` on every partition that has rows, with its own entry of `each` last."""
    from dask import delayed

    common = [delayed(argument, traverse=False) for argument in shared]
    if each:
        return [delayed(_unless_empty)(work, part, *common, own) for part, own in zip(parts, each)]
    return [delayed(_unless_empty)(work, part, *common) for part in parts]


def merged(results: list[Any], combine: Callable[[Any, Any], Any] = operator.add) -> Any:
    """Delayed results merged pairwise on the workers, always in the same order."""
    from dask import delayed

    while len(results) > 1:
        results = [delayed(_merge)(combine, left, right) for left, right in zip_longest(results[::2], results[1::2])]
    return results[0]


class Request(NamedTuple):
    """`work(problem, *shared)` on some partitions."""

    positions: Sequence[int]
    work: Callable[..., Any]
    shared: tuple[Any, ...]
    combine: Callable[[Any, Any], Any] = operator.add


class Passes:
    """Answers each request with a pass of its own over delayed problems."""

    def __init__(self, parts: Sequence[Any]) -> None:
        self.parts = parts

    def each(self, work: Callable[..., Any]) -> Sequence[Any]:
        """A result for every partition, or None where it has no rows."""
        import dask

        return dask.compute(*lazily(work, self.parts))

    def total(self, request: Request) -> Any:
        parts = [self.parts[at] for at in request.positions]
        return merged(lazily(request.work, parts, *request.shared), request.combine).compute()
