"""What a result contributes to a report."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from penreg.display.document import Shown, as_html
from penreg.errors import PenregError


class Section(NamedTuple):
    heading: str
    html: str
    terms: Sequence[str] = ()  # that it is about


class Includable(Shown):
    """A result that `report(include=...)` takes."""

    def _section(self) -> Section:
        heading, blocks = self._document()
        return Section(heading, as_html("", blocks))


def sections_of(include: Any) -> list[Section]:
    results = list(include) if isinstance(include, Iterable) and not isinstance(include, str) else [include]
    for result in results:
        if not isinstance(result, Includable):
            raise PenregError(
                "include takes a list of the results of infer(), pool(), validate(), compare(), stability(), "
                "modelsummary(), emmeans() and the avg_ members, "
                f"not a {type(result).__name__}."
            )
    return [result._section() for result in results]
