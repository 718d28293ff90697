"""From the right side of a formula to R's terms, in R's order."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from penreg.design import special_terms
from penreg.design.special_terms import SMOOTHERS, GroupingCall, SmoothCall
from penreg.design.syntax import DOT, Node, column_node, deparse, walk
from penreg.errors import PenregError

MOST_PRODUCT_TERMS = 200_000
_PRODUCTS = ("*", ":", "/", "^", "%in%")

Product = tuple[int, ...]  # positions among the variables, rising


@dataclass(frozen=True)
class Terms:
    variables: list[Node]
    terms: list[Product]
    intercept: bool
    offsets: list[Node]
    strata: list[Node]
    clusters: list[Node]
    smooths: list[SmoothCall]
    random: list[GroupingCall]
    absorbed: list[GroupingCall]

    @property
    def groupings(self) -> list[GroupingCall]:
        return self.random + self.absorbed

    def with_main_effects(self, nodes: Sequence[Node]) -> Terms:
        added = [(len(self.variables) + at,) for at in range(len(nodes))]
        return replace(self, variables=[*self.variables, *nodes], terms=sorted(self.terms + added, key=len))

    def text(self) -> str:
        """The same terms before any bar, written out term by term."""
        labels = [":".join(deparse(self.variables[v]) for v in term) for term in self.terms]
        labels += [deparse(each.node) for each in self.smooths] + [each.label for each in self.random]
        labels += [deparse(node) for node in self.offsets + self.strata + self.clusters]
        return (" + ".join(labels) or "1") + ("" if self.intercept else " - 1")


def expand(
    left: Node | None, right: Node, columns: Sequence[str], own_functions: Collection[str] = (),
    is_number: Callable[[str], bool] = lambda name: False,
) -> Terms:  # fmt: skip
    """A special call such as cluster() that is among the caller's `own_functions` is a variable like any other."""
    specials = {"offset", "strata", *({"cluster", *SMOOTHERS} - set(own_functions))}
    right, after_bar = special_terms.split_at_bar(right)
    absorbed = [] if after_bar is None else special_terms.absorbed_terms(after_bar)
    no_predictors = _names([left, after_bar, *_outside_dot(right, specials, is_number)])
    expansion = _Expansion(
        [name for name in columns if name not in no_predictors], specials & set(SMOOTHERS), is_number
    )
    response = expansion.place(left) if left else None
    found = [term for term in expansion.terms(right, True) if term != (response,)]
    nodes = list(expansion.places)
    kinds = {at: node.value for at, node in enumerate(nodes) if node.kind == "call" and node.value in specials}
    kinds |= {at: "random" for at, node in enumerate(nodes) if special_terms.is_random(node)}
    for term in found if kinds else ():
        if len(term) > 1:
            _check_interaction([nodes[v] for v in term], {kinds.get(v) for v in term})
    apart = [v for v in dict.fromkeys(v for term in found for v in term) if v in kinds]
    terms = sorted((term for term in found if not all(v in kinds for v in term)), key=len)
    places = {nodes[v]: at for at, v in enumerate(sorted({v for term in terms for v in term}))}

    def of_kind(*wanted: str) -> list[Node]:
        return [nodes[v] for v in apart if kinds[v] in wanted]

    def place(node: Node | None) -> Any:
        return None if node is None else places.setdefault(node, len(places))

    smooths, random = [], {}
    curves = []
    for node in of_kind(*SMOOTHERS):
        if special_terms.is_random_curve(node):
            x, factors, options = special_terms.curve_parts(node, is_number)
            names = deparse(x), ":".join(map(deparse, factors))
            curve = SmoothCall(node, (place(x),), names, None, "", tuple(options.items()))
            curves.append(GroupingCall(deparse(node), factors, curve=curve))
            continue
        inputs, by, options = special_terms.smooth_parts(node)
        labels, by_name = tuple(map(deparse, inputs)), "" if by is None else deparse(by)
        smooths.append(SmoothCall(node, tuple(map(place, inputs)), labels, place(by), by_name, tuple(options.items())))
    for node in of_kind("random"):
        (before, factors, is_independent), own = special_terms.random_parts(node), _Expansion([], (), is_number)
        products, own_nodes = sorted(own.terms(before, True), key=len), list(own.places)
        if misplaced := [each for each in own_nodes if each.kind == "call" and each.value in specials]:
            raise PenregError(f"In {deparse(node)}: {deparse(misplaced[0])} cannot have a random slope. Move it out.")
        products = [tuple(place(own_nodes[v]) for v in term) for term in products]
        random[before, frozenset(factors)] = GroupingCall(
            deparse(node), factors, own.intercept, products, is_independent
        )
    if absorbed and (curves or random):
        raise PenregError(
            "Absorbed effects are not offered beside random effects. Make them random too, as in "
            f"(1 | {absorbed[0].label.replace('^', ':')})."
        )
    terms_of_variables = [tuple(places[nodes[v]] for v in term) for term in terms]
    others = of_kind("offset"), of_kind("strata"), of_kind("cluster"), smooths, [*curves, *random.values()], absorbed
    return Terms(list(places), terms_of_variables, expansion.intercept or bool(absorbed), *others)


