"""From the right side of a formula to R's terms, in R's order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from penreg.design.alternatives import FIXED_EFFECTS
from penreg.design.syntax import DOT, Node, column_node, deparse, walk
from penreg.errors import PenregError

MOST_PRODUCT_TERMS = 200_000
_PRODUCTS = ("*", ":", "/", "^", "%in%")

Term = tuple[int, ...]  # positions among the variables, rising


@dataclass(frozen=True)
class Terms:
    variables: list[Node]
    terms: list[Term]
    intercept: bool
    offsets: list[Node]
    strata: list[Node]
    clusters: list[Node]

    def with_main_effects(self, nodes: Sequence[Node]) -> Terms:
        added = [(len(self.variables) + at,) for at in range(len(nodes))]
        return replace(self, variables=[*self.variables, *nodes], terms=sorted(self.terms + added, key=len))

    def text(self) -> str:
        """The same right side, written out term by term."""
        labels = [":".join(deparse(self.variables[v]) for v in term) for term in self.terms]
        labels += [deparse(node) for node in self.offsets + self.strata + self.clusters]
        return (" + ".join(labels) or "1") + ("" if self.intercept else " - 1")


def expand(left: Node | None, right: Node, columns: Sequence[str], own_cluster: bool = False) -> Terms:
    """With `own_cluster`, cluster() is a function of the caller's like any other."""
    specials = ("offset", "strata") if own_cluster else ("offset", "strata", "cluster")
    in_response = {node.value for node in walk(left) if node.kind == "name"} if left else set()
    calls = (node for node in walk(right) if (node.kind, node.value) == ("call", "cluster") and not own_cluster)
    no_predictors = in_response | {part.value for node in calls for part in node.parts if part.kind == "name"}
    expansion = _Expansion([name for name in columns if name not in no_predictors])
    response = expansion.place(left) if left else None
    found = [term for term in expansion.terms(right, True) if term != (response,)]
    nodes = list(expansion.places)
    special = {at for at, node in enumerate(nodes) if node.kind == "call" and node.value in specials}
    strata = {at for at in special if nodes[at].value == "strata"}
    for term in found if special else ():
        if len(term) > 1 and (special - strata).intersection(term):
            label = ":".join(deparse(nodes[v]) for v in term)
            raise PenregError(f"{label} puts an offset or cluster in an interaction. Add it as a term of its own.")
    apart = [nodes[v] for v in dict.fromkeys(v for term in found for v in term) if v in special]
    terms = sorted((term for term in found if not special.issuperset(term)), key=len)
    used = {v: at for at, v in enumerate(sorted({v for term in terms for v in term}))}
    return Terms(
        [nodes[v] for v in used],
        [tuple(used[v] for v in term) for term in terms],
        expansion.intercept,
        [node for node in apart if node.value == "offset"],
        [node for node in apart if node.value == "strata"],
        [node for node in apart if node.value == "cluster"],
    )


class _Expansion:
    def __init__(self, dot: list[str]) -> None:
        self.dot, self.intercept = dot, True
        self.places: dict[Node, int] = {}

    def place(self, node: Node) -> int:
        return self.places.setdefault(node, len(self.places))

    def terms(self, node: Node, adding: bool) -> list[Term]:
        kind, value, parts, signs = node
        if node == DOT:
            return [(self.place(column_node(name)),) for name in self.dot]
        if kind in ("name", "call") or (kind, value) == ("unary", "!"):
            return [(self.place(node),)]
        if kind == "number" and value in (0, 1):
            self.intercept = adding == (value == 1)
            return []
        if kind == "group" or (kind, value) == ("unary", "+"):
            return self.terms(parts[0], adding)
        if (kind, value) == ("unary", "-"):
            self.terms(parts[0], not adding)
            return []
        if kind == "sum":
            found: dict[Term, None] = {}
            for sign, part in zip(signs, parts):
                for term in self.terms(part, adding == (sign == "+")):
                    if sign == "+":
                        found[term] = None
                    else:
                        found.pop(term, None)
            return list(found)
        if kind == "binary" and value in _PRODUCTS:
            return self._product(node, adding)
        if kind == "binary" and value not in ("~", "|", "||"):
            return [(self.place(node),)]
        hint = "Write a column's name bare or between backticks, and arithmetic inside I()."
        if value in ("|", "||"):
            hint = f"{FIXED_EFFECTS} For a logical or, write I(a | b)."
        raise PenregError(f"{deparse(node)} cannot be a term of a formula. {hint}")

    def _product(self, node: Node, adding: bool) -> list[Term]:
        if node.value == "*":
            self._check_factorial(node)
        symbol, left = node.value, self.terms(node.parts[0], adding)
        if symbol == "^":
            exponent = node.parts[1]
            if exponent.kind != "number" or exponent.value < 1 or not exponent.value.is_integer():
                raise PenregError(f"The power in {deparse(node)} must be a whole number. For arithmetic, use I().")
            power = min(int(exponent.value), len(left))
            self._check_count(node, sum(math.comb(len(left), k) for k in range(1, min(power, 20) + 1)), left)
            result = left
            for _ in range(power - 1):
                result = _crossed(left, result)
            return result
        right = self.terms(node.parts[1], adding)
        if symbol == "%in%":
            return _crossed(left, [_merged(*right)])
        if not (left and right):
            return [] if symbol == ":" else left
        if symbol == "/":
            return _distinct(left + _crossed([_merged(*left)], right))
        self._check_count(node, len(left) * len(right), left + right)
        return _distinct(left + right + _crossed(left, right)) if symbol == "*" else _crossed(left, right)

    def _check_factorial(self, node: Node) -> None:
        """a * b * c ... doubles with each variable, so it is counted before any of it is expanded."""
        crossed, rest = set(), node
        while (rest.kind, rest.value) == ("binary", "*"):
            rest, last = rest.parts
            crossed.add(last)
        variables: list[Term] = [(at,) for at, each in enumerate(crossed | {rest}) if each.kind in ("name", "call")]
        self._check_count(node, 2 ** len(variables) - 1, variables)

    def _check_count(self, node: Node, count: int, terms: list[Term]) -> None:
        count = min(count, 2 ** min(len({v for term in terms for v in term}), 200))
        if count > MOST_PRODUCT_TERMS:
            raise PenregError(
                f"{deparse(node)[:200]} expands to {count:,} terms, and the limit is {MOST_PRODUCT_TERMS:,}. "
                "Cross fewer variables, or lower the power."
            )


def _merged(*terms: Term) -> Term:
    return tuple(sorted({variable for term in terms for variable in term}))


def _distinct(terms: list[Term]) -> list[Term]:
    return list(dict.fromkeys(terms))


def _crossed(left: list[Term], right: list[Term]) -> list[Term]:
    return _distinct([_merged(one, other) for one in left for other in right])
