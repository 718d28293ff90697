"""The operators and functions that a formula may use. Nothing else runs, unless the caller supplies it."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.design import bases, factors
from penreg.design.call_site import CallSite
from penreg.design.values import (
    Columns,
    Factor,
    Logical,
    Value,
    as_factor,
    check_not_numbers,
    from_text,
    length,
    missing,
    numeric,
    to_python,
)
from penreg.errors import PenregError, warn


def _elementwise(function: Callable[..., Array]) -> Callable[..., Value]:
    def apply(call: CallSite, *values: Value) -> Value:
        arrays = [numeric(value) for value in values]
        result = function(*arrays)
        made = np.isnan(result)
        if made.any() and (count := (made & ~np.isnan(sum(map(np.abs, arrays)))).sum()):
            warn(f"{call.label} is undefined in {count:,} of the rows, which count as missing.")
        shaped = [value for value in values if isinstance(value, Columns) and result.ndim == 2]
        return replace(shaped[0], values=result) if shaped else result

    return apply


def _logical(truth: Array, *sources: Value) -> Logical:
    return Logical(np.where(reduce(operator.or_, map(missing, sources)), np.nan, truth))


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Value, Value], Logical]:
    def apply(left: Value, right: Value) -> Logical:
        if not (isinstance(left, Factor) or isinstance(right, Factor)):
            return _logical(compare(numeric(left), numeric(right)), left, right)
        a, b = as_factor(left), as_factor(right)
        if not (isinstance(left, Factor) and isinstance(right, Factor)):
            check_not_numbers(left if isinstance(left, Factor) else b)
        levels = (a if a.ordered else b).levels
        if compare in (operator.eq, operator.ne):
            levels = tuple(dict.fromkeys(a.labels + b.labels))
        elif not (a.ordered or b.ordered):
            raise PenregError("text and unordered factors can only be compared with == or !=")
        a, b = a.recoded(levels), b.recoded(levels)
        return _logical(compare(a.codes, b.codes), a, b)

    return apply


def _either(left: Value, right: Value, decisive: bool) -> Logical:
    """R's | and &: one decisive side settles it, even if the other is missing."""
    a, b = (np.abs(np.sign(numeric(side))) for side in (left, right))
    return Logical(np.where((a == decisive) | (b == decisive), decisive, a * b if not decisive else a + b))


def _member(x: Value, table: Value) -> Logical:
    if isinstance(x, Factor) or isinstance(table, Factor):
        found = as_factor(x).recoded(as_factor(table).used().levels).codes >= 0
    else:
        found = np.isin(numeric(x), numeric(table))
    return Logical(np.where(missing(x), missing(table).any(), found).astype(float))


def _round(x: Value, digits: Any = None) -> Array:
    """R's: the nearer of the two candidates as doubles, and of two equally near, the even one."""
    values, places = numeric(x), 0.0 if digits is None else np.floor(numeric(digits) + 0.5)
    power = 10.0**places
    below, above = np.floor(np.abs(values) * power), np.ceil(np.abs(values) * power)
    down, up = np.abs(values) - below / power, above / power - np.abs(values)
    nearer = np.where((down < up) | ((down == up) & (below % 2 == 0)), below, above) / power
    return np.where(above < 2.0**53, np.copysign(nearer, values), values)


def _numpy_round(x: Value, digits: Any = None) -> Array:
    return np.round(numeric(x), 0 if digits is None else int(numeric(digits).item()))


def _sequence(start: Value, to: Value, by: Any = None, length_out: Any = None) -> Array:
    first, last = numeric(start).item(), numeric(to).item()
    step = np.copysign(1, last - first) if by is None else numeric(by).item()
    count = int((last - first) / step + 1e-10) + 1 if length_out is None else int(numeric(length_out).item())
    if not 0 < count <= 10**6:
        raise PenregError("a sequence must hold between one and a million values")
    return first + step * np.arange(count) if length_out is None else np.linspace(first, last, count)


