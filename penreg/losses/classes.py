"""What the classifiers share: reading class labels, and ranking rows by their scores."""

from typing import Any, Self

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError, listing
from penreg.losses.base import Loss, Measure, Response

PROBABILITY_FLOOR = 1e-5  # where glmnet clips probabilities when it scores deviance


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


def roc_curve(loss: Loss, scores: Array) -> tuple[Array, Array]:
    """False and true positive rates as the threshold falls. Tied scores move together."""
    order = np.argsort(-scores)
    last_of_tie = np.append(np.diff(scores[order]) != 0, True)
    events = loss.weights * loss.y[0]
    false, true = (np.append(0, np.cumsum(w[order])[last_of_tie]) for w in (loss.weights - events, events))
    with np.errstate(invalid="ignore"):
        return false / false[-1], true / true[-1]


def _areas(loss: Loss, eta: Array) -> Array:
    return np.array([np.trapezoid(*roc_curve(loss, scores[0])[::-1]) for scores in eta])


AUC = Measure("Area under the ROC curve", _areas, by_row=False, larger_is_better=True)
MISCLASSIFIED = Measure("Misclassification rate", lambda loss, eta: loss.misclassified(eta))


class Classifier(Loss):
    can_separate = True

    def __init__(self, classes: tuple[Any, ...] = ()) -> None:
        self.classes = tuple(classes)

    def settings(self) -> dict[str, Any]:
        return {"classes": list(self.classes)}

    def membership(self) -> Array:
        """Each row's share in each class."""
        return self.y

    def classify(self, eta: Array) -> Array:
        """The likeliest class. A tie goes to the first, and is not left to rounding."""
        return (eta >= eta.max(axis=-2, keepdims=True) - 1e-12).argmax(axis=-2)

    def misclassified(self, eta: Array) -> Array:
        return 1 - self.membership()[self.classify(eta), np.arange(eta.shape[-1])]

    def strata(self) -> Array | None:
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

    def _with_classes(self, classes: tuple[Any, ...], y: Array, weights: Array, extra: Any = None) -> Self:
        bound = self.bind(y, weights, extra)
        bound.classes = self.classes or classes
        return bound

    def membership(self) -> Array:
        return np.concatenate([1 - self.y, self.y])

    def classify(self, eta: Array) -> Array:
        return (eta[..., 0, :] > 0).astype(int)

    def describe(self) -> list[str]:
        return [f"The event is {self.classes[1]!r}, against {self.classes[0]!r}."]
