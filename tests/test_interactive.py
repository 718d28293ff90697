"""The command line, IPython, and the public surface."""

import inspect
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import penreg
from penreg import penlm
from penreg.__main__ import main
from penreg.resampling import parallel
from tests.support import CARS

ROOT = Path(__file__).parents[1]


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True, check=True).stdout


def test_the_command_prints_the_summary(cars):
    assert python("-m", "penreg", CARS, "cars", "--penalty", "ridge") == f"{penlm(CARS, cars, 'ridge').summary()}\n"


def test_the_command_on_a_file(birthwt, tmp_path, capsys):
    birthwt.to_csv(file := tmp_path / "births.csv", sep=";", index=False)
    assert main(["low ~ lwt", str(file), "--family", "binomial", "--report", str(tmp_path / "out.html")]) == 0
    assert "Lasso logistic regression" in capsys.readouterr().out
    assert "ROC curve" in (tmp_path / "out.html").read_text("utf-8")
    assert main(["low ~ lw", str(file)]) == 2
    assert capsys.readouterr().err == "penreg: error: 'lw' is not a column of the data. Did you mean 'lwt'?\n"


def test_importing_loads_nothing_heavy():
    loaded = python("-c", "import sys, penreg; print(*sys.modules)").split()
    assert not {"matplotlib", "statsmodels", "sklearn", "dask", "scipy.stats", "joblib", "numba"} & set(loaded)


def test_a_small_fit_without_a_penalty_compiles_nothing():
    fit = "penreg.penglm('low ~ lwt + race', penreg.load_data('birthwt'), family, 'none').summary()"
    script = f"import sys, penreg; [{fit} for family in ('gaussian', 'binomial')]; print(*sys.modules)"
    assert "numba" not in python("-c", script).split()


def test_completion_in_ipython():
    script = f"""
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
shell.run_cell('import penreg; fit = penreg.penlm("{CARS}", penreg.load_data("cars"))').raise_error()
print(*shell.complete(None, 'fit["lam')[1])
"""
    assert python("-c", script).split() == ["lambda.1se", "lambda.min"]


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_the_public_surface():
    shared = """assess at bootstrap coef confusion fitted lambda_1se lambda_min lambdas plot_path plot_roc plot_trace
        predict report residuals save selected summary survival tidy to_statsmodels trace
        effect infer model_matrix plot_effect plot_survival validate plot
        smooths ranef VarCorr absorbed avg_comparisons avg_slopes avg_predictions logLik AIC BIC vcov drop1 influence
        plot_diagnostics risk plot_risk emmeans plot_coef plot_smooths k_check var_power"""
    of_fit = """adaptive agghoo alpha confint criteria cv cv_alpha dev_ratio df formula kkt nobs plot_criterion relax
        stability update vif cv_gamma theta zph"""
    of_cv = "cvm cvsd fit foldid nzero predict_held_out size_1se size_min type_measure"
    assert public(penreg.Fit) == {*shared.split(), *of_fit.split()}
    assert public(penreg.CV) == {*shared.split(), *of_cv.split()}
    assert public(penreg) == {*penreg.__all__, "simulate", "sklearn"}
    for owner in (penreg, penreg.simulate, penreg.sklearn, penreg.Fit, penreg.CV):
        for name in public(owner):
            member = getattr(owner, name)
            assert (">>>" if callable(member) else ".") in inspect.getdoc(member), name


def test_completion_offers_only_what_applies(cars, birthwt, lung):
    lasso = penlm(CARS, cars, lambda_=0.1)
    cox = penreg.penglm("Surv(time, status) ~ age", lung, "cox", "none")
    mixed = penreg.penglm("low ~ lwt + (1 | race)", birthwt, "binomial", "none")
    assert {"plot_coef", "relax", "infer", "stability", "AIC", "emmeans"} <= public(lasso)
    assert {"survival", "zph", "confint", "drop1"} <= public(cox)
    assert {"ranef", "VarCorr", "confusion", "plot_roc"} <= public(mixed)
    assert len(public(penreg.Fit) - public(lasso)) >= 17
    arguments = {"cv_alpha": [[1]], **{name: [lung] for name in ("survival", "plot_survival", "risk", "plot_risk")}}
    for fit in (lasso, cox, mixed):
        for name in public(penreg.Fit) - public(fit):
            if getattr(fit, name) is not None:
                with pytest.raises(penreg.PenregError):
                    getattr(fit, name)(*arguments.get(name, []))


def test_a_missing_member_says_where_to_look(cars):
    fit = penlm(CARS, cars)
    for owner, name, hint in [(fit, "plots", "'plot'"), (fit, "coef_", "coef"), (fit.cv(), "df", "cv.fit.df")]:
        with pytest.raises(AttributeError, match=hint):
            getattr(owner, name)


def test_long_work_shows_one_progress_bar(cars, capsys, monkeypatch):
    fit = penlm(CARS, cars).adaptive()
    fit.cv(3)
    assert "folds" not in capsys.readouterr().err
    monkeypatch.setattr(parallel, "QUIET_SECONDS", 0)
    fit.cv(4)
    assert "folds" not in capsys.readouterr().err  # a log gets none
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    fit.cv(4)
    bars = capsys.readouterr().err
    assert "1/4" in bars
    assert "/10" not in bars  # the pilot's folds, within each of these


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_stops_a_fit():
    script = """
import signal, numpy as np, penreg
signal.signal(signal.SIGINT, signal.default_int_handler)
x = np.random.default_rng(0).standard_normal((20000, 50))
penreg.fit_matrix(x[:50], x[:50, 0], lambda_=0.1, solver="sgd")
print(flush=True)
penreg.fit_matrix(x, x[:, 0], lambda_=0.1, solver="sgd", control={"epochs": 10**9})
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, text=True, **pipes) as process:
        try:
            process.stdout.readline()
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")
        finally:
            process.kill()


def test_a_damaged_cache_is_compiled_afresh(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    script = (
        "from penreg.compiled import kernels as k; k('penalties.elastic_net_kernels').violations; print('compiled')"
    )
    python("-c", script)
    files = list(tmp_path.rglob("*.nb?"))
    for file in files:
        file.write_bytes(file.read_bytes()[:40])
    assert files and python("-c", script).strip() == "compiled"
