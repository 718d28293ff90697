"""How far the estimates and the predictions can be trusted."""

from __future__ import annotations

from typing import Any

from penreg.keywords import checked
from penreg.results import unpenalised
from penreg.results.bootstrap import Bootstrap
from penreg.results.members.choosing import Choosing


class Checking(Choosing):
    @checked
    def bootstrap(
        self, s: Any = None, *, n: int = 1000, groups: Any = None, seed: int | None = 0, n_jobs: int | None = None
    ) -> Bootstrap:
        """Refit at one lambda on `n` resamples of the rows, or of whole `groups`, given as in `Fit.cv`.

        Returns
        -------
        Bootstrap
            With `draws`, `summary()` and `plot()`.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("CONSO ~ POIDS", load_data("cars"), "ridge").bootstrap(s=0.1, n=50).draws.shape
        (50, 2)
        """
        return Bootstrap(self._model, self._choose_one(s, "bootstrap()").path, n, groups, seed, n_jobs)

    @checked
    def to_statsmodels(self, s: Any = None) -> Any:
        """statsmodels' results for the unpenalised model on the columns selected at `s`, for diagnostics.

        It warns that its p-values ignore the selection.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> fit = penlm("CONSO ~ POIDS", load_data("cars"), penalty="none")
        >>> round(float(fit.to_statsmodels().rsquared), 3)
        0.893
        """
        return unpenalised.to_statsmodels(self._model, self._choose_one(s, "to_statsmodels()"))