def _names(nodes: Iterable[Node | None]) -> set[str]:
    return {each.value for node in nodes if node is not None for each in walk(node) if each.kind == "name"}


def _outside_dot(right: Node, specials: Collection[str], is_number: Callable[[str], bool]) -> Iterator[Node]:
    """The expressions whose columns a dot leaves out: clusters, groupings, and the numbers of a smooth."""
    for node in walk(right):
        if special_terms.is_random(node) and not any(node in each.parts for each in walk(right) if each.kind == "call"):
            yield node.parts[0].parts[1]
        elif node.kind == "call" and node.value == "cluster" and "cluster" in specials:
            yield from (each for way in special_terms.cluster_ways(node) for each in way if each.kind == "name")
        elif node.kind == "call" and node.value in SMOOTHERS and node.value in specials:
            inputs, by, _ = special_terms.smooth_parts(node)
            yield from inputs
            if by is not None and by.kind == "name" and is_number(by.value):
                yield by


def _check_interaction(nodes: Sequence[Node], kinds: Collection[str | None]) -> None:
    label = ":".join(map(deparse, nodes))
    if any(each in kinds for each in SMOOTHERS):
        raise PenregError(
            f"{label} puts a smooth in an interaction. For a curve at each level of a factor, write s(x, by = g) + g; "
            "for a surface, te(x, z)."
        )
    if "random" in kinds:
        raise PenregError(f"{label} puts a random effect in an interaction. For random slopes, write (x | g).")
    if "offset" in kinds or "cluster" in kinds:
        raise PenregError(f"{label} puts an offset or cluster in an interaction. Add it as a term of its own.")


class _Expansion:
    def __init__(self, dot: list[str], smoothers: Collection[str], is_number: Callable[[str], bool]) -> None:
        self.dot, self.smoothers, self.is_number, self.intercept = dot, smoothers, is_number, True
        self.places: dict[Node, int] = {}

    def place(self, node: Node) -> int:
        return self.places.setdefault(node, len(self.places))

    def terms(self, node: Node, adding: bool) -> list[Product]:
        kind, value, parts, signs = node
        if node == DOT:
            return [(self.place(column_node(name)),) for name in self.dot]
        if special_terms.is_random(node) or (
            kind == "call" and value in self.smoothers and special_terms.is_random_smooth(node)
        ):
            return [(self.place(each),) for each in special_terms.random_terms(node, self.is_number)]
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
            found: dict[Product, None] = {}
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
            hint = "Write a random effect as (1 | g), and a logical or as I(a | b)."
        raise PenregError(f"{deparse(node)} cannot be a term of a formula. {hint}")

    def _product(self, node: Node, adding: bool) -> list[Product]:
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
        variables: list[Product] = [(at,) for at, each in enumerate(crossed | {rest}) if each.kind in ("name", "call")]
        self._check_count(node, 2 ** len(variables) - 1, variables)

    def _check_count(self, node: Node, count: int, terms: list[Product]) -> None:
        count = min(count, 2 ** min(len({v for term in terms for v in term}), 200))
        if count > MOST_PRODUCT_TERMS:
            raise PenregError(
                f"{deparse(node)[:200]} expands to {count:,} terms, and the limit is {MOST_PRODUCT_TERMS:,}. "
                "Cross fewer variables, or lower the power."
            )


def _merged(*terms: Product) -> Product:
    return tuple(sorted({variable for term in terms for variable in term}))


def _distinct(terms: list[Product]) -> list[Product]:
    return list(dict.fromkeys(terms))


def _crossed(left: list[Product], right: list[Product]) -> list[Product]:
    return _distinct([_merged(one, other) for one in left for other in right])
