"""Firth's bias reduction. Its penalty, Jeffreys's prior, has no strength to choose, so it is a kind of "none"."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

from penreg.errors import PenregError
from penreg.losses.base import Loss
from penreg.penalties.base import DesignTerms
from penreg.penalties.none import NoPenalty


@dataclass(frozen=True)
class Firth(NoPenalty):
    name = "firth"
    title = "Firth's bias-reduced"
    reduces_bias = True

    def for_design(self, terms: DesignTerms, loss: Loss) -> Self:
        if loss.name not in ("binomial", "poisson"):
            raise PenregError(
                f'penalty="firth" is for family="binomial" with the logit and "poisson" with the log link, not '
                f'{loss.title}. For finite estimates, use penalty="ridge".'
            )
        return self
