"""What was released keeps working. The files here are never rewritten.

Those in v1/ were written by commit 88093e8, and the others by the commit that added them.
"""

import json
from pathlib import Path

import pytest

from tests.released import cases

HERE = Path(__file__).parent
ANSWERS = {version: json.loads((HERE / version / "answers.json").read_text()) for version in cases.BY_VERSION}
SOLVED_TO = 2e-5  # two solvers that both meet tol agree about this well
ROUNDING = 1e-10


def agree(found, frozen, rtol, where=""):
    if isinstance(frozen, dict):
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


@pytest.mark.parametrize(("version", "name"), [(version, name) for version in ANSWERS for name in ANSWERS[version]])
def test_a_file_gives_its_frozen_answers(version, name, tmp_path):
    frozen, model = ANSWERS[version][name], cases.load(HERE / version / f"{name}.penreg")
    model.save(tmp_path / "again")
    for each in (model, cases.load(tmp_path / "again")):
        found = cases.answers(each, cases.new_rows(name), only=frozen)
        for question, answer in frozen.items():
            if is_printed(question):  # the words may change, and figures may be added
                assert set(answer) <= set(found[question]), question
            else:
                agree(found[question], answer, ROUNDING, question)


@pytest.mark.filterwarnings("ignore::penreg.PenregWarning")
@pytest.mark.parametrize("name", cases.CASES)
def test_a_new_fit_gives_the_released_numbers_and_saves_them(name, tmp_path):
    frozen = {question: answer for question, answer in ANSWERS["v1"][name].items() if not is_printed(question)}
    cases.CASES[name][0]().save(tmp_path / "model")
    found = cases.answers(cases.load(tmp_path / "model"), cases.new_rows(name), only=frozen)
    if name == "family-multinomial":  # the release solved a singular system for this edf, and kept four digits
        agree(found.pop("criteria"), frozen.pop("criteria"), 1e-4)
    agree(found, frozen, SOLVED_TO)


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
