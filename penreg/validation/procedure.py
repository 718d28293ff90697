"""A fit together with its choice of lambda, to be repeated on some rows and tried on others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.fitting.arguments import BY_COLUMN, by_column, excluded_columns
from penreg.fitting.run import run
from penreg.losses.base import Loss
from penreg.model.model import Model
from penreg.model.spec import Spec
from penreg.prediction.new_rows import Given
from penreg.prediction.scores import scored_problem
from penreg.problem.rows import Problem


@dataclass(frozen=True)
class Procedure:
    """Rows count among those that the fit used."""

    model: Model  # one model, from all the rows
    spec: Spec
    used: Array

    @classmethod
    def of(cls, model: Model, purpose: str, drawn_whole: Sequence[int] = ()) -> Procedure:
        """Where resamples draw the groups of some terms whole, every row is tried as one of a new group."""
        model.problem(purpose)
        training = model.trained()
        spec = training.spec.with_data_at_hand()
        named = {name: _by_name(name, getattr(spec.arguments, name), model) for name in BY_COLUMN}
        if (
            spec.formula is not None
            and (excluded := excluded_columns(spec.arguments.exclude, model.layout.ordinary)).any()
        ):
            named["exclude"] = [name for name, is_out in zip(model.layout.names, excluded) if is_out]
        spec = replace(
            spec,
            arguments=replace(spec.arguments, **named),
            random_factor=training.random_factor,
            drawn_whole=tuple(drawn_whole),
        )
        return cls(replace(model, training=None), spec, training.rows.used)

    def fitted_on(self, rows: Array) -> Model:
        refit = run(self.spec.on_rows(self.used, rows))
        if refit.loss.classes != self.model.loss.classes:
            raise PenregError("A training set lacks one of the classes. Merge the rare ones, or use other folds.")
        return replace(refit, loss=self.model.loss)  # so that a measure means the same in every fold

    def tried_on(self, refit: Model, rows: Array) -> tuple[Problem, Array]:
        """The problem of those `rows` that the refit can predict, as its own design would hold them."""
        spec = self.spec.on_rows(self.used, rows)
        data = spec.data.assign(**spec.vectors) if spec.vectors else spec.data
        known = [each.label for at, each in enumerate(refit.layout.groupings) if at not in spec.drawn_whole]
        given = Given(data, spec.arguments.offset, "average", spec.arguments.y, spec.arguments.weights, groupings=known)
        problem, kept = scored_problem(refit, given, "validation", refit.path)
        return problem, rows[np.asarray(kept)]

    def scoring_loss(self, refit: Model) -> Loss:
        """The refit's own rows, under the whole fit's Huber threshold."""
        own = refit.problem().loss
        return (
            self.model.loss.bind(own.y, own.weights) if own.huber_threshold != self.model.loss.huber_threshold else own
        )

    @property
    def needs_training_rows(self) -> bool:
        """A partial likelihood scores a fold by what it adds to the training rows'."""
        return any(measure.marginal for measure in self.model.loss.measures.values())


def _by_name(argument: str, given: Any, model: Model) -> Any:
    """A vector by position would not suit rows that lack a level."""
    if isinstance(given, pd.Series) and given.index.inferred_type == "string":
        return given.to_dict()
    if np.ndim(given) == 0 or model.trained().spec.formula is None:
        return given
    by_term = model.penalty.by_term and argument == "penalty_factor"
    values, layout = by_column(argument, given, model.layout.ordinary, np.nan, by_term), model.layout
    return dict(zip(layout.names, values))
