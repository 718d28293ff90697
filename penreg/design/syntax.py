"""R's one grammar, for formulas and the expressions inside them: text to tree, and back to R's labels."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from penreg.errors import PenregError

DEEPEST = 100


class Node(NamedTuple):
    """`kind` is name, number, text, call, group, unary, binary or sum.

    A call's `tags` are its keywords ("" for none). A sum holds a whole chain of + and -, with the signs as
    `tags`, so that thousands of terms need no recursion.
    """

    kind: str
    value: Any = None
    parts: tuple[Node, ...] = ()
    tags: tuple[str, ...] = ()


_TOKEN = re.compile(
    r"""(?:\s|\#[^\n]*)*(?:
      (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?L?)(?![\w.])
    | (?:[^\W\d][\w.]*::)?(?P<name>(?:[^\W\d]|\.)[\w.\u0300-\u036f]*)
    | `(?P<quoted>(?:[^`\\]|\\.)+)`
    | (?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    | (?P<symbol>%[^%\s]*%|\*\*|&&|\|\||[<>=!]=|[-+*/^:~!&|<>=(),\[\]])
    | (?P<end>\Z) | (?P<other>\w+|.))""",
    re.VERBOSE | re.DOTALL,
)
_SUM, _SPECIAL, _SIGN, _NOT = 6, 8, 10, 4
_BINDING = {"~": 1, "|": 2, "||": 2, "&": 3, "&&": 3, "+": _SUM, "-": _SUM, "*": 7, "/": 7, ":": 9, "^": 11}
_BINDING |= dict.fromkeys(["<", ">", "<=", ">=", "==", "!="], 5)
_TIGHT = {"/", "^", ":", "%%", "%/%"}
_PLAIN_NAME = re.compile(r"(?:[^\W\d_]|\.(?!\d))[\w.]*\Z")
_RESERVED = {"if", "else", "repeat", "while", "function", "for", "next", "break", "in"}
_LITERALS = {"TRUE", "FALSE", "NULL", "Inf", "NaN", "NA"}
_OPERATORS = {  # of other languages
    "=": "To compare, write ==.",
    "and": "Write & for and.",
    "or": "Write | for or.",
    "in": 'Write x %in% c("a", "b").',
    "not": 'Write !(x %in% c("a", "b")).',
}
_VARYING_SLOPE = re.compile(
    r"\|[^\[]*?(?P<group>[\w.^]+)\[(?P<alone>\[?)(?P<variable>[^\W\d][\w.]*)[\],]"
)  # fixest's g[t]
_ESCAPES = {"n": "\n", "t": "\t"}


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text)


class _Parser:
    def __init__(self, source: str, subject: str) -> None:
        self.source, self.subject, self.matches = source, subject, _TOKEN.finditer(source)
        self._advance()

    def _advance(self) -> None:
        match = next(self.matches)
        self.kind = match.lastgroup or ""
        self.text, self.position = match[self.kind], match.start(self.kind)
        self.symbol = self.text.replace("**", "^") if self.kind == "symbol" else ""

    def fail(self, wanted: str) -> PenregError:
        found = "ends" if self.kind == "end" else f"has {self.text!r}"
        hint = "Put a name with spaces or symbols between backticks, as in `my column`."
        if self.text in ("$", "["):
            hint = "Name columns directly, and pick rows before fitting."
        if self.text == "[" and (slope := _VARYING_SLOPE.search(self.source)):
            group, variable = slope["group"], slope["variable"]
            factors = ":".join(f"factor({each})" for each in group.split("^"))
            hint = f"For a slope of {variable} in each {group}, write {factors}:{variable} before the bar, and "
            hint += "nothing for it after." if slope["alone"] else f"only {group} after it."
        if self.kind != "text":
            hint = _OPERATORS.get(self.text.lower(), hint)
        before = self.source[max(self.position - 40, 0) : self.position].strip()
        return PenregError(f"{self.subject} {found} where {wanted} should be, after {before!r}. {hint}")

    def _accept(self, symbol: str) -> bool:
        found = self.symbol == symbol
        if found:
            self._advance()
        return found

    def expression(self, floor: int, depth: int) -> Node:
        left = self._operand(depth)
        while (binding := _BINDING.get(self.symbol, _SPECIAL if self.symbol[:1] == "%" else 0)) > floor:
            depth += 1
            if binding == _SUM:
                parts, signs = [left], ["+"]
                while self.symbol in ("+", "-"):
                    signs.append(self.symbol)
                    self._advance()
                    parts.append(self.expression(_SUM, depth))
                left = Node("sum", None, tuple(parts), tuple(signs))
            else:
                symbol = self.symbol
                self._advance()
                right_floor = binding - 1 if symbol == "^" else binding  # a^b^c is a^(b^c)
                left = Node("binary", symbol, (left, self.expression(right_floor, depth)))
        return left

    def _operand(self, depth: int) -> Node:
        if depth > DEEPEST:
            raise PenregError(f"The formula is nested more than {DEEPEST} deep. Compute part of it as a column.")
        kind, text, symbol = self.kind, self.text, self.symbol
        if kind in ("end", "other") or (symbol and symbol not in ("-", "+", "!", "~", "(", "[")):
            raise self.fail("a name or a value")
        self._advance()
        if kind == "number":
            return Node("number", float(text.rstrip("L")), tags=("L",) if text.endswith("L") else ())
        if kind == "text":
            return Node("text", _unescape(text[1:-1]))
        if not symbol:
            name = _unescape(text) if kind == "quoted" else text
            if self._accept("("):
                return self._call(name, ")", depth)
            return column_node(name) if kind == "quoted" else Node("name", name)
        if symbol == "[":
            return self._call("c", "]", depth)
        if symbol == "(":
            inner = self.expression(0, depth + 1)
            if not self._accept(")"):
                raise self.fail("')'")
            return Node("group", None, (inner,))
        return Node("unary", symbol, (self.expression({"!": _NOT, "~": 1}.get(symbol, _SIGN), depth + 1),))

    def _call(self, name: str, closing: str, depth: int) -> Node:
        parts, keywords = list[Node](), []
        while not self._accept(closing):
            if parts and not self._accept(","):
                raise self.fail(f"',' or '{closing}'")
            part = self.expression(0, depth + 1)
            named = part.kind in ("name", "text") and self._accept("=")
            keywords.append(part.value if named else "")
            parts.append(self.expression(0, depth + 1) if named else part)
        return Node("call", name, tuple(parts), tuple(keywords))


@functools.lru_cache(maxsize=256)
def parse(source: str, subject: str = "The formula") -> Node:
    parser = _Parser(source, subject)
    tree = parser.expression(0, 0)
    if parser.kind != "end":
        raise parser.fail("an operator")
    return tree


def parse_formula(formula: Any) -> tuple[Node | None, Node]:
    """The two sides of a formula. The left one may be absent."""
    if not isinstance(formula, str):
        raise PenregError(
            f'The formula must be text, such as "y ~ x1 + x2", not a {type(formula).__name__}. '
            "For a matrix and a response, use fit_matrix."
        )
    if (tildes := sum(token["symbol"] == "~" for token in _TOKEN.finditer(formula))) > 1:
        raise PenregError('A formula takes one "~". Instrumental variables, as in y ~ x | d ~ z, are not offered.')
    if not tildes or (tree := parse(formula)).kind not in ("unary", "binary") or tree.value != "~":
        raise PenregError(f'The formula {formula[:80]!r} has no "~". Write it as "y ~ x1 + x2".')
    return (tree.parts[0] if len(tree.parts) == 2 else None), tree.parts[-1]


def r_number(value: float, digits: int = 15) -> str:
    """A number as R prints it: fixed, unless scientific notation is shorter."""
    if value != value or abs(value) == float("inf"):
        return "NaN" if value != value else "Inf" if value > 0 else "-Inf"
    mantissa, exponent = f"{value + 0.0:.{digits - 1}e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".") if "." in mantissa else mantissa
    decimals = max(len(mantissa.partition(".")[2]) - int(exponent), 0)
    fixed, scientific = f"{value + 0.0:.{decimals}f}", f"{mantissa}e{exponent}"
    return fixed if len(fixed) <= len(scientific) else scientific


def _quoted(text: str, mark: str) -> str:
    escaped = text.replace("\\", "\\\\").replace(mark, "\\" + mark).replace("\n", "\\n").replace("\t", "\\t")
    return mark + escaped + mark


def column_node(name: str) -> Node:
    """A name that means a column, even where it is spelt like TRUE or the dot."""
    return Node("name", name, tags=("`",) if name in _LITERALS or name == "." else ())


