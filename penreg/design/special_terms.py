"""The grammar of smooths, clusters, random effects and absorbed effects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from penreg.design.syntax import DOT, Node, deparse, walk
from penreg.errors import PenregError, suggest

SMOOTHERS = ("s", "te", "ti")
_OPTIONS = ("k", "bs", "by", "fx", "knots")
# mgcv's other options, and the nearest that we have.
_INSTEAD = {
    **dict.fromkeys(["sp", "df"], "REML chooses the smoothness, and k bounds it. fx = TRUE fixes it at k."),
    "id": 'Leave it out, and each curve gets its own smoothness. The curves of s(x, g, bs = "fs") share theirs.',
    "m": "Leave it out. Every penalty is on the second derivative, or on second differences.",
    "d": "Leave it out, and give each variable a margin of its own, as in te(x, z, w).",
    "mc": "Leave it out, and add each main effect, as in ti(x) + ti(z) + ti(x, z).",
    "xt": "Leave it out. A thin plate spline takes up to 2,000 knots, and a random curve is a thin plate spline.",
    "pc": 'Leave it out. For a curve that is zero at some value, call effect("x", ref=).',
    "np": "Leave it out. Margins are parametrised as mgcv's are by default.",
}
_OF_SEVERAL_COLUMNS = {
    "factor",
    "as.factor",
    "ordered",
    "as.ordered",
    "relevel",
    "C",
    "cut",
    "poly",
    "ns",
    "bs",
    "cbind",
}
_ONE, _ZERO = Node("number", 1.0), Node("number", 0.0)


class SmoothCall(NamedTuple):
    node: Node
    inputs: tuple[int, ...]  # positions among the variables
    names: tuple[str, ...]  # of those
    by: int | None
    by_name: str
    options: tuple[tuple[str, Node], ...]


class GroupingCall(NamedTuple):
    label: str
    factors: tuple[Node, ...]  # whose combinations are the levels
    intercept: bool = True
    products: Sequence[tuple[int, ...]] = ()  # the terms before the bar, as positions among the variables
    is_independent: bool = False  # it has the bar ||
    curve: SmoothCall | None = None  # that each level has, in place of such terms


def smooth_parts(node: Node) -> tuple[list[Node], Node | None, dict[str, Node]]:
    """A smooth's variables, its `by`, and its other options."""
    inputs = [part for tag, part in zip(node.tags, node.parts) if not tag]
    options, source = {tag: part for tag, part in zip(node.tags, node.parts) if tag}, deparse(node)
    if unknown := [tag for tag in options if tag not in _OPTIONS]:
        remedy = _INSTEAD.get(unknown[0]) or suggest(unknown[0], _OPTIONS)
        raise PenregError(f"In {source}: it has no argument {unknown[0]!r}. {remedy}")
    if any(part.kind == "number" for part in inputs):
        raise PenregError(f"In {source}: name the size of the basis, as in s(x, k = 5).")
    if len(set(inputs)) != len(inputs) or not 0 < len(inputs) <= (2 if node.value == "s" else 3):
        raise PenregError(f"In {source}: s() takes one variable or two, and te() and ti() up to three, all different.")
    return inputs, options.pop("by", None), options


def is_random(node: Node) -> bool:
    return node.kind == "group" and node.parts[0].kind == "binary" and node.parts[0].value in ("|", "||")


def is_random_smooth(node: Node) -> bool:
    return dict(zip(node.tags, node.parts)).get("bs") == Node("text", "re")


def is_random_curve(node: Node) -> bool:
    return node.value == "s" and dict(zip(node.tags, node.parts)).get("bs") == Node("text", "fs")


def curve_parts(node: Node, is_number: Callable[[str], bool]) -> tuple[Node, tuple[Node, ...], dict[str, Node]]:
    """Of s(x, g, bs = "fs"): its variable, its factors, and its options. As in mgcv, the factor may come first."""
    inputs, by, options = smooth_parts(node)
    if len(inputs) != 2 or by is not None or options.keys() - {"bs", "k"}:
        raise PenregError(
            f'In {deparse(node)}: bs = "fs" takes a number, a factor and k alone, as in s(x, g, bs = "fs", k = 5).'
        )
    x, group = inputs
    if not _is_one_number(x, is_number) and _is_one_number(group, is_number):
        x, group = group, x
    return x, _factors(group, (":",)), options


def _is_one_number(part: Node, is_number: Callable[[str], bool]) -> bool:
    if part.kind == "name":
        return is_number(part.value)
    return part.kind == "call" and part.value not in _OF_SEVERAL_COLUMNS


def _random_node(left: Node, factors: Sequence[Node], bar: str = "|") -> Node:
    right = reduce(lambda first, second: Node("binary", ":", (first, second)), factors)
    return Node("group", None, (Node("binary", bar, (left, right)),))