def _combine(call: CallSite, *parts: Value) -> Value:
    if any(isinstance(part, Factor) for part in parts):
        texts = [entry for part in parts for entry in to_python(factors.as_character(call, part))]
        return replace(from_text(np.array(texts, object), call.label), text=None)
    joined = np.concatenate([numeric(part) for part in parts])
    return Logical(joined) if all(isinstance(part, Logical) for part in parts) else joined


def _ifelse(call: CallSite, test: Value, yes: Value, no: Value) -> Value:
    truth = numeric(test)
    if isinstance(yes, Factor) or isinstance(no, Factor):
        a, b = (np.array([*side.labels, None], object)[side.codes] for side in map(as_factor, (yes, no)))
        return replace(from_text(np.where(np.isnan(truth), np.array(None), np.where(truth != 0, a, b)), ""), text=None)
    chosen = np.where(np.isnan(truth), np.nan, np.where(truth != 0, numeric(yes), numeric(no)))
    return Logical(chosen) if isinstance(yes, Logical) and isinstance(no, Logical) else chosen


def _log(call: CallSite, x: Value, base: Any = None) -> Value:
    divisor = 1 if base is None else np.log(numeric(base))
    return _elementwise(lambda values: np.log(values) / divisor)(call, x)


def _scale(call: CallSite, x: Value, center: Any = True, scale: Any = True) -> Value:
    def amount(given: Any, what: str, compute: Callable[[], Any], neutral: float) -> Any:
        if isinstance(given, bool | Logical):
            return np.array(call.learned(what, compute)) if bases.is_true(given) else neutral
        return numeric(given)

    values = numeric(x).T
    values = values - amount(center, "centre", lambda: np.nanmean(values, axis=0), 0)
    count = (~np.isnan(values)).sum(axis=0)
    spread = amount(scale, "scale", lambda: np.sqrt(np.nansum(values**2, axis=0) / (count - 1)), 1)
    if not np.all(spread > 0):
        raise PenregError("a constant cannot be scaled. Leave it out")
    return replace(x, values=(values / spread).T) if values.ndim == 2 and isinstance(x, Columns) else values / spread


def _summary(function: Callable[..., Any]) -> Callable[..., Array]:
    """A statistic of the training rows, which new rows reuse."""

    def apply(call: CallSite, x: Value, *, na_rm: Any = False) -> Array:
        def compute() -> Any:
            if missing(x).any() and not bases.is_true(na_rm):
                raise PenregError("it is given missing values. Add na.rm = TRUE")
            return function(numeric(x)[~missing(x)])

        return np.atleast_1d(np.array(call.learned("value", compute), float))

    return apply


def _quantile(call: CallSite, x: Value, probs: Any = None, na_rm: Any = False) -> Array:
    shares = np.linspace(0, 1, 5) if probs is None else numeric(probs)
    return _summary(lambda values: np.quantile(values, shares))(call, x, na_rm=na_rm)


def _extreme(strict: Any, lenient: Any) -> Callable[..., Array]:
    return lambda *parts, na_rm=False: reduce(lenient if bases.is_true(na_rm) else strict, map(numeric, parts))


def _cbind(call: CallSite, *parts: Value) -> Columns:
    columns = [numeric(part) for part in parts]
    if any(column.ndim > 1 for column in columns):
        raise PenregError("cbind takes single columns")
    return Columns(
        np.array(np.broadcast_arrays(*columns)),
        tuple(name or text for name, text in zip(call.keywords, call.arguments)),
    )


def _surv(time: Value, time2: Any = None, event: Any = None) -> Columns:
    given = [each for each in (time, time2, event) if each is not None]
    status = None
    if isinstance(given[-1], Factor) and len(given) > 1:
        status, given[-1] = (
            replace(given[-1], codes=np.empty(0, int)),
            np.where(missing(given[-1]), np.nan, given[-1].codes),
        )
    columns = [numeric(each) for each in given] if len(given) > 1 else [numeric(time), np.ones(length(time))]
    names = ("time", "status") if len(columns) == 2 else ("start", "stop", "status")
    return Columns(np.array(np.broadcast_arrays(*columns)), names, survival=True, status=status)


