"""plot_smooths, surfaces and k_check."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from penreg import penglm, penlm
from tests.support import close, reference, refuses, reloaded, warns

TABLE = pd.DataFrame(reference("more_smooths")["table"])
TRIANGLE = TABLE[TABLE["x"] + TABLE["z"] < 1]


def band(ax):
    """Its lower and upper edges, if it has one."""
    for each in ax.collections:
        if "Poly" in type(each).__name__:
            return pd.DataFrame(each.get_paths()[0].vertices).groupby(0)[1].agg(["min", "max"]).to_numpy().T
    return None


def rug(ax):
    return np.array([segment[0, 0] for segment in ax.collections[-1].get_segments()])


def test_each_panel_is_its_term_with_the_rug_of_its_own_rows():
    fit = penlm(
        "y ~ s(x, by = f, k = 5) + f + s(sqrt(t)) + s(z, by = u)",
        TABLE.assign(y=TABLE["y"].mask(TABLE["u"] > 2)),
        "none",
    )
    axes, used = fit.plot_smooths(residuals=True), TABLE[TABLE["u"] <= 2]
    assert [ax.get_ylabel().split(",")[0] for ax in axes] == list(fit.smooths().index)
    x, curve = axes[1].lines[0].get_data()
    close(curve, fit.predict({"x": x, "f": "b", "t": 1, "z": 0.5, "u": 0}, type="terms")["s(x):fb"], atol=1e-10)
    close(rug(axes[1]), np.sort(used["x"][used["f"] == "b"]))
    close(axes[3].lines[1].get_data(), [used["t"] ** 0.5, fit.predict(type="terms")["s(sqrt(t))"] + fit.residuals()])
    assert axes[0].get_ylim() == axes[3].get_ylim() != axes[4].get_ylim()


def test_an_unpenalised_curves_band_is_lms():
    fit = penlm("y ~ s(x, k = 4, fx = TRUE)", TABLE, "none")
    ax = fit.plot_smooths()[0]
    rows = fit.model_matrix({"x": ax.lines[0].get_xdata()}).to_numpy()[:, 1:]
    x = fit.model_matrix().to_numpy()[:, 1:]
    errors = np.sqrt((rows @ np.linalg.inv(x.T @ x) * rows).sum(axis=1) * (fit.residuals() ** 2).sum() / 296)
    close(np.diff(band(ax), axis=0)[0], 2 * 1.968011 * errors, 1e-5)


def test_beside_a_lasso_there_is_no_band_and_a_loaded_model_draws_no_rows(tmp_path):
    fit = penlm("y ~ s(x) + u + t", TABLE, nlambda=5)
    assert band(fit.plot_smooths(s=fit.lambdas[2])[0]) is None
    assert list(fit.k_check(s=fit.lambdas[2])) == ["k", "edf", "k_index", "p_value"]
    fit = penglm("Surv(positive, w > 1) ~ s(x) + u", TABLE, "cox", "none")
    loaded = reloaded(fit, tmp_path)
    ax = loaded.plot_smooths()[0]
    close(band(ax), band(fit.plot_smooths(residuals=True)[0]))
    assert len(ax.collections) == 1
    for needs_rows in (loaded.k_check, lambda: loaded.plot_smooths(residuals=True)):
        with refuses("needs the training rows"):
            needs_rows()


def test_maps_and_random_curves_go_on_the_axes_given():
    table = TABLE.rename(columns={"x": r"$\bad{$"})
    fit = penlm(r'y ~ te(`$\\bad{$`, z, t, k = 3) + s(z, g, bs = "fs", k = 4)', table, "none")
    figure, given = pyplot.subplots(2, 2)
    axes = fit.plot_smooths(axes=given)
    figure.draw_without_rendering()  # which fails if a name is read as mathematics
    assert list(axes) == list(given.ravel()) and [ax.get_title()[:4] for ax in axes] == [*["t = "] * 3, ""]
    assert len(axes[3].lines) == 15 + 1
    with refuses("there are 4"):
        fit.plot_smooths(axes=given[0])


def test_a_surface_is_the_prediction_and_is_blank_far_from_the_rows(tmp_path):
    fit = penglm("count ~ te(x, z, k = 4) + u", TRIANGLE, "poisson", "none")
    found = fit.effect(["x", "z"], at={"u": 1}, type="response")
    shown = found.dropna()
    close(shown[["fit", "lwr", "upr"]], fit.predict(shown.assign(u=1), type="response", interval="confidence"))
    points, rows = (
        each[["x", "z"]].to_numpy() / np.ptp(TRIANGLE[["x", "z"]].to_numpy(), axis=0) for each in (found, TRIANGLE)
    )
    assert (found["fit"].isna() == (np.linalg.norm(points[:, None] - rows, axis=2).min(axis=1) > 0.1)).all()
    ax = fit.plot_effect(["x", "z"])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "z")
    with warns("not left blank"):
        assert reloaded(fit, tmp_path).effect(["x", "z"])["fit"].notna().all()


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda fit: fit.effect(["x"]), "two different columns"),
        (lambda fit: fit.effect(["x", "f"]), "Pass by='f'"),
        (lambda fit: fit.effect(["x", "z"], by="f"), "neither by nor ref"),
        (lambda fit: fit.plot_effect(["x", "z"], at={"z": 0.5}), "two values or more"),
        (lambda fit: fit.plot_smooths(), "for a formula with smooths"),
        (lambda fit: fit.k_check(), "for a formula with smooths"),
    ],
)
def test_refusals(call, message):
    with refuses(message):
        call(penlm("y ~ x * z + f", TABLE, "none"))


def test_k_check_finds_a_basis_that_is_too_small():
    table = TABLE.assign(y=np.sin(25 * TABLE["x"]) + TABLE["u"] / 2)
    small, large = (penlm(f"y ~ s(x, k = {k})", table, "none").k_check().iloc[0] for k in (5, 30))
    assert small["p_value"] == 0.001 and small["k_index"] < 0.5 and large["p_value"] > 0.2


def test_a_report_draws_each_smooth(tmp_path):
    penlm("y ~ s(t) + te(x, z, k = 3) + u", TABLE, "none").report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(f'alt="{each}"' in page for each in ("Smooth s(t)", "Smooth te(x,z)", "Effect of u"))


def test_a_band_allows_only_for_its_own_smoothness():
    """The last level's curve can mimic the shared line, but the doubt in its strength must not widen the others."""
    random = np.random.default_rng(0)
    x, f = random.random(400), np.arange(400) % 3
    table = pd.DataFrame({"x": x, "y": np.sin(4 * x) + x * f + 0.3 * random.standard_normal(400)})
    table = table.assign(f=pd.Categorical(f), o=pd.Categorical(f, [2, 0, 1], ordered=True))
    fits = [penlm(f"y ~ f + s(x) + s(x, by = {name})", table, "none") for name in "fo"]
    close(*(np.ptp(band(each.plot_smooths()[0]), axis=0).mean() for each in fits), 0.15)
    narrow, wide = (np.ptp(band(fits[0].plot_smooths(level=each)[0]), axis=0) for each in (0.5, 0.95))
    close(narrow / wide, 0.343, 0.01)