def random_terms(node: Node, is_number: Callable[[str], bool]) -> list[Node]:
    """A random term as lme4 spells it out: one for each nested factor, and after || one for each column of numbers."""
    if node.kind == "call":
        inputs, by, options = smooth_parts(node)
        if len(inputs) > 1 or by is not None or len(options) > 1:
            raise PenregError(f'In {deparse(node)}: bs = "re" takes one factor alone. For slopes, write (0 + x | g).')
        return [_random_node(_ONE, inputs)]
    (left, right), bar, intercept = node.parts[0].parts, node.parts[0].value, True
    for sign, part in _summands(left):
        intercept = (part == _ONE) == (sign == "+") if part in (_ZERO, _ONE) else intercept
    slopes = [(sign, part) for sign, part in _summands(left) if part not in (_ZERO, _ONE)]
    if not (intercept or slopes):
        raise PenregError(f"{deparse(node)} has neither an intercept nor a slope. Write (1 | {deparse(right)}).")
    if DOT in walk(left) or any(each.kind == "binary" and each.value in ("|", "||") for _, each in slopes):
        raise PenregError(f"In {deparse(node)}: name each column that has a random slope, as in (x + z | g).")
    if (intercept + len(slopes) > 1 and bar == "|") or not all(
        sign == "+" and _is_one_number(part, is_number) for sign, part in slopes
    ):
        return [_random_node(left, factors, bar) for factors in _nested(right)]
    lefts = [_ONE] * intercept + [Node("sum", None, (_ZERO, part), ("+", "+")) for _, part in slopes]
    return [_random_node(each, factors) for factors in _nested(right) for each in lefts]


def random_parts(node: Node) -> tuple[Node, tuple[Node, ...], bool]:
    """Of one of `random_terms`: what stands before the bar, its factors, and whether the bar is ||."""
    left, right = node.parts[0].parts
    return left, _factors(right, (":",)), node.parts[0].value == "||"


def absorbed_terms(node: Node) -> list[GroupingCall]:
    """From what follows a formula's bar."""
    if any(sign == "-" for sign, _ in _summands(node)):
        raise PenregError(f"After the bar, list all the effects to absorb. {deparse(node)} takes one away.")
    found = [
        GroupingCall(deparse(part), _factors(part, (":", "^")))
        for _, part in _summands(node)
        if part not in (_ZERO, _ONE)
    ]
    return list({frozenset(each.factors): each for each in found}.values())


def crossed_in(node: Node) -> Sequence[Node]:
    """The variables whose combinations are a factor's levels: those of strata(), or else itself."""
    return node.parts if (node.kind, node.value) == ("call", "strata") else [node]


def cluster_ways(call: Node) -> list[list[Node]]:
    """For each way of clustering, the variables whose combinations are its clusters."""
    ways = [_joined(way, (":", "^")) for part in call.parts for way in _joined(part, ("+",))]
    if len(ways) not in (1, 2) or any(call.tags):
        raise PenregError(f"{deparse(call)} must name one variable or two, as in cluster(id) or cluster(state, year).")
    return ways


def _joined(node: Node, joiners: tuple[str, ...]) -> list[Node]:
    """The variables that some operators join. With a number, as in id + 1, the operator is arithmetic."""
    if node.kind == "group":
        return _joined(node.parts[0], joiners)
    operators = {"sum": node.tags, "binary": (node.value,)}.get(node.kind, ())
    are_variables = all(any(each.kind == "name" for each in walk(part)) for part in node.parts)
    if operators and set(operators) <= set(joiners) and are_variables:
        return [each for part in node.parts for each in _joined(part, joiners)]
    return [node]


def split_at_bar(right: Node) -> tuple[Node, Node | None]:
    """The terms of a formula's right side, and the effects that it absorbs."""
    if (right.kind, right.value) != ("binary", "|"):
        return right, None
    before, after = right.parts
    if (before.kind, before.value) == ("binary", "|"):
        raise PenregError(
            "A formula takes one bar, before the effects to absorb, as in y ~ x + cluster(g) | a + b. Instruments are "
            "not offered."
        )
    if _summands(before)[-1] == ("+", _ONE):
        random = " + ".join(f"(1 | {deparse(part).replace('^', ':')})" for _, part in _summands(after))
        others = deparse(before).removesuffix("1").removesuffix(" + ") or "0"
        raise PenregError(
            f"A random effect needs parentheses: write {random}. To absorb fixed effects instead, write "
            f"{others} | {deparse(after).replace('/', ':')}."
        )
    return before, after


def _summands(node: Node) -> list[tuple[str, Node]]:
    if (node.kind, node.value) == ("unary", "-"):
        return [("-", node.parts[0])]
    if node.kind != "sum":
        return [("+", node)]
    return [*_summands(node.parts[0]), *zip(node.tags[1:], node.parts[1:])]


def _factors(node: Node, joiners: tuple[str, ...]) -> tuple[Node, ...]:
    if node.kind == "group":
        return _factors(node.parts[0], joiners)
    if node.kind == "binary" and node.value in joiners:
        return (*_factors(node.parts[0], joiners), *_factors(node.parts[1], joiners))
    if node.kind not in ("name", "call") or node == DOT:
        raise PenregError(f"{deparse(node)} cannot group rows. Name a column, or combine two as in a:b.")
    if node.kind == "call" and node.value in ("cluster", "offset"):
        raise PenregError(f"{deparse(node)} belongs before the bar, among the other terms.")
    return (node,)


def _nested(node: Node) -> list[tuple[Node, ...]]:
    """a/b is a, and b:a."""
    if (node.kind, node.value) != ("binary", "/"):
        return [_factors(node, (":",))]
    outer = _nested(node.parts[0])
    return [*outer, (*_factors(node.parts[1], (":",)), *outer[-1])]
