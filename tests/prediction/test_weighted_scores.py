"""New rows are scored with the weights and offsets that the fit named."""

import numpy as np
import pytest

from penreg import fit_matrix, penglm
from tests.support import close, refuses, reloaded, warns, with_weights

BIRTHS = with_weights("birthwt").assign(shift=np.linspace(-1, 1, 189))
OLD, NEW = BIRTHS[::2], BIRTHS[1::2]


@pytest.mark.parametrize("loaded", [False, True])
def test_every_score_takes_the_columns_of_the_fit(loaded, tmp_path):
    fit = penglm("low ~ lwt + smoke", OLD, "binomial", "none", weights="w", offset="shift")
    fit = reloaded(fit, tmp_path) if loaded else fit
    p, y, w = (np.asarray(each, float) for each in (fit.predict(NEW, type="response"), NEW["low"], NEW["w"]))
    pairs = np.outer(w * y, w * (1 - y))
    auc = (pairs * (p[:, None] > p)).sum() / pairs.sum()
    scores = fit.assess(NEW).iloc[0]
    close(scores[["auc", "brier"]], [auc, np.average((y - p) ** 2, weights=w)])
    close(fit.validate(NEW).table.loc[["auc", "brier"]].iloc[:, 1], scores[["auc", "brier"]])
    close(fit.confusion(NEW), [[w[((p > 0.5) == said) & (y == true)].sum() for true in (0, 1)] for said in (0, 1)])
    assert f"AUC {auc:.3f}" in fit.plot_roc(NEW).get_legend().get_texts()[0].get_text()
    close(fit.assess(NEW, weights=np.ones(len(NEW)))["brier"], np.mean((y - p) ** 2))


def test_the_training_table_scores_as_the_training_rows():
    fit = penglm("I(pmin(ftv, 4) / 4) ~ lwt", BIRTHS.assign(trials=4), "binomial", "none", weights="trials")
    close(fit.confusion(BIRTHS.assign(trials=4)), fit.confusion())
    fit = penglm("low ~ lwt + smoke", BIRTHS, "binomial", "none", weights="w")
    close(fit.assess(BIRTHS), fit.assess())
    counts = fit.confusion().to_numpy()
    close(1 - counts.trace() / counts.sum(), fit.assess()["class"])


def test_weights_and_offsets_that_new_rows_lack_are_said():
    fit = penglm("low ~ lwt", OLD, "binomial", "none", weights="w")
    for score in (fit.assess, fit.confusion, fit.plot_roc, fit.validate):
        with warns("no column 'w', so the new rows are scored unweighted"):
            score(NEW.drop(columns="w"))
    x, y = OLD[["lwt"]].to_numpy(), OLD["bwt"].to_numpy()
    with warns("they were not a column"):
        fit_matrix(x, y, weights=OLD["w"].to_numpy()).assess(x, y=y)
    with refuses("Pass offset="):
        fit.update(offset=OLD["shift"]).assess(NEW)
