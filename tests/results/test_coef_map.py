"""Renaming the rows of a table of models."""

from penreg import modelsummary, penlm
from tests.support import close, refuses


def test_one_name_merges_rows_only_across_models(cars):
    names = {"POIDS": "Size", "CYLINDREE": "Size"}
    fits = [penlm(f"CONSO ~ {name}", cars, "none") for name in names]
    close(modelsummary(fits, coef_map=names).coefficients, [[fit.coef().iloc[1] for fit in fits]])
    with refuses("both 'POIDS' and 'CYLINDREE' the name 'Size', and the model full"):
        modelsummary({"one": fits[0], "full": fits[0].update(". ~ . + CYLINDREE")}, coef_map=names)
