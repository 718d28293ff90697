"""The folds of a Dask table, fitted so that one reading of each partition serves them all.

Each fold runs the ordinary fit, which pauses whenever it needs a pass. When all have paused, one pass answers them.
The folds have threads only so that they can pause: they take turns, and never run at once.
"""

from __future__ import annotations

import contextvars
import operator
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np

from penreg.arrays import Array, pieces
from penreg.path.method import Method
from penreg.path.models import Path
from penreg.problem.dask_passes import Passes, Request, lazily, merged
from penreg.problem.partitioned import Partitioned
from penreg.problem.rows import Problem
from penreg.solvers.newton.streamed import HESSIAN_VALUES, MOST_HESSIANS

MOST_TOGETHER = 20  # folds, beyond which reading is a small part of a pass
_BY_POSITION = operator.or_  # as a request's `combine`: results stay apart, under their partitions' positions
_STOP = object()


def fold_paths(
    data: Partitioned, method: Method, lambdas: Array, folds: Sequence[Any], labels: Sequence[Any]
) -> Iterator[Path]:
    def fit(passes: Passes) -> Path:
        return method.path(Partitioned(passes, data.loss, data.intercept, with_moments=False), lambdas)

    # A partition's answer to all the folds is no larger than its answer to one fit may be.
    together = min(HESSIAN_VALUES // (MOST_HESSIANS * (data.p + 1) ** 2), MOST_TOGETHER)
    if together < 2 or not method.promises_tol:  # stochastic solvers visit partitions in an order of their own
        for label in labels:
            yield fit(Passes(lazily(_training_rows, data.parts, label, each=folds)))
        return
    for some in pieces(len(labels), together):
        yield from _in_turns(fit, data.parts, folds, labels[some])


def _training_rows(problem: Problem, label: Any, folds: Array) -> Problem | None:
    rows = np.flatnonzero(folds != label)
    return problem.rows(rows) if len(rows) else None


class _PausingPasses(Passes):
    def __init__(self, parts: Sequence[Any]) -> None:
        super().__init__(parts)
        self.requests: SimpleQueue[Request | None] = SimpleQueue()  # None once the fit has ended
        self.stored: SimpleQueue[Any] = SimpleQueue()

    def each(self, work: Callable[..., Any]) -> Sequence[Any]:
        positions = range(len(self.parts))
        found = self.total(Request(positions, work, (), _BY_POSITION)) or {}
        return [found.get(at) for at in positions]

    def total(self, request: Request) -> Any:
        self.requests.put(request)
        if (answer := self.stored.get()) is _STOP:
            raise CancelledError
        return answer

    def run(self, fit: Callable[[Passes], Path]) -> Path:
        try:
            return fit(self)
        finally:
            self.requests.put(None)


def _in_turns(
    fit: Callable[[Passes], Path], parts: Sequence[Any], folds: Sequence[Any], labels: Sequence[Any]
) -> list[Path]:
    passes = {label: _PausingPasses(lazily(_training_rows, parts, label, each=folds)) for label in labels}
    fits, waiting = [], {}
    with ThreadPoolExecutor(len(labels)) as pool:
        try:
            for label, own in passes.items():
                fits.append(pool.submit(contextvars.copy_context().run, own.run, fit))
                waiting[label] = own.requests.get()
            while requests := {label: request for label, request in waiting.items() if request is not None}:
                answers = _one_pass(parts, folds, requests)
                for label in requests:
                    passes[label].stored.put(answers.get(label))
                    waiting[label] = passes[label].requests.get()
        finally:  # after an error or Ctrl-C, no fold may wait for ever
            for own in passes.values():
                own.stored.put(_STOP)
    return [each.result() for each in fits]


def _one_pass(parts: Sequence[Any], folds: Sequence[Any], requests: dict[Any, Request]) -> dict[Any, Any]:
    wanted = sorted({at for request in requests.values() for at in request.positions})
    results = lazily(_answer, [parts[at] for at in wanted], requests, each=[(at, folds[at]) for at in wanted])
    return merged(results, partial(_merge_answers, {label: each.combine for label, each in requests.items()})).compute()


def _answer(problem: Problem, requests: dict[Any, Request], position_and_folds: tuple[int, Array]) -> dict[Any, Any]:
    """One task does every fold's work, so that a worker holds one training set at a time."""
    (position, folds), answers = position_and_folds, {}
    for label, request in requests.items():
        if position in request.positions and (training := _training_rows(problem, label, folds)) is not None:
            result = request.work(training, *request.shared)
            answers[label] = {position: result} if request.combine is _BY_POSITION else result
    return answers


def _merge_answers(combine: dict[Any, Any], left: dict[Any, Any], right: dict[Any, Any]) -> dict[Any, Any]:
    return left | right | {label: combine[label](left[label], right[label]) for label in left.keys() & right.keys()}
