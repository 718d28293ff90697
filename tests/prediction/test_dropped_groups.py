"""An absorbed group that the fit dropped as perfect is predicted at its limit."""

import numpy as np
import pandas as pd
import pytest

from penreg import penglm
from tests.support import close, refuses, reloaded, warns

RANDOM = np.random.default_rng(3)
PANEL = pd.DataFrame(
    {"id": np.repeat(np.arange(8), 20), "year": np.tile(np.arange(20), 8), "x": RANDOM.normal(size=160)}
)
PANEL["count"] = RANDOM.poisson(5, 160) * (PANEL["id"] != 0)
PANEL["event"] = np.select([PANEL["id"] == 0, PANEL["id"] == 1], [0, 1], (PANEL["id"] + PANEL["year"]) % 2)


@pytest.mark.parametrize(
    ("left", "family", "link"),
    [
        ("count", "poisson", None),
        ("count", "poisson", "sqrt"),
        ("event", "binomial", None),
        ("event", "binomial", "probit"),
    ],
)
def test_the_training_table_is_predicted_whole(left, family, link, tmp_path):
    fit = penglm(f"{left} ~ x | id", PANEL, family, "none", link=link)
    expected = fit.fitted().reindex(PANEL.index).fillna(PANEL[left])
    assert len(fit.fitted()) == (140 if left == "count" else 120)
    for each in (fit, reloaded(fit, tmp_path)):
        for unseen in ("error", "average", "na"):
            close(each.predict(PANEL, type="response", unseen=unseen), expected, atol=1e-12)
        assert each.predict(PANEL)[0] == (0 if link == "sqrt" else -np.inf)
        with refuses("level '99', which the training rows lacked"):
            each.predict(PANEL.assign(id=99))


def test_other_questions_about_those_rows():
    fit = penglm("count ~ x | id", PANEL, "poisson", "none")
    close(fit.avg_slopes(newdata=PANEL).tidy()["estimate"], fit.avg_slopes().tidy()["estimate"])
    close(fit.avg_predictions(newdata=PANEL).tidy()["estimate"], PANEL["count"].mean())
    assert fit.predict(PANEL, type="terms").iloc[0, 1] == -np.inf
    with warns("20 rows left out"):
        close(fit.assess(PANEL), fit.assess())
    close(fit.update(penalty="lasso", lambda_=[1, 0.01]).predict(PANEL[:20], [1, 0.01], type="response"), 0)
    with refuses("training rows lacked"):
        fit.update(subset="id > 0").predict(PANEL)


def test_a_level_that_is_perfect_only_once_others_have_gone():
    """Year 0 has only events once the zeros of id 0 go. Year 20 has only rows of the two dropped ids."""
    table = PANEL.assign(event=PANEL["event"].mask((PANEL["year"] == 0) & (PANEL["id"] > 0), 1))
    table.loc[[19, 39], "year"] = 20
    fit = penglm("event ~ x | id + year", table, "binomial", "none")
    found = fit.predict(table, type="response").drop(fit.fitted().index)
    assert len(found) == 46
    close(found, table["event"][found.index])
    with warns("1 row got no prediction"):
        assert fit.predict({"x": [0], "id": [5], "year": [20]}).isna().all()
