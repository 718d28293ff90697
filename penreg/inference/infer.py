"""From the arguments of infer() to its findings."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.design.groupings import RandomEffect
from penreg.design.smooths.term import Smooth
from penreg.errors import PenregError, listing
from penreg.inference import wording
from penreg.inference.double_selection import Adjusted, DoubleSelection, Separated, TooManyControls
from penreg.inference.findings import Coefficient, Findings, TermTest
from penreg.inference.firth import FirthProfile
from penreg.inference.mixed_selection import MixedSelection
from penreg.inference.type3 import type3_hypothesis
from penreg.losses.equations import CR2
from penreg.losses.protocols import Inferable, WorkingWeights
from penreg.model.coefficients import leading_names
from penreg.model.model import Model
from penreg.model.posterior import IntervalRequest, check_gates, has_standard_errors
from penreg.model.ratios import ratio_steps
from penreg.model.sentences import data_lines, method_name
from penreg.model.stored import stored
from penreg.posterior.normal import Posterior, Undetermined
from penreg.problem.grouped import GroupedProblem
from penreg.resampling.parallel import run_all

WORTH_THREADS = 10**6  # values in a design; below this a term is mostly Python


class Question(NamedTuple):
    label: str
    shown: Array  # columns
    tested: Array  # those too of every interaction that contains it
    family: Array  # those of its whole term, and of those interactions
    marginal: Array  # those of the other terms that any of these contain


def _questions(model: Model, terms: Any) -> list[Question]:
    layout = model.layout
    columns_of: list[list[int]] = [[] for _ in layout.term_labels]
    for column, term in enumerate(layout.term_of):
        columns_of[term].append(column)

    def columns(terms: Any) -> Array:
        return np.array([column for term in sorted(terms) for column in columns_of[term]], np.int64)

    def question(term: int, column: Array | None = None) -> Question:
        outer = layout.terms_containing(term)
        marginal = columns({inner for each in outer for inner in layout.terms_within(each)} - set(outer))
        if column is None:
            return Question(layout.term_labels[term], columns([term]), columns(outer), columns(outer), marginal)
        return Question(layout.names[column[0]], column, column, columns(outer), marginal)

    count = len((layout if model.estimator.is_full_model else layout.ordinary).term_labels)
    if terms is None:
        return [question(term) for term in range(count)]
    names = [terms] if isinstance(terms, str) or not np.iterable(terms) else list(terms)
    if not names:
        raise PenregError("terms is empty. Name a term, or leave it out for all of them.")
    found = [(layout.columns_named("terms", name), layout.is_term(name)) for name in names]
    if smooths := [name for name, (own, _) in zip(names, found) if layout.term_of[own[0]] >= count]:
        raise PenregError(
            f"{smooths[0]} is a smooth, and beside a penalty infer() is for the ordinary terms. To test it, refit with "
            'penalty="none".'
        )
    questions = [question(layout.term_of[own[0]], None if is_term else own) for own, is_term in found]
    return list({each.label: each for each in questions}.values())


def find(model: Model, terms: Any, asked: IntervalRequest, n_jobs: int | None, strict: bool = True) -> Findings:
    """Estimates, errors and tests. If `strict`, an estimate that rests on one row or cluster is an error."""
    questions = _questions(model, terms)
    check_gates(model, "infer()")
    if model.estimator.is_full_model:
        estimates = asked.posterior(model, "infer()", warns=strict)
        found = _of_the_fit(model, questions, estimates, asked, terms is None)
        if strict:
            lone = [
                row.name
                for row in found.coefficients
                if row.term and np.isnan(row.error) and not (np.isnan(row.estimate) or row.diverges)
            ]
            _refuse_unsupported(lone, estimates.clusters)
    else:
        found = _by_double_selection(model, questions, asked, n_jobs)
    distinct = {(row.name, row.response): row for row in found.coefficients}
    steps = ratio_steps(model, [(row.name, row.estimate) for row in distinct.values()]) if found.ratio else {}
    notes = wording.notes(model, questions, found)
    return replace(found, coefficients=list(distinct.values()), notes=notes, ratio_steps=steps)


def _refuse_unsupported(names: Sequence[str], clusters: int | None) -> None:
    if names:
        raise PenregError(
            f"The estimate of {listing(names, 4)} rests on one {'cluster' if clusters else 'row'}, so it has no robust "
            "standard error. Ask only for the other terms, with terms=, or merge rare levels."
        )


def _of_the_fit(
    model: Model, questions: list[Question], found: Posterior, asked: IntervalRequest, whole: bool
) -> Findings:
    level, profile = asked.level, FirthProfile.of(model, found, asked)
    layout, loss, leading = model.layout, model.loss.need(Inferable, "infer()"), leading_names(model)
    responses, width = loss.contrasts()[0] or (None,), len(leading) + len(found.kept)
    place = np.full(len(layout.term_of), -1)
    place[found.kept] = len(leading) + np.arange(len(found.kept))

    def parameters(columns: Array) -> Array:
        return (width * np.arange(len(responses))[:, None] + place[columns][place[columns] >= 0]).ravel()

    shown = np.concatenate([np.empty(0, int), *(each.shown for each in questions)])
    shown = shown[shown < model.layout.n_ordinary]
    entries: list[tuple[str, str | None, int]] = [(name, None, at) for at, name in enumerate(leading) if whole]
    entries += [(layout.names[j], layout.term_labels[layout.term_of[j]], place[j]) for j in dict.fromkeys(shown)]
    complete_df = _complete_df(model, len(found.values) // (len(responses) if loss.classes == () else 1))
    values, errors, df = (np.append(each, np.nan) for each in found.coefficients)
    diverging, rows, positions = np.append(found.diverging, False), [], []
    for turn, response in enumerate(responses):
        for name, term, at in entries:
            positions.append(turn * width + at if at >= 0 else -1)
            is_cut = term is None and bool(loss.cut_labels)
            numbers = values[positions[-1]], errors[positions[-1]], df[positions[-1]] if at >= 0 else found.df
            rows.append(Coefficient(name, term, response, *numbers, is_cut, complete_df, diverging[positions[-1]]))
            if profile is not None and at >= 0:
                rows[-1] = Coefficient(*rows[-1][:-3], profile.signed_root(at), *profile.limits(at, level))
    finite_root = np.where(found.diverging[:, None], np.nan, found.root)
    root = np.vstack([finite_root, np.full(len(found.root), np.nan)])[np.array(positions, int)]
    tests, tested, own_tests = [], {}, [place.term.label for place in layout.by_reml]
    identity = sp.eye_array(len(found.values), format="csr")
    for each in questions:
        if found.tests is not None and (label := layout.term_labels[layout.term_of[each.shown[0]]]) in own_tests:
            rank, statistic, p_value = found.tests[own_tests.index(label)].tolist()
            is_chi_squared_among_f = np.isinf(found.df) and _has_f_tests(model, found)
            tests.append(
                TermTest(label, rank, statistic / rank if is_chi_squared_among_f else statistic, p_value, found.df)
            )
            continue
        own = parameters(each.tested)
        tested[each.label] = found.values[own], finite_root[own]
        tests.append(_term_test(model, found, profile, each.label, identity[own], 2))
    controls = {each.label: [layout.names[j] for j in np.setdiff1d(found.kept, each.shown)] for each in questions}
    method = wording.of_the_fit(model, found, profile is not None)
    found_by = _heading(model, method, level, wording.error_kind(model, found.vcov, found.clusters, found.clustered_on))
    return replace(
        found_by,
        coefficients=rows,
        tests=tests,
        controls=controls,
        covariance=root @ root.T,
        tested=tested,
        f_tests=_has_f_tests(model, found),
        type3=partial(_type3_tests, model, found, profile, tests),
    )


def _has_f_tests(model: Model, found: Posterior) -> bool:
    """With smooths they are F wherever the dispersion is estimated, as in mgcv."""
    has_f = model.loss.need(Inferable, "infer()").f_df(found.df) is not None
    return has_f or found.has_own_df or bool(model.layout.by_reml and np.isfinite(found.df))


@stored("path", "for joint tests with clusters", when=has_standard_errors)
def clustered_tests(model: Model) -> dict[str, list[float]] | None:
    """By its type and term, each test's statistic, p-value and residual df. Those need each cluster's sums."""
    if not model.in_memory or IntervalRequest().posterior(model, "infer()", warns=False).vcov != CR2:
        return None
    found = find(model, None, IntervalRequest(), 1, strict=False)
    assert found.type3 is not None
    by_type = {2: found.tests}
    with contextlib.suppress(PenregError):
        by_type[3] = found.type3()
    return {f"{kind} {test.label}": list(test[2:]) for kind, tests in by_type.items() for test in tests}


def _term_test(
    model: Model, found: Posterior, profile: FirthProfile | None, label: str, gradient: Any, kind: int
) -> TermTest:
    """The test that some combinations of the parameters are all zero."""
    from scipy.special import chdtrc

    is_saved = found.vcov == CR2 and not model.in_memory
    if is_saved and (saved := (clustered_tests(model) or {}).get(f"{kind} {label}")):
        return TermTest(label, gradient.shape[0], *saved)
    if profile is None or not (count := gradient.shape[0]):
        return TermTest(label, gradient.shape[0], *map(float, found.joint_test(gradient, _has_f_tests(model, found))))
    ratio = profile.ratio(gradient @ np.eye(len(found.values)))
    return TermTest(label, count, ratio, float(chdtrc(count, ratio)))


def _type3_tests(
    model: Model, found: Posterior, profile: FirthProfile | None, others: Sequence[TermTest]
) -> list[TermTest]:
    """A smooth, or a single column, keeps its test among the `others`."""
    layout, tests = model.layout, []
    responses = len(model.loss.need(Inferable, "infer()").contrasts()[1])
    for test in others:
        if test.label not in layout.ordinary.term_labels:
            tests.append(test)
            continue
        on_columns = type3_hypothesis(layout, layout.term_labels.index(test.label))
        if np.delete(on_columns, found.kept, axis=1).any():
            raise PenregError(
                f"{test.label} has no Type III test, since some of the means that it compares cannot be estimated, as "
                "with an empty cell or an aliased column. Merge levels, or use anova() without type=3."
            )
        gradient = np.pad(on_columns[:, found.kept], ((0, 0), (len(leading_names(model)), 0)))
        tests.append(_term_test(model, found, profile, test.label, np.kron(np.eye(responses), gradient), 3))
    return tests


def _complete_df(model: Model, parameters: int) -> int:
    """The degrees of freedom that mice gives a model of complete data."""
    events = None if model.loss.classes else model.info.events
    return max((events or model.info.nobs) - parameters, 1)


def _heading(model: Model, method: list[str], level: float, errors: str) -> Findings:
    return Findings(
        title=wording.title(model),
        about=data_lines(model),
        method=method,
        coefficients=(),
        level=level,
        ratio=model.loss.ratio,
        nobs=model.info.nobs,
        response=model.info.response,
        errors=errors,
        selection=method_name(model) if model.estimator.is_full_model else "double selection",
        terms=model.layout.term_labels,
        groupings=[each.title for each in model.layout.groupings],
        smooths=[each.label for each in model.layout.of_kind(Smooth)],
        f_tests=model.loss.need(Inferable, "infer()").f_df(1) is not None,
    )


def _by_double_selection(
    model: Model, questions: list[Question], asked: IntervalRequest, n_jobs: int | None
) -> Findings:
    layout, loss = model.layout, model.loss.need(WorkingWeights, "infer() on a penalised fit")
    problem, vcov, training = model.problem("infer()"), asked.read_vcov(model), model.trained()
    selection: DoubleSelection | MixedSelection
    if layout.of_kind(RandomEffect):
        assert training.smoothness is not None and isinstance(problem, GroupedProblem)
        selection = MixedSelection(problem, training.method.penalty.factors, vcov, training.smoothness)
    else:
        selection = DoubleSelection(problem, training.method.penalty.factors, vcov)
    heavy = problem.x.values.size > WORTH_THREADS
    outcomes = run_all(partial(_adjusted, model, selection), questions, len(questions), "terms", n_jobs, heavy)
    rows, tests, tested, controls = [], [], {}, {}
    posteriors = [each.posterior for each in outcomes if each.posterior is not None]
    as_f = any(_has_f_tests(model, each) for each in posteriors) or loss.f_df(1) is not None
    for each, (targets, others, found, spare_rows) in zip(questions, outcomes):
        place, estimates = {j: at for at, j in enumerate(targets)}, np.full((len(targets) + 1, 3), np.nan)
        own = [place[j] for j in each.tested if j in place]
        tests.append(TermTest(each.label, 0, np.nan, np.nan))
        if found is not None:
            first = len(found.values) - len(targets)
            estimates[:-1], gradient = np.array(found.coefficients).T[first:], np.eye(len(found.values))[first:][own]
            lone = [layout.names[j] for j in each.shown if j in place and np.isnan(estimates[place[j], 1])]
            _refuse_unsupported(lone, found.clusters)
            tested[each.label] = gradient @ found.values, gradient @ found.root
            tests[-1] = TermTest(each.label, len(own), *found.joint_test(gradient, as_f))
        complete_df = _complete_df(model, problem.n - spare_rows)
        for j in each.shown:
            term = layout.term_labels[layout.term_of[j]]
            rows.append(Coefficient(layout.names[j], term, None, *estimates[place.get(j, -1)], complete_df=complete_df))  # type: ignore[misc]
        chosen = np.setdiff1d(np.append(others, targets), each.shown).astype(int)
        controls[each.label] = [layout.names[j] for j in chosen[chosen < layout.n_ordinary]]
    if posteriors:
        asked.warn_of_few_clusters(posteriors[0])
    method = wording.of_double_selection(
        model, [line for each in posteriors for line in wording.error_lines(model, each)], controls
    )
    kinds = dict.fromkeys(wording.error_kind(model, each.vcov, each.clusters, each.clustered_on) for each in posteriors)
    heading = _heading(model, method, asked.level, "; ".join(kinds))
    return replace(heading, coefficients=rows, tests=tests, tested=tested, controls=controls, f_tests=as_f)


def _adjusted(model: Model, selection: DoubleSelection | MixedSelection, question: Question) -> Adjusted:
    label = question.label
    try:
        return selection.adjusted(question.family, question.marginal)
    except Undetermined as error:
        raise PenregError(
            f"The controls determine {model.layout.names[error.column]} exactly, so the effect of {label} cannot be "
            "told from theirs. Drop the controls that repeat it, or ask for other terms."
        ) from None
    except Separated:
        raise PenregError(
            f"Separation: {label}, with the unpenalised controls, fits some rows perfectly, so its estimate is "
            "infinite. Merge the levels that have no events or only events, lower a smooth's k, or ask for other terms."
        ) from None
    except TooManyControls as error:
        raise PenregError(
            f"{label} needs {error.args[0]:,} controls, and these rows and their events can bear about "
            f"{error.args[1]:,} columns in all. Offer fewer controls, or ask for a term with fewer columns."
        ) from None
