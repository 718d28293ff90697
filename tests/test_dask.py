"""Dask tables give the results of the same rows in memory."""

import os
import threading
from pathlib import Path

import cloudpickle
import dask
import dask.array
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from penreg import penglm, penlm
from tests.support import close, refuses

RIGHT = "a + log(b) + g * flag + factor(k)"


@pytest.fixture(scope="module")
def table():
    """Sorted by level, so that no partition holds them all; the first has no complete row."""
    random, n = np.random.default_rng(0), 900
    data = pd.DataFrame(
        {"a": random.standard_normal(n) + 1e6, "b": random.random(n) + 0.5, "w": random.integers(3, size=n)}
    )
    data = data.assign(g=np.repeat(["z", "m", "b"], n // 3), flag=random.random(n) < 0.4, k=np.arange(n) // 500)
    eta = data["a"] - 1e6 + (data["g"] == "m") - data["flag"]
    data = data.assign(y=eta + random.standard_normal(n), count=random.poisson(np.exp(eta / 3)), fold=np.arange(n) % 3)
    data["event"] = np.where(data["y"] > 0, "yes", "no")
    return data.assign(b=data["b"].mask((data.index < 150) | (data.index % 50 == 0)))


@pytest.fixture
def lazy(table):
    with dask.config.set(scheduler="synchronous"):
        yield dd.from_pandas(table, npartitions=6)


def assert_same(found, expected):
    assert found.nobs == expected.nobs
    close(found.lambdas, expected.lambdas, 1e-6)
    assert list(found.coef().index) == list(expected.coef().index)
    close(found.coef(standardized=True), expected.coef(standardized=True), 1e-5, 1e-5)
    close(found.dev_ratio, expected.dev_ratio, atol=1e-6)


@pytest.mark.parametrize(
    "arguments",
    [{}, {"penalty": "ridge"}, {"penalty": "none"}, {"penalty": "group", "contrasts": "sum"},
     {"alpha": 0.5, "weights": "w", "offset": "k", "lower_limits": {"flag": -0.2}, "penalty_factor": {"g": 0}}],
)  # fmt: skip
def test_least_squares(table, lazy, arguments):
    found, expected = (penlm(f"y ~ {RIGHT}", data, **arguments) for data in (lazy, table))
    assert_same(found, expected)
    for how in ({"seed": 3}, {"foldid": "fold", "type_measure": "mae"}):
        close(found.cv(**how).tidy(), expected.cv(**how).tidy(), 1e-5)
    assert "dropped for missing values (log(b)" in str(found.summary())


@pytest.mark.parametrize(("family", "left"), [("binomial", "event ~"), ("poisson", "count ~ offset(log(b)) +")])
def test_other_families(table, lazy, family, left):
    found, expected = (penglm(f"{left} {RIGHT}", data, family, weights="w") for data in (lazy, table))
    assert_same(found, expected)
    assert found.kkt.max() <= 1e-6
    close(found.assess()["deviance"], expected.assess()["deviance"], 1e-6)
    found, expected = (fit.update(lambda_=[0.1, 0.01]) for fit in (found, expected))
    close(found.cv(2).tidy(), expected.cv(2).tidy(), 1e-5)


@pytest.mark.parametrize("order", ["fold", "g", "y"])
def test_a_pilot_on_untypical_partitions_does_no_harm(table, lazy, order):
    sorted_rows = dd.from_pandas(table.dropna().sort_values(order, ignore_index=True), npartitions=12)
    found, expected = (penglm(f"event ~ {RIGHT}", data, "binomial", nlambda=8) for data in (sorted_rows, table))
    assert_same(found, expected)


def test_predictions_are_lazy(table, lazy):
    fit = penglm(f"event ~ {RIGHT}", table, "binomial", lambda_=0.01)
    for kind in ("response", "class"):
        found = fit.predict(lazy, type=kind)
        assert isinstance(found, dd.Series)
        pd.testing.assert_series_equal(found.compute(), fit.predict(table, type=kind), check_dtype=False)


def test_sgd_streams(table, lazy):
    found = penglm(f"event ~ {RIGHT}", lazy, "binomial", lambda_=0.02, solver="sgd")
    expected = penglm(f"event ~ {RIGHT}", table, "binomial", lambda_=0.02).predict()
    close(found.predict(table)[expected.index], expected, atol=0.01)


def test_the_number_of_passes(lazy):
    reads = []
    counted = lazy.map_partitions(lambda part: reads.append(1) or part, meta=lazy._meta)
    fit = penlm(f"y ~ {RIGHT}", counted)
    assert len(reads) == 2 * 6
    fit.summary()
    assert len(reads) == 3 * 6
    for family, left in [("binomial", "event ~"), ("poisson", "count ~ offset(log(b)) +")]:
        reads.clear()
        penglm(f"{left} {RIGHT}", counted, family)
        assert len(reads) <= 10 * 6


def test_folds_share_their_passes(table, lazy):
    reads = []
    counted = lazy.map_partitions(lambda part: reads.append(1) or part, meta=lazy._meta)
    formula = f"count ~ offset(log(b)) + {RIGHT}"
    found, expected = (penglm(formula, data, "poisson", weights="w", lambda_=[0.1, 0.01]) for data in (counted, table))
    reads.clear()
    close(found.cv(8).tidy(), expected.cv(8).tidy(), 1e-5)
    assert len(reads) <= 12 * 6


def test_a_pass_that_fails_leaves_no_fold_waiting(lazy):
    allowed, threads = [np.inf], threading.active_count()

    def read(part):
        allowed[0] -= 1
        if allowed[0] < 0:
            raise OSError("The disk is gone.")
        return part

    fit = penglm(f"event ~ {RIGHT}", lazy.map_partitions(read, meta=lazy._meta), "binomial", lambda_=[0.1, 0.01])
    allowed[0] = 3 * 6
    with pytest.raises(OSError, match="disk is gone"):
        fit.cv(3)
    assert threading.active_count() <= threads


def test_random_folds_do_not_grow_the_graph(lazy):
    sizes = []

    def get(graph, keys, **arguments):
        sizes.append(len(cloudpickle.dumps(graph)))
        return dask.get(graph, keys)

    for rows in (600, 60_000):
        columns = dask.array.random.default_rng(0).normal(size=(rows, 3), chunks=(rows // 3, 3))
        fit = penlm("y ~ .", dd.from_dask_array(columns, ["y", "a", "b"]), lambda_=[1, 0.1, 0])
        with dask.config.set(scheduler=get):
            fit.cv()
    assert sizes[-1] < 1.1 * sizes[0]


def test_what_needs_all_rows_is_refused_by_name(table, lazy):
    for term in ("poly(a, 2)", "ns(a, 3)", "scale(a)", "cut(a, 3)", "I(a - mean(a))"):
        with refuses(r"In (poly|ns|scale|cut|mean)\(a.*all rows at once"):
            penlm(f"y ~ {term}", lazy)
    exact = "y ~ bs(b, knots = 1, Boundary.knots = c(0, 2)) + cut(b, c(0, 1, 2))"
    assert_same(penlm(exact, lazy, lambda_=[0.1, 0.01]), penlm(exact, table, lambda_=[0.1, 0.01]))
    with refuses("not for multinomial"):
        penglm("g ~ a", lazy, "multinomial")
    with refuses("rows in memory"):
        penlm("y ~ a", lazy).bootstrap(0.1)


@pytest.fixture
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings, silence_logs=50) as cluster, Client(cluster) as client:
        yield client


def test_a_fit_survives_the_loss_of_a_worker(table, client, tmp_path):
    def crash_once(part, folder):
        with open(Path(folder, "reads"), "a") as log:
            log.write(".")
        if Path(folder, "reads").stat().st_size > 20 and not Path(folder, "crashed").exists():
            Path(folder, "crashed").touch()
            os._exit(1)
        return part

    lazy = dd.from_pandas(table, npartitions=6)
    found = penglm(f"event ~ {RIGHT}", lazy.map_partitions(crash_once, str(tmp_path), meta=lazy._meta), "binomial")
    assert (tmp_path / "crashed").exists()
    assert_same(found, penglm(f"event ~ {RIGHT}", table, "binomial"))


def test_resamples_spread_over_a_cluster(table, client):
    fit = penlm(f"y ~ {RIGHT}", table)
    for result in (lambda: fit.cv(4).cvm, lambda: fit.bootstrap(0.1, n=8).draws, lambda: fit.agghoo(3).coef()):
        before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
        with joblib.parallel_config(backend="dask"):
            found = result()
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before
        close(found, result(), 1e-10)
