"""What was released keeps working. The files here are never rewritten.

Those in v1/ were written by commit 88093e8, and the others by the commit that added them.
"""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.released import cases
from tests.support import sentences

HERE = Path(__file__).parent
ANSWERS = {version: json.loads((HERE / version / "answers.json").read_text()) for version in cases.BY_VERSION}
SOLVED_TO = 2e-5  # two solvers that both meet tol agree about this well
ROUNDING = 1e-10
POOLED = 1e-3  # a file pools the risk sets behind a Cox curve's limits

WRONG_DEVIANCE = ("smooth-bases", "smooth-surfaces")  # in version 3
KNOWN_GROUPS = {  # limits for these need each group's means, which version 3 held
    "smooth-random": ("confidence interval", "average"),
    "random-slopes": ("confidence interval", "prediction interval", "average"),
}
RANDOM_EFFECTS = ("smooth-random", "smooth-lasso", "random-slopes")  # which an average now integrates out
BANDS = ("confidence interval", "prediction interval", "effect", "average")  # which now allow for the smoothness
MOVED = {  # the answers that a later release changed on purpose, as the changelog says
    **{("v3", name): ("dev_ratio", "criteria", *BANDS) for name in WRONG_DEVIANCE},
    **{("v3", name): questions for name, questions in KNOWN_GROUPS.items()},
    ("v3", "smooth-random"): ("",),  # every answer, since a GLM's variances are now those of maximum likelihood
    ("v3", "random-slopes"): (*KNOWN_GROUPS["random-slopes"], "logLik", "AIC", "BIC", "confint"),
    ("v3", "smooth-lasso"): ("average",),
    **{("v4", name): (*BANDS, "ranef") for name in ("smooth-bases", "smooth-random", "random-factor")},
    **{("v1", name): ("",) for name in ("penalty-ridge", "solver-cd", "solver-svd")},  # cv() carries their grid on
}


def agree(found, frozen, rtol, where=""):
    if isinstance(frozen, dict):
        if len(found.get("columns", ())) > (count := len(frozen.get("columns", ()))):  # new columns come last
            found = found | {"columns": found["columns"][:count], "values": [row[:count] for row in found["values"]]}
        assert found.keys() == frozen.keys(), where
        for key in frozen:
            agree(found[key], frozen[key], rtol, f"{where}/{key}")
    elif isinstance(frozen, list):
        assert len(found) == len(frozen), where
        for one, other in zip(found, frozen):
            agree(one, other, rtol, where)
    elif isinstance(frozen, float):
        assert found == pytest.approx(frozen, rel=rtol, abs=rtol / 10, nan_ok=True), where
    else:
        assert found == frozen, where


def is_printed(question):
    return question.startswith(("summary", "repr"))


def outside_bases(answer):
    """A table without a smooth's own coefficients, whose basis comes from eigenvectors that vary by machine."""
    if not isinstance(answer, dict):
        return answer
    kept = [at for at, name in enumerate(answer["index"]) if not re.fullmatch(r"(s|te)\(.*\.\d+", str(name))]
    return answer | {key: [answer[key][at] for at in kept] for key in ("index", "values")}


def check(model, name, frozen, rtol, shown=lambda answer: answer):
    found = cases.answers(model, cases.new_rows(name), only=frozen)
    for question, answer in frozen.items():
        if is_printed(question):  # the words may change, and figures may be added
            assert set(answer) <= set(found[question]), question
        else:
            agree(shown(found[question]), shown(answer), rtol.get(question, rtol[None]), question)


def without(frozen, *starts):
    return {question: answer for question, answer in frozen.items() if not question.startswith(starts)}


@pytest.mark.parametrize(("version", "name"), [(version, name) for version in ANSWERS for name in ANSWERS[version]])
def test_a_file_gives_its_frozen_answers(version, name):
    frozen, model = ANSWERS[version][name], cases.load(HERE / version / f"{name}.penreg")
    if version == "v3" and name in WRONG_DEVIANCE:
        assert np.isnan(model.dev_ratio).all() and "are unknown" in sentences(model.summary())
        frozen = without(frozen, "dev_ratio", "criteria", "summary")
    if version == "v3" and name in RANDOM_EFFECTS:
        frozen = without(frozen, "average")
    check(model, name, frozen, {None: ROUNDING})


@pytest.mark.parametrize(("version", "name"), [(version, name) for version in ANSWERS for name in ANSWERS[version]])
def test_saving_a_file_again_drops_only_what_gives_back_rows(version, name, tmp_path):
    frozen = ANSWERS[version][name]
    if version == "v3" and name in WRONG_DEVIANCE:
        frozen = without(frozen, "dev_ratio", "criteria", "summary")
    if "huber" in name:  # whose summary named rows
        frozen = without(frozen, "summary")
    if version == "v3" and name in KNOWN_GROUPS:
        frozen = without(frozen, *KNOWN_GROUPS[name])
    if version == "v3" and name in RANDOM_EFFECTS:
        frozen = without(frozen, "average")
    cases.load(HERE / version / f"{name}.penreg").save(tmp_path / "again")
    check(cases.load(tmp_path / "again"), name, frozen, {None: ROUNDING, "limits": POOLED})


@pytest.mark.filterwarnings("ignore::penreg.PenregWarning")
@pytest.mark.parametrize(
    ("version", "name"), [(version, name) for version in ANSWERS for name in cases.BY_VERSION[version]]
)
def test_a_new_fit_gives_the_released_numbers_and_saves_them(version, name, tmp_path):
    frozen = without(ANSWERS[version][name], "summary", "repr", *MOVED.get((version, name), ()))
    cases.BY_VERSION[version][name][0]().save(tmp_path / "model")
    # The first release solved a singular system for the multinomial's edf, and kept four digits.
    rtol = {None: SOLVED_TO, "limits": POOLED, "criteria": 1e-4 if name == "family-multinomial" else SOLVED_TO}
    check(cases.load(tmp_path / "model"), name, frozen, rtol, outside_bases)


def test_a_seed_gives_the_released_folds_and_resamples():
    agree(cases.seeded(), json.loads((HERE / "v1/seeded.json").read_text()), SOLVED_TO)


@pytest.mark.parametrize("version", ANSWERS)
def test_released_calls_keep_their_arguments(version):
    today = cases.signatures()
    for name, frozen in json.loads((HERE / version / "signatures.json").read_text()).items():
        assert name in today
        if frozen is not None:
            assert [each for each in today[name] if each in frozen] == frozen, name
            added = [each for each in today[name] if each not in frozen]
            assert all(kind == "KEYWORD_ONLY" and "empty" not in default for _, kind, default in added), name
