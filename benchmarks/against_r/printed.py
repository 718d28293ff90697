"""Every number in a printed summary, under the name that R's answer has.

A number that nothing here recognises is named "unread" with its place. R has no such answer, so the run fails.
"""

import re
from collections import defaultdict
from decimal import Decimal
from typing import NamedTuple

NUMBER = r"(?:< ?)?-?(?:\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?|[Ii]nf|NaN|NA|nan)"
ALONE = re.compile(rf"(?<![\w.]){NUMBER}(?!\w)")
LABELS = re.compile(r"'[^' ][^']*'(?!\w)|\((?:[^|()]|\([^()]*\))*\|[^)]*\)")  # quoted names, and terms such as (1 | g)

# A # is a figure, and the names are theirs in order. Sentences with no names hold labels and constants.
SENTENCES = {
    r"^(Call:|Signif\. codes:|Levels:|The event is|Order of entry:|Picked by) .*": "",
    r"^In .*, the period is the range of .*": "",
    r"^Other terms hold the straight part of .*": "",
    r"Rows: # used": "rows",
    r"^Each estimate is of .*, averaged|tests are against 1\.": "",
    r"in # clusters": "clusters",
    r"the # clusters are": "clusters_in_errors",
    r"has # clusters": "clusters_in_errors",
    r"its # levels of several rows": "clusters_in_errors",
    r"Pearson dispersion: #": "pearson_dispersion",
    r"about # times too small": "understated",
    r"(?:(?<=missing values \()|(?<=\d, ))(?!in )[^:;]*: #(?=[,)])": "gaps",
    r"# dropped for missing values": "dropped",
    r"# dropped, in # groups? that an absorbed": "perfect_rows perfect_groups",
    r"Columns: #": "columns",
    r"and # smooths?": "smooths",
    r"Events: #": "events",
    r", # levels?": "levels",
    r"alpha = #": "alpha",
    r"KKT violation #": "kkt",
    r"#-fold|# given folds|# folds": "folds",
    r"# not defined because of singularities": "aliased",
    r"# other coefficients? equal to zero": "zeros",
    r"Residual standard error: # on # degrees": "sigma residual_df",
    r"Residual standard deviation: #, on # degrees of freedom\. Adjusted R-squared: #": "sigma residual_edf adjusted",
    r"Residual standard deviation: #": "sigma",
    r"Multiple R-squared: +#,\sAdjusted R-squared: +#": "explained adjusted",
    r"F-statistic: +# on # and # DF, +p-value: #": "F model_df residual_df F_p",
    r"Negative Binomial\(#\)|Theta(?::| is) #": "theta",
    r"family taken to be #": "dispersion",
    r"Null deviance: +# +on +# ": "null_deviance null_df",
    r"Residual deviance: +# +on +# ": "deviance residual_df",
    r"^AIC: #": "printed_AIC",
    r"Concordance: #": "concordance",
    r"Likelihood ratio test: # on # df, p (?:= )?#": "LR model_df LR_p",
    r"Intraclass correlation: #": "intraclass",
    r"R-squared: # marginal, # conditional": "nakagawa nakagawa",
    r"power #": "power",
}
# The columns of a table, by the start of its caption.
COLUMNS = {
    "Residuals": dict.fromkeys(["Min", "1Q", "Median", "3Q", "Max"], "quartiles"),
    "Smooths": {"edf": "smooth_edf", "F": "smooth_statistic", "Chi-squared": "smooth_statistic", "p": "smooth_p"},
    "Random": {"Levels": "levels", "Std. Dev.": "sd", "Corr.": "correlation", "edf": "random_edf"},
    "": {"Std. Error": "error", "df": "df", "95% interval": "interval"}
    | {"Hazard ratio": "ratio", "2.5 %": "ratio_low", "97.5 %": "ratio_high"}
    | dict.fromkeys(["Estimate", "Ratio", "lambda.min", "lambda.1se", "bic", "cp"], "estimate")
    | dict.fromkeys(["t value", "z value"], "statistic")
    | dict.fromkeys(["Pr(>|t|)", "Pr(>|z|)", "p"], "p"),
}
# The rows of the table of measures.
SIZE = "Slopes|Non-zero slopes|Components"
ROWS = {
    "lambda": "lambda",
    SIZE: "size",
    "Effective df(, less the intercept)?": "edf",
    "R-squared|Deviance explained": "explained",
    "Within .*": "within",
    "Residual sum of squares|Deviance": "deviance",
    "Cross-validated .*": "cv_error",
    "Its standard error": "cv_se",
}


class Figure(NamedTuple):
    """The least and the greatest value that would print as this does."""

    low: float
    high: float

    @classmethod
    def read(cls, text):
        text = text.replace(",", "").replace("NA", "nan")
        if text.startswith("<"):
            return cls(0.0, 1.2 * float(text[1:]))  # "<2e-16" stands for 2.2e-16
        value = Decimal(text)
        if not value.is_finite() or text == "0":
            return cls(float(value), float(value))
        place = value.as_tuple().exponent
        if text.lstrip("-").isdigit():  # a bare 3 is 3.000 without its zeros
            place = min(0, value.adjusted() - 3)
        half = 0.5 * 10.0**place
        return cls(float(value) - half, float(value) + half)


def figures(summary):
    """Each name's lists of figures: one list for each sentence or table that prints it."""
    title, blocks = summary._document()
    found = defaultdict(list)
    for block in [title, *blocks]:
        own = defaultdict(list)
        for name, text in _of_sentence(block) if isinstance(block, str) else _of_table(block):
            own[name].append(Figure.read(text))
        for name, values in own.items():
            found[name].append(values)
    return dict(found)


def _of_sentence(sentence):
    rest = sentence
    for pattern, names in SENTENCES.items():
        pattern = re.compile(pattern.replace("#", f"({NUMBER})"))
        for match in pattern.finditer(rest):
            yield from zip(names.split(), filter(None, match.groups()))
        rest = pattern.sub(" ", rest)
    for text in ALONE.findall(LABELS.sub("", rest)):
        if re.search(r"\d", text):
            yield f"unread: {sentence}", text


def _of_table(table):
    yield from _of_sentence(table.caption)
    caption = table.caption.removeprefix("Weighted ")
    columns = next(own for start, own in COLUMNS.items() if caption.startswith(start))
    is_of_measures = any(re.fullmatch(SIZE, row[0]) for row in table.rows)
    for at, header in enumerate(table.headers[1:], 1):
        header = re.sub(r"Size \d+ \((.*)\)", r"\1", header.strip())  # the table of measures repeats the size
        for row in table.rows:
            if is_of_measures:
                name = next((name for label, name in ROWS.items() if re.fullmatch(label, row[0])), f"unread: {row[0]}")
            else:
                name = columns.get(header, f"unread: {caption} {header}")
            for text in ALONE.findall("0" if row[at] == "." and header else row[at]):
                yield name, text