_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
_ARITHMETIC |= {"%%": np.mod, "%/%": np.floor_divide}
_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
BINARY: dict[str, Callable[..., Value]] = {
    **{symbol: _elementwise(function) for symbol, function in _ARITHMETIC.items()},
    **{symbol: _comparison(getattr(operator, name)) for symbol, name in _COMPARISONS.items()},
    **dict.fromkeys(["&", "&&"], partial(_either, decisive=False)),
    **dict.fromkeys(["|", "||"], partial(_either, decisive=True)),
    "%in%": _member,
    ":": _sequence,
}
COMPARING = (*_COMPARISONS, "%in%")
UNARY: dict[str, Callable[..., Value]] = {
    "-": _elementwise(np.negative),
    "+": _elementwise(np.positive),
    "!": lambda x: _logical(numeric(x) == 0, x),
}


def _one(function: Any) -> Callable[..., Value]:
    return lambda call, x: _elementwise(function)(call, x)


_SAME_IN_NUMPY = "abs sqrt exp expm1 log2 log10 log1p sin cos tan sinh cosh tanh floor sign trunc".split()  # noqa: SIM905
_RENAMED = {"ceiling": "ceil", "asin": "arcsin", "acos": "arccos", "atan": "arctan", "asinh": "arcsinh"}
FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: _one(getattr(np, name)) for name in _SAME_IN_NUMPY},
    **{name: _one(getattr(np, numpy_name)) for name, numpy_name in _RENAMED.items()},
    **{name: _summary(getattr(np, name)) for name in ("mean", "median", "min", "max", "sum")},
    "sd": _summary(partial(np.std, ddof=1)),
    "var": _summary(partial(np.var, ddof=1)),
    "quantile": _quantile,
    "I": lambda x: x,
    "offset": lambda x: numeric(x),
    "c": _combine,
    "seq": _sequence,
    "log": _log,
    "round": _round,
    "ifelse": _ifelse,
    "is.na": lambda x: Logical(missing(x).astype(float)),
    "pmin": _extreme(np.minimum, np.fmin),
    "pmax": _extreme(np.maximum, np.fmax),
    "scale": _scale,
    "poly": bases.poly,
    "bs": bases.bs,
    "ns": bases.ns,
    "cut": factors.cut,
    "factor": factors.factor,
    "ordered": factors.ordered,
    "as.ordered": factors.ordered,
    "as.factor": factors.declared,
    "C": factors.declared,
    "relevel": factors.relevel,
    "as.numeric": factors.as_numeric,
    "as.integer": lambda call, x: np.trunc(numeric(factors.as_numeric(call, x))),
    "as.logical": lambda x: _logical(numeric(x) != 0, x),
    "as.character": factors.as_character,
    "cbind": _cbind,
    "Surv": _surv,
    "strata": factors.interaction,
}
_NUMPY = {name: name for name in (*_SAME_IN_NUMPY, "log", "mean", "median", "min", "max")}
_NUMPY |= {numpy_name: name for name, numpy_name in _RENAMED.items()}
_NUMPY |= {"where": "ifelse", "minimum": "pmin", "maximum": "pmax"}
FUNCTIONS |= {f"{module}.{name}": FUNCTIONS[ours] for module in ("np", "numpy") for name, ours in _NUMPY.items()}
FUNCTIONS |= dict.fromkeys(["np.round", "numpy.round"], _numpy_round)
FUNCTIONS |= {"np.std": _summary(np.std), "np.power": BINARY["^"], "np.square": _one(np.square)}

_YES, _NO = Logical(np.ones(1)), Logical(np.zeros(1))
LITERALS: dict[str, Value | None] = {"TRUE": _YES, "FALSE": _NO, "NULL": None, "NA": Logical(np.full(1, np.nan))}
LITERALS |= {"Inf": np.full(1, np.inf), "NaN": np.full(1, np.nan)}
# These yield to a column or a variable of the same name.
CONSTANTS: dict[str, Value | None] = {"T": _YES, "F": _NO, "True": _YES, "False": _NO, "None": None}
CONSTANTS |= {"pi": np.full(1, np.pi), "np.pi": np.full(1, np.pi), "np.inf": LITERALS["Inf"], "np.nan": LITERALS["NaN"]}
