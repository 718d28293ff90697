"""What the classifiers share: reading class labels, and ranking rows by their scores."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from penreg.arrays import Array, steps_in
from penreg.errors import PenregError, listing
from penreg.losses.base import Capability, Loss, Measure, Response, Wording, saved_labels
from penreg.losses.influence import auc_influence
from penreg.losses.protocols import Likelihood

PROBABILITY_FLOOR = 1e-5  # where glmnet clips probabilities when it scores deviance
RAREST = 1e-10  # a class's share at the start, so that its logarithm is finite
TIED = 1e-12  # linear predictors this close differ only by rounding


def class_codes(response: Response, known: tuple[Any, ...]) -> tuple[Array, tuple[Any, ...]]:
    """Each row's position among the classes, which are the `known` ones if there are any."""
    if response.levels is None:
        values, codes = np.unique(response.values[0], return_inverse=True)
        levels = tuple(int(v) if v.is_integer() else v for v in values.tolist())
    else:
        present, codes = np.unique(response.values[0], return_inverse=True)
        levels = tuple(response.levels[i] for i in present)
    if not known:
        return codes, levels
    if unseen := [level for level in levels if level not in known]:
        raise PenregError(
            f"The response {response.name!r} holds {listing(unseen)}, but the model's classes are "
            f"{listing(known)}. Drop or recode those rows."
        )
    return np.array([known.index(level) for level in levels], int)[codes], known


def class_label(level: Any) -> str:
    return str(level).upper() if isinstance(level, bool) else str(level)


def roc_curve(shares: Array, weights: Array, scores: Array) -> tuple[Array, Array]:
    """False and true positive rates as the threshold falls. Tied scores move together."""
    order = np.argsort(-scores)
    last_of_tie = np.append(steps_in(scores[order]), True)
    events = weights * shares
    false = np.append(0, np.cumsum((weights - events)[order])[last_of_tie])
    true = np.append(0, np.cumsum(events[order])[last_of_tie])
    with np.errstate(invalid="ignore"):
        return false / false[-1], true / true[-1]


def _areas(loss: Loss, eta: Array) -> Array:
    curves = (roc_curve(loss.y[0], loss.weights, scores[0]) for scores in eta)
    return np.array([np.trapezoid(true, false) for false, true in curves])


AUC = Measure(
    "Area under the ROC curve",
    _areas,
    by_row=False,
    larger_is_better=True,
    pairwise=True,
    influence=lambda loss, eta: auc_influence(loss.y[0], loss.weights, eta[0]),
)
MISCLASSIFIED = Measure("Misclassification rate", lambda loss, eta: loss.misclassified(eta))


class Classifier(Capability):
    """The protocol of a loss whose response is a class."""

    offered_for = 'classifiers, such as family="binomial"'
    can_separate = True
    wording = Wording(mean="Probability")

    def __init__(self, classes: tuple[Any, ...] = ()) -> None:
        self.classes = tuple(classes)

    def settings(self) -> dict[str, Any]:
        return {"classes": list(self.classes)}

    @classmethod
    def from_settings(cls, saved: Mapping[str, Any]) -> Self:
        return cls(saved_labels(saved["classes"]))

    def plain_response(self) -> Array:
        return self.y[0].copy() if len(self.y) == 1 else self.y.argmax(axis=0)

    def counts(self) -> Array:
        """How many observations each row holds in each class."""
        return self.membership()

    def membership(self) -> Array:
        """Each row's share in each class."""
        return self.y

    def classify(self, eta: Array) -> Array:
        """The likeliest class. A tie goes to the first, and is not left to rounding."""
        return (eta >= eta.max(axis=-2, keepdims=True) - TIED).argmax(axis=-2)

    def rankings(self, eta: Array) -> Array:
        """For a ROC curve: a score for each class against the rest, or with two classes, for the second."""
        return self.mean(eta)

    def misclassified(self, eta: Array) -> Array:
        return 1 - self.membership()[self.classify(eta), np.arange(eta.shape[-1])]

    def fold_classes(self) -> Array | None:
        return self.membership().argmax(axis=0)

    def check(self, name: str) -> None:
        if (self.membership().sum(axis=1) > 0).sum() < 2:
            raise PenregError(f"The response {name!r} holds one class only. A classifier needs two or more.")

    def check_resample(self) -> None:
        for label, count in zip(self.classes, self.membership().sum(axis=1)):
            if count == 0:
                raise PenregError(
                    f"A training set has no row of the class {label!r}. Resampling needs at least two rows "
                    "of each class, in different folds: merge or drop that class, or change the folds."
                )


class Binary(Classifier):
    """Two classes. `y` is the share of the second, which is the event."""

    ends: tuple[float, ...] = (0, 1)

    def read(self, response: Response, weights: Array) -> Self:
        if len(response.values) > 1:
            raise PenregError(f"The response {response.name!r} must be one column with two classes.")
        codes, classes = class_codes(response, self.classes)
        if len(classes) > 2:
            raise PenregError(
                f"The response {response.name!r} has {len(classes)} classes ({listing(classes, 4)}), but "
                f'the {self.name} family takes two. Use family="multinomial".'
            )
        return self._with_classes(classes, codes[None].astype(float), weights)

    def _with_classes(self, classes: tuple[Any, ...], y: Array, weights: Array) -> Self:
        bound = self.bind(y, weights)
        bound.classes = self.classes or classes
        return bound

    def membership(self) -> Array:
        return np.concatenate([1 - self.y, self.y])

    def count_events(self) -> int | None:
        return round(self.counts()[1].sum()) if len(self.weights) else None

    def classify(self, eta: Array) -> Array:
        return (eta[..., 0, :] > 0).astype(int)

    def rankings(self, eta: Array) -> Array:
        return eta

    @property
    def wording(self) -> Wording:  # type: ignore[override]
        return Wording(mean="Probability that {} is " + class_label(self.classes[1]))

    def describe(self) -> list[str]:
        return [f"The event is {self.classes[1]!r}, against {self.classes[0]!r}."]


class SeveralClasses(Classifier, Likelihood):
    """A classifier whose `mean` is each class's probability."""

    def minus_twice_log_likelihood(self, eta: Array) -> float:
        from scipy.special import xlogy

        return -2 * float(xlogy(self.membership(), self.mean(eta)).sum(axis=0) @ self.weights)

    @property
    def sample_size(self) -> float:
        return self.total
