"""The tests and intervals of Firth's fit, against logistf."""

import json

import numpy as np
import pandas as pd

import penreg
from tests.support import REFERENCE, close, refuses

R = json.loads((REFERENCE / "firth.json").read_text())


def test_tests_and_intervals_are_logistfs(birthwt, tmp_path):
    fit = penreg.penglm("low ~ I(lwt / 100) + race + ht + I(bwt < 1500)", birthwt, "binomial", "firth")
    table, expected = fit.infer().tidy(), np.array(R["table"])
    close(table[["estimate", "p_value", "conf_low", "conf_high"]], expected, 1e-5)
    close(fit.summary().coefficients["Pr(>|z|)"], expected[:, 1], 1e-5)
    close(fit.confint(), expected[:, 2:], 1e-5)
    close([fit.infer().anova(**each).loc["race", "p_value"] for each in ({}, {"type": 3})], [R["race"]] * 2, 1e-5)
    pair = fit.emmeans("ht").pairs().tidy()
    close(pair[["estimate", "p_value", "conf_low", "conf_high"]], expected[[4]], 1e-5)
    wald = fit.infer(vcov="classical").tidy()
    close(wald["statistic"], table["estimate"] / table["std_error"])

    fit.update().save(tmp_path / "model")
    loaded = penreg.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.infer().tidy(), table)
    close(loaded.confint(), expected[:, 2:], 1e-5)
    with refuses("training rows"):
        loaded.infer(level=0.9)