def deparse(node: Node) -> str:
    """R's label for an expression. Parsing it gives the same tree."""
    kind, value, parts, tags = node
    if kind == "name":
        return value if _PLAIN_NAME.match(value) and value not in _RESERVED and not tags else _quoted(value, "`")
    if kind == "number":
        return f"{value:.0f}L" if tags else r_number(value)
    if kind == "text":
        return _quoted(value, '"')
    texts = [deparse(part) for part in parts]
    if kind == "call":
        named = (f"{deparse(Node('name', tag))} = {text}" if tag else text for tag, text in zip(tags, texts))
        return f"{deparse(Node('name', value))}({', '.join(named)})"
    if kind == "group":
        return f"({texts[0]})"
    if kind == "unary":
        return value + texts[0]
    if kind == "sum":
        return texts[0] + "".join(f" {sign} {text}" for sign, text in zip(tags[1:], texts[1:]))
    return (value if value in _TIGHT else f" {value} ").join(texts)


def walk(node: Node) -> Iterator[Node]:
    yield node
    for part in node.parts:
        yield from walk(part)


def names_in(source: str) -> set[str]:
    return {node.value for node in walk(parse(source)) if node.kind == "name"}


DOT = Node("name", ".")


def substitute_dot(node: Node, replacement: Node) -> Node:
    if node == DOT:
        return replacement
    return node._replace(parts=tuple(substitute_dot(part, replacement) for part in node.parts))


def spelling_key(name: Any) -> str:
    """What all spellings of a term or column share: spaces, backticks and the order of an interaction do not count."""
    text = re.sub(r"[`\s]", "", str(name)).replace("'", '"').replace("**", "^")
    return ":".join(sorted(re.split(r":(?![^(]*\))", text)))


def as_typed(name: str) -> str:
    """A column's name as a formula must have it, with backticks if it needs them."""
    return deparse(column_node(name))
