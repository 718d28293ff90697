"""The outcome of inference, as plain data."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.model.ratios import NO_RATIO, per_step
from penreg.posterior.estimand import Estimates, as_ratio

FIRTHS_TESTS = (
    "Tests and intervals are those of Firth's penalised likelihood, as in logistf. Each z is the signed root of its "
    "ratio."
)
ROUNDING = 1e-15  # an increase in variance, where the imputations agree


class Coefficient(NamedTuple):
    name: str
    term: str | None  # None for an intercept or a cut point
    response: Any
    estimate: float
    error: float
    df: float
    is_cut: bool = False
    complete_df: float = np.inf  # for pooling: rows, or a Cox model's events, less the coefficients
    diverges: bool = False  # under separation
    # A profile likelihood's, in place of Wald's.
    signed_root: float = np.nan
    low: float = np.nan
    high: float = np.nan


class TermTest(NamedTuple):
    label: str
    df: float  # whole, except for a smooth
    statistic: float
    p_value: float
    df_residual: float = np.inf


@dataclass(frozen=True)
class Findings:
    title: str
    about: Sequence[str]  # sentences on the data
    method: Sequence[str]
    coefficients: Sequence[Coefficient]
    level: float
    ratio: str | None
    nobs: int
    response: str
    errors: str  # their kind, in a word or two
    selection: str  # how the controls were found, likewise
    terms: Sequence[str]  # all of the model's
    tests: Sequence[TermTest] = ()
    f_tests: bool = False
    notes: Sequence[str] = ()
    controls: Mapping[str, list[str]] = field(default_factory=dict)
    covariance: Array | None = None
    tested: Mapping[str, tuple[Array, Array]] = field(default_factory=dict)  # by test: the values, and their root
    groupings: Sequence[str] = ()  # the model's random or absorbed terms
    smooths: Sequence[str] = ()
    type3: Callable[[], Sequence[TermTest]] | None = None  # they are worked out only if asked for
    ratio_steps: Mapping[str, float] = field(default_factory=dict)  # where a ratio for one unit would mislead

    def for_reading(self) -> Findings:
        """The findings with each ratio for a step that means something, and without intercepts or a basis's columns."""
        rows = []
        for row in self.coefficients:
            step = self.ratio_steps.get(row.name, 1.0)
            if row.is_cut or (row.term is not None and not np.isnan(step)):
                name = row.name if step == 1 else per_step(row.name, step)
                scaled = {key: getattr(row, key) * step for key in ("estimate", "error", "low", "high")}
                rows.append(row._replace(name=name, **scaled))
        has_bases = np.isnan(list(self.ratio_steps.values())).any()
        return replace(self, coefficients=rows, notes=[NO_RATIO, *self.notes] if has_bases else self.notes)

    @property
    def has_responses(self) -> bool:
        return any(each.response is not None for each in self.coefficients)

    def table(self, exponentiate: bool) -> pd.DataFrame:
        rows = pd.DataFrame(self.coefficients, columns=Coefficient._fields)
        estimates = Estimates(*(rows[name].to_numpy(float) for name in ("estimate", "error", "df")))
        if exponentiate:
            check_ratio(self.ratio, self.title)
        columns = {"term": rows["name"], **estimates.tidy(self.level, exponentiate & ~rows["is_cut"].to_numpy(bool))}
        if rows["signed_root"].notna().any():
            roots, low, high = rows[["signed_root", "low", "high"]].to_numpy(float).T
            shown: Any = as_ratio if exponentiate else np.asarray
            columns |= {"statistic": roots, "p_value": Estimates(roots, np.ones(1), np.inf).p_value}
            columns |= {"conf_low": shown(low), "conf_high": shown(high)}
        return pd.DataFrame(
            columns | ({"response": rows["response"]} if self.has_responses else {}) | {"df": estimates.df}
        )


def check_ratio(ratio: str | None, title: str) -> None:
    if ratio is None:
        raise PenregError(
            f"exponentiate needs a log or logit link, or a Cox model, and this is {title[0].lower()}{title[1:]}. "
            "Leave it out."
        )


