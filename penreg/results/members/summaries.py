"""Summaries, plots and files."""

from __future__ import annotations

from typing import Any

from penreg import modelfile
from penreg.errors import flag, whole
from penreg.inference.infer import find
from penreg.keywords import checked
from penreg.model.posterior import IntervalRequest, has_standard_errors
from penreg.results import path_figures, report, summary
from penreg.results.inference import Intervals
from penreg.results.members.coefficients import CoefficientMethods
from penreg.results.summary import Summary


class SummaryMethods(CoefficientMethods):
    @checked
    def summary(self, s: Any = None, *, exponentiate: bool = False) -> Summary:
        """The call, the rows used, how lambda was chosen, the coefficients and measures of fit.

        With no `s`, a path shows "lambda.min" and "lambda.1se" side by side. Penalised coefficients get no
        p-values. With ``penalty="none"`` this is R's summary.lm or summary.glm. Of over 100 penalised slopes it lists
        the 30 that are largest when standardised.

        Parameters
        ----------
        s : float, str or list, optional
            As in `coef`.
        exponentiate : bool
            Give odds, rate or hazard ratios. With ``penalty="none"`` they come with the intervals of `infer`.

        Returns
        -------
        Summary
            It prints as text, shows as HTML, and has `to_markdown`, `to_latex` and `coefficients`.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> list(penlm("CONSO ~ POIDS + PUISSANCE", load_data("cars")).summary().coefficients)
        ['lambda.min', 'lambda.1se']
        """
        as_ratios = flag("exponentiate", exponentiate)
        if as_ratios and s is None and self._cv is None and has_standard_errors(self._model):
            return Intervals(find(self._model, None, IntervalRequest(), None, strict=False)).summary(True)
        return summary.summarise(self._model, self._cv, s, as_ratios)

    @checked
    def plot_coef(self, s: Any = None, *, top: int = 20, ax: Any = None) -> Any:
        """Plot the largest standardised coefficients, in order of size, and return the Axes.

        Unpenalised terms are left out. With several classes or responses, each has a bar.

        Parameters
        ----------
        s : float or str, optional
            As in `coef`. A path needs it.
        top : int
            The most columns to draw.
        ax : matplotlib.axes.Axes, optional

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> ax = penlm("progression ~ .", load_data("diabetes")).cv().plot_coef(top=3)
        >>> [label.get_text() for label in ax.get_yticklabels()]
        ['bmi', 'ltg', 'bp']
        """
        return path_figures.plot_coef(self._model, self._choose_one(s, "plot_coef()").path, whole("top", top, 1), ax)

    @checked
    def plot_path(self, xvar: str = "lambda", *, ax: Any = None, label: Any = True) -> Any:
        """Plot the standardised coefficients along the path, and return the Axes.

        Parameters
        ----------
        xvar : {"lambda", "norm", "dev", "df"}
            Lambda, the L1 norm, the deviance explained, or the count of non-zero slopes.
        label : int or list, optional
            How many curves to name, or their names. By default, the first penalised ones to enter, of those that stay.
        ax : matplotlib.axes.Axes, optional

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> ax = penlm("progression ~ .", load_data("diabetes")).plot_path()
        """
        return path_figures.plot_path(self._model, self._cv, xvar, label, ax)

    @checked
    def trace(self, s: Any = None) -> Any:
        """For the solvers "gd" and "sgd": the objective at `s` by epoch, from epoch 0, its start.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> fit = penlm("CONSO ~ POIDS", load_data("cars"), lambda_=0.1, solver="sgd", control={"epochs": 5})
        >>> len(fit.trace())
        6
        """
        return path_figures.trace(self._choose(s))

    @checked
    def plot_trace(self, s: Any = None, *, ax: Any = None) -> Any:
        """Plot `trace`, and return the Axes.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> ax = penlm("CONSO ~ POIDS + PUISSANCE", load_data("cars"), lambda_=0.1, solver="gd").plot_trace()
        """
        return path_figures.plot_trace(self._choose(s), ax)

    @checked
    def report(self, path: Any, *, title: str | None = None, include: Any = (), s: Any = None) -> None:
        """Write one self-contained HTML file for co-authors.

        It gives the rows, the model in words, its terms and their effects, diagnostics, and last the technical details.

        Parameters
        ----------
        path : str or Path
        title : str, optional
            By default, the kind of model.
        include : list, optional
            Results of `infer`, `pool`, `validate`, `compare`, `stability`, `cv_alpha`, `modelsummary`, `emmeans` and
            the `avg_` members. Each becomes a section, which says so if it is of another fit or another `s`. So does
            any DataFrame, under the heading in its ``attrs["title"]``. A validation of this model leads, and replaces
            the training rows' curves and confusion table.
        s : float or str, optional
            The one model to describe. By default a `CV`'s own rule, and for a path "lambda.1se".

        Examples
        --------
        >>> import tempfile
        >>> from penreg import load_data, penlm
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     penlm("CONSO ~ POIDS + PUISSANCE", load_data("cars")).report(f"{folder}/cars.html")
        """
        report.report(self._model, self._cv, s, path, title, include)

    @checked
    def save(self, path: Any) -> None:
        """Write one model file, for `penreg.load`. It holds the solution at each rule, and no training rows.

        Examples
        --------
        >>> import tempfile
        >>> from penreg import load_data, penlm
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     penlm("CONSO ~ POIDS", load_data("cars")).save(f"{folder}/cars.penreg")
        """
        modelfile.save(self._model, self._cv, path)
