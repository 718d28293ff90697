"""Answers that need the training rows. Each is worked out on first use, and a model file keeps it.

`stored` declares one, above the function that works it out. That is all that saving and loading need to know of it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, cast, get_type_hints

from penreg.errors import PenregError
from penreg.path.models import Path

if TYPE_CHECKING:
    from penreg.model.model import Model

F = TypeVar("F", bound=Callable[..., Any])
Store = dict[tuple[str, str], Any]  # by an answer's name and its key


class NeedsRows(PenregError):
    """Asked of a model that lacks its training rows."""


class Refusal(NamedTuple):
    """Stands for an answer that cannot be had, so that a loaded model gives the same reason."""

    reason: str


@dataclass(frozen=True)
class Answer:
    """What an answer is `of` says how it is asked for, and how long it holds.

    One of the "rows" or of the whole "path" takes the model alone. One of a "rule" also takes that rule's name, and
    one of a "model" takes a path of one model.
    """

    ask: Callable[..., Any]
    of: Literal["rows", "path", "rule", "model"]
    why: str  # a loaded model needs it
    when: Callable[[Model], bool]  # it is worked out before saving. Otherwise a file has it only if it was asked for.
    whole_grid: bool  # a file has it for every model of the path, and not only for those of the rules

    @functools.cached_property
    def result(self) -> Any:
        """The annotation of what it returns, which is how a file's is checked."""
        return get_type_hints(self.ask, include_extras=True)["return"]


ANSWERS: dict[str, Answer] = {}


def key_of(path: Path, at: int = 0) -> str:
    """Tells one model of a fit from its others."""
    size = path.slopes[at].any(axis=0).sum() if path.components is None else path.components[at]
    return f"{float(path.lambdas[at])!r} {size}"


def stored(
    of: Literal["rows", "path", "rule", "model"],
    why: str,
    when: Callable[[Model], bool] = lambda _: True,
    whole_grid: bool = True,
) -> Callable[[F], F]:
    """The function's name and its annotated result are part of the file's format. A result of None is not saved."""

    def declare(work_out: F) -> F:
        @functools.wraps(work_out)
        def ask(model: Model, *arguments: Any) -> Any:
            key = work_out.__name__, key_of(arguments[0]) if of == "model" else arguments[0] if of == "rule" else ""
            if key not in model.stored:
                try:
                    model.stored[key] = work_out(model, *arguments)
                except PenregError as error:
                    if of not in ("path", "rule") or isinstance(error, NeedsRows):
                        raise
                    model.stored[key] = Refusal(str(error))
            if isinstance(found := model.stored[key], Refusal):
                raise PenregError(found.reason)
            return found

        assert work_out.__name__ not in ANSWERS
        ANSWERS[work_out.__name__] = Answer(ask, of, why, when, whole_grid)
        return cast(F, ask)

    return declare


def for_one_model(store: Store) -> Store:
    """The answers that still hold once one model is taken from a path."""
    return {key: value for key, value in store.items() if ANSWERS[key[0]].of in ("rows", "model")}
