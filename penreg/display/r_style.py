"""The printed form of R's summary.lm and summary.glm."""

import math
from collections.abc import Sequence

import numpy as np

from penreg.arrays import Array
from penreg.display.document import RULE, Block, Table
from penreg.model.diagnostics import Classical

_EPS = float(np.finfo(float).eps)
OVERDISPERSED = 1.2  # a dispersion at which a 95% interval covers under 93%
_STARS = {"***": 0.001, "**": 0.01, "*": 0.05, ".": 0.1}
_LEGEND = "Signif. codes:  0 ‘***’ 0.001 ‘**’ 0.01 ‘*’ 0.05 ‘.’ 0.1 ‘ ’ 1"
_FAMILY_NAMES = {"Binomial": "binomial", "Poisson": "poisson", "Gaussian": "gaussian"}


def r_format(values: Sequence[float] | Array, digits: int) -> list[str]:
    """Numbers in one common layout that shows each to `digits` significant digits, as R's format()."""
    decimals = places = 0
    finite = [float(value) for value in values if math.isfinite(value)]
    for value in finite:
        mantissa, exponent = f"{abs(value):#.{digits - 1}e}".split("e")
        needed = len(mantissa.partition(".")[2].rstrip("0"))
        decimals, places = max(decimals, needed - int(exponent)), max(places, needed)
    layouts = (f".{decimals}f", f".{places}e")
    layout = min(layouts, key=lambda each: max((len(format(value + 0.0, each)) for value in finite), default=0))
    return [format(v + 0.0, layout) if math.isfinite(v) else "NaN" if v != v else f"{v:F}".title() for v in values]


def _p_values(values: Array, digits: int) -> list[str]:
    texts = np.full(len(values), "NaN", object)
    for chosen in (values >= 1e-4, (values >= _EPS) & (values < 1e-4)):
        texts[chosen] = r_format(values[chosen], digits)
    widest = max(map(len, texts[values >= _EPS]), default=0)
    texts[values < _EPS] = "< 2.2e-16" if digits > 3 else "< 2e-16" if widest > 6 else "<2e-16"
    return list(texts)


def coefficient_table(
    names: Sequence[str], table: Array, headers: Sequence[str], caption: str = "Coefficients", df: Array | None = None
) -> list[Block]:
    known = np.flatnonzero(~np.isnan(table[:, 0]))
    sizes = np.abs(table[known, :2])
    smallest = sizes[sizes > 0].min(initial=1e300)
    pairs = r_format(np.round(table[known, :2], min(max(1, 3 - math.floor(math.log10(smallest))), 300)).ravel(), 4)
    p_values = table[known, 3]
    stars = [next((mark for mark, below in _STARS.items() if p < below), "") for p in p_values]
    width = max(map(len, stars), default=0)
    cells = zip(pairs[::2], pairs[1::2], r_format(np.round(table[known, 2], 3), 4), _p_values(p_values, 3), stars)
    rows = [[name, "NA", "NA", "NA", "NA", ""] for name in names]
    for at, (*numbers, marks) in zip(known, cells):
        rows[at][1:] = [*numbers, marks.ljust(width)]
    aliased = len(names) - len(known)
    caption = f"{caption}: ({aliased} not defined because of singularities)" if aliased else f"{caption}:"
    columns = ["", *headers, ""]
    if df is not None:  # where lmerTest has it
        for row, text in zip([columns, *rows], ["df", *("Inf" if np.isinf(each) else f"{each:.2f}" for each in df)]):
            row.insert(3, "NA" if row[2] in ("NA", "NaN") else text)
    shown = Table(columns, rows, caption, tight=True)
    return [shown, RULE, _LEGEND] if width else [shown]


def _signif(value: float) -> str:
    return r_format([float(f"{value:.4g}")], 7)[0]


def fit_statistics(facts: Classical) -> dict[str, float]:
    """R-squared, its adjusted form, and the F test."""
    from scipy.special import fdtrc

    df, model_df = facts.df, facts.null_df - facts.df
    with np.errstate(divide="ignore", invalid="ignore"):
        unexplained = np.float64(facts.deviance) / facts.null_deviance
        statistic = (1 / unexplained - 1) * df / model_df
        adjusted = 1 - unexplained * facts.null_df / df
    return {"r2": 1 - unexplained, "adjusted": adjusted, "f": statistic, "p": fdtrc(model_df, df, max(statistic, 0))}


def _dispersion_lines(facts: Classical) -> list[str]:
    pearson = facts.pearson_dispersion
    return [] if pearson is None or np.isnan(pearson) else ["", dispersion_line(pearson, facts.df)]


def dispersion_line(pearson: float, df: float) -> str:
    """A Poisson model's errors take its dispersion to be 1, which counts seldom have."""
    from scipy.special import chdtrc

    line = f"Pearson dispersion: {pearson:,.2f}."
    if pearson > OVERDISPERSED and chdtrc(df, pearson * df) < 0.01:
        line += (
            f" The counts vary more than a Poisson's, so these errors are about {math.sqrt(pearson):,.1f} times too "
            'small. Use family="quasipoisson" or "negbin", or infer(vcov="HC1").'
        )
    return line


def unpenalised_blocks(names: Sequence[str], table: Array, headers: Sequence[str], facts: Classical) -> list[Block]:
    blocks, df = coefficient_table(names, table, headers), facts.df
    if facts.as_glm:
        family = _FAMILY_NAMES.get(facts.family, facts.family)
        null, residual = r_format([facts.null_deviance, facts.deviance], 5)
        width, df_width = max(len(null), len(residual)), len(str(facts.null_df))
        return [
            *blocks,
            "",
            f"(Dispersion parameter for {family} family taken to be {r_format([facts.dispersion], 7)[0]})",
            "",
            f"    Null deviance: {null:>{width}}  on {facts.null_df}  degrees of freedom",
            f"Residual deviance: {residual:>{width}}  on {df:>{df_width}}  degrees of freedom",
            f"AIC: {r_format([facts.aic], 5)[0].replace('NaN', 'NA')}",
            *(["", f"Number of Fisher Scoring iterations: {facts.iterations}"] if facts.iterations else []),
            *_dispersion_lines(facts),
        ]
    quartiles = np.array(facts.quartiles)
    kept_places = max(0, math.floor(5.5 - math.log10(np.abs(quartiles).max() + 1e-290)))
    shown, headers = r_format(np.round(quartiles, kept_places), 4), ["Min", "1Q", "Median", "3Q", "Max"]
    width = max(map(len, shown + headers))
    caption = "Weighted Residuals:" if facts.weighted else "Residuals:"
    residuals = Table(["", *(header.rjust(width) for header in headers)], [["", *shown]], caption, tight=True)
    error = f"Residual standard error: {_signif(math.sqrt(facts.dispersion))} on {df} degrees of freedom"
    blocks = [residuals, "", *blocks, "", error]
    if facts.null_df > df:
        fit = fit_statistics(facts)
        p_value = _p_values(np.array([fit["p"]]), 4)[0]
        blocks.append(f"Multiple R-squared:  {fit['r2']:.4g},\tAdjusted R-squared:  {fit['adjusted']:.4g}")
        blocks.append(f"F-statistic: {fit['f']:5.4g} on {facts.null_df - df} and {df} DF,  p-value: {p_value}")
    return blocks