def pooled(each: Sequence[Findings]) -> Findings:
    """Rubin's rules, with Barnard and Rubin's (1999) degrees of freedom."""
    first, m = each[0], len(each)
    keys = [(row.name, row.response) for row in first.coefficients]
    rows = [{(row.name, row.response): row for row in findings.coefficients} for findings in each]
    for number, (findings, own) in enumerate(zip(each, rows), 1):
        if differing := own.keys() ^ set(keys):
            raise PenregError(
                f"Inference {number} and the first do not both have {min(name for name, _ in differing)!r}. "
                "Pool the same model and terms from each imputed data set."
            )
        if findings.response != first.response:
            raise PenregError(
                f"Inference {number} is of {findings.response}, and the first of {first.response}. Pool the same model "
                "from each imputed data set."
            )
        if (findings.title, findings.level) != (first.title, first.level):
            raise PenregError(f"Inference {number} differs in family, method or level. Match them.")
    numbers = [
        [(own[key].estimate, own[key].error, min(own[key].df, own[key].complete_df)) for key in keys] for own in rows
    ]
    estimates, errors, df = np.array(numbers).transpose(2, 0, 1)
    between = (1 + 1 / m) * estimates.var(axis=0, ddof=1)
    total = (errors**2).mean(axis=0) + between
    missing_share, complete = between / total, df.min(axis=0)
    with np.errstate(divide="ignore"):
        observed = (1 - 2 / (complete + 3)) * complete * (1 - missing_share)
        combined = 1 / (missing_share**2 / (m - 1) + 1 / observed)
    coefficients = [
        row._replace(estimate=estimate, error=error, df=own_df, signed_root=np.nan)
        for row, estimate, error, own_df in zip(first.coefficients, estimates.mean(axis=0), np.sqrt(total), combined)
    ]
    sentence = (
        f"Pooled over {m} imputed data sets by Rubin's rules, with Barnard and Rubin's degrees of freedom. This "
        "assumes that the values were missing at random, and that the imputations used the response and every term."
    )
    method = [line for line in first.method if line != FIRTHS_TESTS]
    notes = list(dict.fromkeys(note for findings in each for note in findings.notes))
    return replace(
        first, title=f"{first.title}, pooled", method=[*method, sentence], coefficients=coefficients,
        tests=[_pooled_test(test.label, each) for test in first.tests], f_tests=True,
        notes=notes, controls={}, covariance=None, type3=None, errors=f"{first.errors}, pooled",
    )  # fmt: skip


def _pooled_test(label: str, each: Sequence[Findings]) -> TermTest:
    """Li, Raghunathan and Rubin's D1, with Reiter's (2007) degrees of freedom. NaN where a fit has no such test."""
    from scipy.special import fdtrc

    tests = [test for findings in each for test in findings.tests if test.label == label]
    known = len(tests) == len(each) and len({test.df for test in tests}) == 1 and label in each[0].tested
    if not known or np.isnan([test.statistic for test in tests]).any():
        return TermTest(label, tests[0].df, np.nan, np.nan)
    values, roots = zip(*(findings.tested[label] for findings in each))
    to_white = np.linalg.inv(np.linalg.qr(np.hstack(roots).T / np.sqrt(len(each)), mode="r"))
    white, m, k = np.array(values) @ to_white, len(each), len(to_white)
    increase = (1 + 1 / m) * white.var(axis=0, ddof=1).mean()
    statistic = float((white.mean(axis=0) ** 2).mean() / (1 + increase))
    complete = min(min(row.df, row.complete_df) for findings in each for row in findings.coefficients)
    df = _d1_df(increase, k, m, complete)
    return TermTest(label, k, statistic, float(fdtrc(k, df, statistic)), df)


def _d1_df(increase: float, k: int, m: int, complete: float) -> float:
    """`increase` is the mean relative increase in variance. Reiter's series needs some degrees of freedom to spare."""
    t = k * (m - 1)
    observed = complete * (complete + 1) / (complete + 3)
    a = increase * t / max(t - 2, 1)
    c1, c2 = observed - 2 * (1 + a), observed - 4 * (1 + a)
    if t <= 4 or c2 <= 0:
        return min(t * (1 + 1 / k) * (1 + 1 / max(increase, ROUNDING)) ** 2 / 2, observed / (1 + increase))
    series = c1 / ((1 + a) ** 2 * c2) + 8 * c1 / ((1 + a) * c2**2) + 4 / ((1 + a) * c2) + 4 / (c1 * c2)
    series += 16 * c1 / c2**3 + 8 / c2**2
    return 4 + 1 / (1 / c2 + a**2 * series / (t - 4))
