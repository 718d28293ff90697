"""A model from the content of a version 4 file. What is wrong with a file is found here, not on first use."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from penreg.covariance.classical import Classical
from penreg.covariance.estimates import Estimates, RandomErrors
from penreg.design.profiles import KINDS, Profile
from penreg.design.recipe import Layout
from penreg.errors import PenregError
from penreg.losses import LOSSES
from penreg.losses.base import Loss
from penreg.losses.protocols import Inferable
from penreg.model.info import FitInfo
from penreg.model.model import Model
from penreg.model.stored import BaselineErrors, CvResult, LogLikelihood, ModelKey, StoredResults
from penreg.modelfile.recipe_reader import read_matrix, read_recipe
from penreg.modelfile.record import Record
from penreg.path.models import Path
from penreg.penalties import PENALTIES
from penreg.problem.group_system import GroupInverse
from penreg.resampling.cross_validation import Curve
from penreg.resampling.residual_ranks import ResidualRanks

T = TypeVar("T")


def read_model(saved: Record, functions: Mapping[str, Any]) -> tuple[Model, CvResult | None]:
    layout = (
        read_recipe(saved.record("recipe"), functions) if saved.has("recipe") else read_matrix(saved.record("matrix"))
    )
    of_loss, of_penalty = saved.record("loss"), saved.record("penalty")
    loss = _known(LOSSES, of_loss.text("name")).from_settings(of_loss.record("settings").fields)
    kind = _known(PENALTIES, of_penalty.text("name"))
    penalty = kind.from_settings(of_penalty.number("alpha"), of_penalty.record("settings").fields)
    reader = _Reader(layout, loss)
    path, mean, sd = (
        reader.path(saved.record("path")),
        saved.array("mean", reader.width),
        saved.array("sd", reader.width),
    )
    answers = reader.answers(saved.record("answers"), len(path))
    model = Model(layout, loss, penalty, path, _info(saved.record("facts")), mean, sd, None, answers)
    if len(model.info.random_sd) != len(layout.random_terms):
        raise ValueError("its variances do not match its random effects")
    return model, _if_there(saved, "cv", reader.cv)


def _known(table: Mapping[str, T], name: str) -> T:
    if name not in table:
        raise PenregError(f"The model file uses {name!r}, which this penreg does not know. Upgrade penreg.")
    return table[name]


def _if_there(saved: Record, key: str, read: Callable[[Record], T]) -> T | None:
    return read(saved.record(key)) if saved.has(key) else None


def _by_model(saved: Record, key: str, read: Callable[[Record], T]) -> dict[ModelKey, T]:
    return {ModelKey(each.text("lambda"), each.whole("size")): read(each) for each in saved.records(key)}


def _info(saved: Record) -> FitInfo:
    return FitInfo(
        call=saved.text("call"),
        response=saved.text("response"),
        nobs=saved.whole("nobs"),
        dropped=saved.whole("dropped"),
        gaps=saved.pairs("gaps", int),
        weightless=saved.whole("weightless"),
        weighted=saved.flag("weighted"),
        offset=saved.get("offset", str, bool),
        lambda_scale=saved.text("lambda_scale"),
        standardize=saved.flag("standardize"),
        automatic=saved.flag("automatic"),
        as_glm=saved.flag("as_glm"),
        solver=saved.text("solver"),
        tol=saved.number("tol"),
        has_lambda=saved.flag("has_lambda"),
        notes=tuple(saved.texts("notes")),
        filled=saved.pairs("filled", int),
        events=saved.optional("events", saved.whole),
        clusters=saved.optional("clusters", saved.whole),
        limited=saved.flag("limited"),
        weights_column=saved.optional("weights_column", saved.text),
        promises_tol=saved.flag("promises_tol"),
        perfect=saved.whole("perfect"),
        perfect_groups=saved.whole("perfect_groups"),
        perfect_levels=tuple(each.pairs("pulls", float) for each in saved.records("perfect_levels")),
        outside_subset=saved.whole("outside_subset"),
        unpenalised_terms=tuple(saved.texts("unpenalised_terms")),
        random_sd=tuple(saved.list_of("random_sd", float)),
    )


def _residuals(by_model: Record) -> ResidualRanks:
    saved = by_model.record("value")
    ranks = saved.array("ranks", None, kind="i")
    return ResidualRanks(
        saved.whole("total"), ranks, saved.array("lower", len(ranks)), saved.array("upper", len(ranks))
    )


def _baseline_errors(saved: Record) -> BaselineErrors:
    places = saved.array("places", None, kind="i")
    return BaselineErrors(places, saved.array("variances", len(places)), saved.array("means", len(places), None))


def _profile(saved: Record) -> tuple[str, Profile]:
    kind, quartiles = saved.text("kind"), saved.list_of("quartiles", float)
    is_number = kind in ("number", "date")
    if kind not in KINDS or len(quartiles) != (5 if is_number else 0):
        raise ValueError("a column's typical values are cut short")
    types = (float,) if is_number else (str, int, float, bool)
    return saved.text("column"), Profile(kind, saved.get("typical", *types), saved.list_of("levels", *types), quartiles)


class _Reader:
    """Reads the parts whose shapes follow from the design and the loss."""

    def __init__(self, layout: Layout, loss: Loss) -> None:
        self.layout, self.loss, self.width = layout, loss, len(layout.term_of)
        self.levels = sum(len(each.levels) + 1 for each in layout.groupings)
        self.intercepts = int(layout.intercept and loss.has_intercept)

    def path(self, saved: Record) -> Path:
        lambdas, support = saved.array("lambdas", None), saved.positions("support", self.width)
        models, responses = len(lambdas), self.loss.n_responses
        traces, actions, aliased = (
            saved.list_of("traces", np.ndarray),
            *(saved.list_of(k, int) for k in ("actions", "aliased")),
        )
        in_range = all(0 < abs(j) <= self.width for j in actions) and all(0 <= j < self.width for j in aliased)
        if not models or len(traces) not in (0, models) or not in_range:
            raise ValueError("its path is cut short")
        return Path(
            lambdas=lambdas,
            intercepts=saved.array("intercepts", models, responses),
            support=support,
            slopes=saved.array("slopes", models, responses, len(support)),
            scale=saved.array("scale", len(support)),
            deviance=saved.array("deviance", models),
            null_deviance=saved.number("null_deviance"),
            kkt=saved.array("kkt", models),
            nuisance=saved.array("own", models, self.loss.n_nuisance) if self.loss.n_nuisance else None,
            effects=saved.array("effects", models, self.levels) if self.levels else None,
            within_deviance=saved.optional("within_deviance", saved.number),
            first_smooth=len(self.layout.ordinary.term_of) if self.layout.smooths else None,
            sizes=saved.array("sizes", models, kind="i") if saved.has("sizes") else None,
            components=saved.array("components", models, kind="i") if saved.has("components") else None,
            traces=tuple(traces),
            actions=tuple(actions),
            aliased=tuple(aliased),
            cut_short=saved.flag("cut_short"),
            diverging=saved.flag("diverging"),
            separated=bool(saved.optional("separated", saved.flag)),
            unfinished=saved.flag("unfinished"),
        )

    def cv(self, saved: Record) -> CvResult:
        path, measure = self.path(saved.record("path")), saved.text("measure")
        _known(self.loss.measures, measure)
        cvm, cvsd = (saved.array(key, len(path)) for key in ("cvm", "cvsd"))
        paired_sd = saved.array("paired_sd", len(path)) if saved.has("paired_sd") else None
        curve = Curve(cvm, cvsd, saved.flag("larger_is_better"), paired_sd=paired_sd)
        return CvResult(
            curve,
            path,
            measure,
            saved.text("description"),
            saved.optional("seed", saved.whole),
            residuals=_by_model(saved, "residuals", _residuals),
        )

    def classical(self, saved: Record) -> Classical:
        kept = saved.positions("kept", self.width)
        return Classical(
            as_glm=saved.flag("as_glm"),
            family=saved.text("family"),
            kept=kept,
            columns=saved.texts("columns"),
            table=saved.array("table", self.intercepts + len(kept), len(saved.texts("columns"))),
            quartiles=saved.array("quartiles", 5),
            weighted=saved.flag("weighted"),
            dispersion=saved.number("dispersion"),
            df=saved.whole("df"),
            null_df=saved.whole("null_df"),
            deviance=saved.number("deviance"),
            null_deviance=saved.number("null_deviance"),
            aic=saved.number("aic"),
            iterations=saved.whole("iterations"),
        )

    def estimates(self, saved: Record) -> Estimates:
        kept = saved.positions("kept", self.width)
        count = len(self.loss.need(Inferable, "A covariance").contrasts()[1]) * (
            self.intercepts + len(self.loss.cut_labels) + len(kept)
        )
        return Estimates(
            kept=kept,
            values=saved.array("values", count),
            root=saved.array("root", count, count),
            unsupported=saved.array("unsupported", count, kind="b"),
            df=saved.number("df"),
            vcov=saved.text("vcov"),
            clusters=saved.optional("clusters", saved.whole),
            noise=saved.number("noise"),
            concordance=saved.optional("concordance", saved.number),
            lone=saved.array("lone", count, None) if saved.has("lone") else None,
            random=self.random_errors(saved.record("random"), count) if saved.has("random") else None,
            saved_effect_errors=saved.array("effect_errors", self.levels)
            if self.layout.random_terms and not saved.has("random")
            else None,
            runaway=saved.array("runaway", count, None) if saved.has("runaway") else None,
            smooth_tests=saved.array("smooth_tests", len(self.layout.smooths), 3)
            if self.layout.has_own_penalties
            else None,
        )

    def random_errors(self, saved: Record, parameters: int) -> RandomErrors:
        """Only version 3 held these."""

        def sparse(key: str, width: int) -> Any:
            own = saved.record(key)
            places = own.array("rows", None, kind="i"), own.array("columns", None, kind="i")
            return sp.csr_array((own.array("values", None), places), (self.levels, width))

        others = len(saved.array("rest", None, None))
        inverse = GroupInverse(
            sparse("local", self.levels), sparse("loadings", others), saved.array("rest", others, others)
        )
        return RandomErrors(saved.array("displacement", parameters, self.levels), inverse, saved.number("dispersion"))

    def answers(self, saved: Record, models: int) -> StoredResults:
        criteria, terms = Record(saved.pairs("criteria", np.ndarray)), len(self.layout.term_labels)
        own_terms = len(self.layout.smooths) + len(self.layout.groupings)
        return StoredResults(
            cv=_if_there(saved, "cv", self.cv),
            rules={each.text("rule"): self.path(each.record("path")) for each in saved.records("rules")},
            refusals=saved.pairs("refusals", str),
            criteria={name: criteria.array(name, models) for name in criteria.fields} or None,
            term_norms=saved.array("term_norms", terms, models) if saved.has("term_norms") else None,
            sizes=_if_there(saved, "sizes", self.path),
            classical=_if_there(saved, "classical", self.classical),
            edf=_by_model(saved, "edf", lambda each: each.number("value")),
            own_edf=_by_model(saved, "own_edf", lambda each: each.array("value", own_terms)),
            likelihoods=_by_model(saved, "likelihoods", lambda each: LogLikelihood(*each.list_of("value", float))),
            baselines=_by_model(saved, "baselines", lambda each: each.array("value", 3, None)),
            baseline_errors=_if_there(saved, "baseline_errors", _baseline_errors),
            outliers=_by_model(saved, "outliers", lambda each: each.text("value")),
            residuals=_by_model(saved, "residuals", _residuals),
            estimates=_if_there(saved, "estimates", self.estimates),
            profiles=dict(map(_profile, saved.records("profiles"))) if saved.has("profiles") else None,
            typical_offset=saved.array("typical_offset", self.loss.n_responses)
            if saved.has("typical_offset")
            else None,
            centres=saved.array("centres", self.width) if saved.has("centres") else None,
            aliasing=saved.array("aliasing", None, self.width + 1) if saved.has("aliasing") else None,
            unconnected=saved.array("unconnected", None, self.layout.level_spans[-1].stop + 1)
            if saved.has("unconnected")
            else None,
            screened=saved.optional("screened", saved.flag),
            explained=_by_model(saved, "explained", lambda each: each.number("value")),
            deviances=_by_model(saved, "deviances", lambda each: each.number("value")),
        )
