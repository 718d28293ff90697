"""Model files."""

import io
import json
import pickle
import re
import zipfile

import numpy as np
import pandas as pd
import pytest

import penreg
from penreg import fit_matrix, load, penlm
from tests.support import CARS, MODELS, close, fit_model, refuses, short_model, simulate


def same(found, expected):
    pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected), rtol=1e-12)


def unnamed(summary):
    """A file does not name the rows that a robust loss trusts least."""
    return re.sub(r"; the most, with their weights: .*\)", "", " ".join(str(summary).split()))


def drawn(ax):
    return [line.get_xydata().tolist() for line in ax.lines]


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_answers_as_the_original(name, tmp_path):
    fit, data = short_model(name)
    for model in (fit, fit.cv(3, seed=4), fit.at("lambda.1se")):
        model.save(tmp_path / "model")
        for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
            assert type(copy) is type(model)
            assert (unnamed(copy.summary()), repr(copy)) == (unnamed(model.summary()), repr(model))
            same(copy.coef(), model.coef())
            same(copy.predict(data, ["min", "1se"]), model.predict(data, ["min", "1se"]))
            assert drawn(copy.plot_path()) == drawn(model.plot_path())
            if name == "cox":
                same(copy.survival(data[:3], "min"), model.survival(data[:3], "min"))
            if isinstance(model, penreg.CV):
                assert drawn(copy.plot()) == drawn(model.plot())


def test_rules_are_kept_and_rows_are_not(cars, tmp_path):
    fit, rules = penlm(CARS, cars, "ridge"), ["gcv", "loo", "hkb", "lw", "aic", "bic"]
    fit.save(tmp_path / "model")
    copy = load(tmp_path / "model")
    same(copy.coef(rules), fit.coef(rules))
    same(copy.coef(copy["gcv"]), fit.coef(fit["gcv"]))
    same(copy.criteria(), fit.criteria())
    assert str(copy.summary(rules)) == str(fit.summary(rules))
    copy.report(tmp_path / "report.html")
    for request in (lambda: copy.coef(0.123), lambda: copy.cv(5), lambda: copy.residuals("min"), copy.vif, copy.update):
        with refuses("training rows"):
            request()
    with zipfile.ZipFile(tmp_path / "model") as archive:
        shapes = [np.load(archive.open(name)).shape for name in archive.namelist() if name.endswith(".npy")]
    assert not any(27 in shape for shape in shapes)


@pytest.mark.parametrize(
    "arguments", [{"penalty": "none"}, {"solver": "lars"}, {"solver": "forward"}, {"solver": "gd"}]
)
def test_other_methods(cars, tmp_path, arguments):
    fit = penlm(CARS, cars, **arguments)
    fit.save(tmp_path / "model")
    copy = load(tmp_path / "model")
    assert str(copy.summary()) == str(fit.summary())
    same(copy.coef(), fit.coef())


def test_a_matrix_fit(tmp_path):
    x, y = simulate(30, 50)
    cv = fit_matrix(x, y).cv(3, by="size")
    cv.save(tmp_path / "model")
    close(load(tmp_path / "model").predict(x), cv.predict(x))
    assert load(tmp_path / "model").size_min == cv.size_min


def test_the_callers_values_are_stored_and_their_functions_asked_for(cars, tmp_path):
    def half(x):
        return x / 2

    power = 1.5  # noqa: F841
    fit = penlm("CONSO ~ half(POIDS) + I(PUISSANCE^power)", cars, lambda_=0.1)
    fit.save(tmp_path / "model")
    with refuses("calls 'half'.*functions="):
        load(tmp_path / "model")
    close(load(tmp_path / "model", {"half": half}).predict(cars), fit.fitted())


def edited(source, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target := source.with_name("edited"), "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name).decode()) if name == "model.json" else old.read(name))
    return target


def test_damaged_newer_and_edited_files(cars, tmp_path):
    penlm("CONSO ~ log(POIDS)", cars).save(file := tmp_path / "model")
    with refuses("newer format, version 99"):
        load(edited(file, lambda text: json.dumps(json.loads(text) | {"version": 99})))
    with refuses("calls 'open'"):
        load(edited(file, lambda text: text.replace("log(POIDS)", f"open('{tmp_path.as_posix()}/ran', 'w')")))
    assert not (tmp_path / "ran").exists()
    with refuses("damaged"):
        load(edited(file, lambda text: text.replace('"slopes"', '"slops"')))
    whole = file.read_bytes()
    for spoilt in (b"", whole[:-200], whole[:300] + bytes(50) + whole[350:], pickle.dumps(1)):
        file.write_bytes(spoilt)
        with refuses("damaged"):
            load(file)
    with refuses("Cannot open"):
        load(tmp_path / "absent")


def test_a_failed_save_leaves_the_old_file(cars, tmp_path, monkeypatch):
    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(np, "save", full_disk)
    with refuses("No space left"):
        penlm(CARS, cars).save(tmp_path / "model")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_saving_over_a_file_keeps_its_mode(cars, tmp_path):
    (file := tmp_path / "model").touch(0o600)
    penlm(CARS, cars).save(file)
    assert file.stat().st_mode & 0o777 == 0o600


def places(thing, path=()):
    yield path
    if isinstance(thing, dict | list):
        for key in thing if isinstance(thing, dict) else range(min(len(thing), 2)):
            yield from places(thing[key], (*path, key))


@pytest.mark.parametrize("name", ["gaussian", "cox", "multinomial", "huber"])
def test_a_field_of_the_wrong_type_is_refused_on_loading(name, tmp_path):
    fit, data = fit_model(name, nlambda=3)
    fit.save(file := tmp_path / "model")
    with zipfile.ZipFile(file) as archive:
        text = archive.read("model.json")
    for *parents, key in filter(None, places(json.loads(text))):
        if key in ("written_by", "offset") or {"rules", "classes"} & set(parents):  # any text is valid in most of these
            continue
        content = holder = json.loads(text)
        for parent in parents:
            holder = holder[parent]
        holder[key] = 1.5 if isinstance(holder[key], str) else "x"
        try:
            copy = load(edited(file, lambda _, content=content: json.dumps(content)))
        except penreg.PenregError:
            continue
        same(copy.predict(data, "min"), fit.predict(data, "min"))
        assert str(copy.summary())


def test_a_shortened_array_is_refused_on_loading(cars, tmp_path):
    penlm(CARS, cars, nlambda=4).save(file := tmp_path / "model")
    with zipfile.ZipFile(file) as old:
        members = {name: old.read(name) for name in old.namelist()}
    for short in members.keys() - {"model.json"}:
        array = np.load(io.BytesIO(members[short]))
        if array.size:
            np.save(buffer := io.BytesIO(), array[:-1])
            with zipfile.ZipFile(tmp_path / "edited", "w") as new:
                for name, content in (members | {short: buffer.getvalue()}).items():
                    new.writestr(name, content)
            with refuses("damaged"):
                load(tmp_path / "edited")


@pytest.mark.parametrize("part", ["variables", "terms"])
def test_a_file_that_lost_a_variable_or_a_term_is_refused(part, cars, tmp_path):
    penlm(CARS, cars, nlambda=4).save(file := tmp_path / "model")

    def without_first(text):
        content = json.loads(text)
        del content["recipe"][part][0]
        return json.dumps(content)

    with refuses("damaged"):
        load(edited(file, without_first))
