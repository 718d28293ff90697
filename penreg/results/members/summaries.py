"""Summaries, plots and files."""

from __future__ import annotations

from typing import Any

from penreg import modelfile
from penreg.keywords import checked
from penreg.results import path_figures, report, summary
from penreg.results.members.coefficients import CoefficientMethods
from penreg.results.summary import Summary


class SummaryMethods(CoefficientMethods):
    @checked
    def summary(self, s: Any = None) -> Summary:
        """The call, the rows used, how lambda was chosen, the coefficients and measures of fit.

        With no `s`, a path shows "lambda.min" and "lambda.1se" side by side. Penalised coefficients get no
        p-values. With ``penalty="none"`` this is R's summary.lm or summary.glm.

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
        return summary.summarise(self._model, self._cv, s)

    @checked
    def plot_path(self, xvar: str = "lambda", *, ax: Any = None) -> Any:
        """Plot the standardised coefficients along the path, and return the Axes.

        Parameters
        ----------
        xvar : {"lambda", "norm", "dev", "df"}
            Lambda, the L1 norm, the deviance explained, or the count of non-zero slopes.
        ax : matplotlib.axes.Axes, optional

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> ax = penlm("progression ~ .", load_data("diabetes")).plot_path()
        """
        return path_figures.plot_path(self._model, self._cv, xvar, ax)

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
    def report(self, path: Any, *, title: str | None = None, include: Any = ()) -> None:
        """Write one self-contained HTML file for co-authors.

        It gives the rows, the model in words, its terms and their effects, diagnostics, and last the technical details.

        Parameters
        ----------
        path : str or Path
        title : str, optional
            By default, the kind of model.
        include : list, optional
            Results of `infer`, `pool`, `validate`, `compare`, `stability`, `modelsummary`, `emmeans` and the `avg_`
            members. Each becomes a section.

        Examples
        --------
        >>> import tempfile
        >>> from penreg import load_data, penlm
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     penlm("CONSO ~ POIDS + PUISSANCE", load_data("cars")).report(f"{folder}/cars.html")
        """
        report.report(self._model, self._cv, path, title, include)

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
