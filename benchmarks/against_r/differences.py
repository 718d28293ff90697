"""How far an answer of ours is from R's, and how far it may be."""

from dataclasses import dataclass, field

import numpy as np

from benchmarks.against_r.printed import Figure

# R's own optimisers and interpolated profiles set the looser ones.
TOLERANCE = 2e-5
OF_KIND = {"polr": 3e-3, "glmnet": 1e-3, "negbin": 2e-4, "gam": 3e-3, "lmer": 1e-3, "glmer": 3e-3, "margins": 1e-3}
OF_QUANTITY = {"confint": 5e-3, "df": 0.01, "type3": 0.01}
# A printed figure's gap is a share of its own size plus this, so that one near 0 is not held to its every digit.
FLOORS = {"statistic": 1, "smooth_statistic": 1, "F": 1, "LR": 1, "edf": 1, "smooth_edf": 1, "random_edf": 1}
FLOORS |= {"explained": 0.01, "within": 0.01, "adjusted": 0.01, "deviance": 1e-3}
FLOORS |= {"pearson": 0.1, "deviance_residuals": 0.1, "sd": 1e-3, "correlation": 1, "ranef": 1e-3}
SHARING_A_SCALE = {"quartiles", "interval", "sd"}
LIKELIHOODS = {"logLik", "AIC", "BIC", "printed_AIC"}  # their differences are what matters, however large they are
COUNTS = {"rows", "dropped", "gaps", "columns", "events", "levels", "clusters", "clusters_in_errors", "size"}
COUNTS |= {"perfect_rows", "perfect_groups", "aliased", "zeros", "null_df", "model_df", "residual_df"}
P_VALUES = {"p", "smooth_p", "F_p", "LR_p", "type3"}
# These describe our solver and not the model, so R has none. They are held to a limit.
LIMITS = {"kkt": 1e-6}
# Where R has one of these, a summary without it differs.
REQUIRED = ["rows", "estimate", "error", "p", "deviance", "smooth_edf", "smooth_p", "sd", "interval"]


@dataclass
class Answer:
    """One quantity of one case. `ours` is numbers, printed figures, or the exception that came instead."""

    case: dict
    quantity: str
    ours: object
    r: dict  # all of R's answers for the case, and its evidence once that has been asked for
    peers: dict = field(default_factory=dict, repr=False)  # our other answers for the case, by quantity

    @property
    def is_refused(self):
        return isinstance(self.ours, Exception)

    @property
    def tolerance(self):
        if self.quantity in COUNTS:
            return 0
        return max(TOLERANCE, OF_KIND.get(self.case["kind"], 0), OF_QUANTITY.get(self.quantity, 0))

    @property
    def agrees(self):
        return self.gap() <= self.tolerance

    def limits(self):
        """Our values, as the least and the greatest that each can be."""
        if isinstance(self.ours, list) and self.ours and isinstance(self.ours[0], Figure):
            return np.array(self.ours).T
        return np.tile(np.asarray(self.ours, float).ravel("F"), (2, 1))

    def gaps(self, other=None):
        """Each value's gap from R's, or from that of another set of R's answers. It is infinite if one is missing."""
        answers = self.r if other is None else other
        if self.is_refused or self.quantity not in answers:
            return np.array([np.inf])
        if self.quantity == "names":
            return np.array([0 if self.ours == answers["names"] else np.inf])
        (low, high), theirs = self.limits(), np.array(answers[self.quantity], float)
        if low.shape != theirs.shape:
            return np.array([np.inf])
        with np.errstate(all="ignore"):
            nearest = np.clip(theirs, low, high)
            if self.quantity in P_VALUES:
                logs = np.log(np.maximum([nearest, theirs], 1e-300))
                gaps = np.abs(logs[0] - logs[1]) / np.maximum(np.abs(logs[1]), 1)
            else:
                gaps = np.abs(nearest - theirs) / (self._scale(theirs, answers) + 1e-300)
        is_same = (nearest == theirs) | (np.isnan(low) & np.isnan(theirs))
        return np.where(is_same, 0, np.nan_to_num(gaps, nan=np.inf, posinf=np.inf))

    def gap(self, other=None):
        if self.quantity in LIMITS:
            return 0.0 if self.limits()[0].max() <= LIMITS[self.quantity] else np.inf
        return float(self.gaps(other).max(initial=0))

    def _scale(self, theirs, answers):
        sizes = np.where(np.isfinite(theirs), np.abs(theirs), 0)
        if self.quantity in LIKELIHOODS:
            return np.clip(sizes, 1, 30)
        if not isinstance(self.ours, list) or self.quantity in SHARING_A_SCALE:
            return sizes.max(initial=0) + FLOORS.get(self.quantity, 1e-9)
        if self.quantity == "estimate":
            return sizes + np.nan_to_num(np.array(answers.get("unit", answers.get("error", 0)), float))
        return sizes + FLOORS.get(self.quantity, 0)

    def describe(self):
        if self.is_refused:
            return f"{type(self.ours).__name__}: {self.ours}"
        if self.quantity == "fit":
            return f"R fails: {self.r['failure']}"
        if self.quantity not in self.r:
            return "is printed, but no comparison accounts for it"
        if self.quantity == "names":
            return f"{self.ours} against {self.r['names']}"
        ours, theirs = self.limits().mean(axis=0), np.array(self.r[self.quantity], float)
        if ours.shape != theirs.shape:
            return f"{ours.size} values against {theirs.size}"
        worst = self.gaps().argmax()
        return f"off by {self.gap():.1e}: {ours[worst]:.6g} against {theirs[worst]:.6g}, at {worst + 1} of {ours.size}"


def paired(case, printed, asked, r):
    """The answers of a case, from the figures of its summary and from the other questions that R answered too."""
    found = [(name, values) for name, lists in printed.items() for values in lists]
    found += [(name, np.array([])) for name in REQUIRED if r.get(name) and name not in printed and printed]
    found += [(name, values) for name, values in asked.items()]
    return [Answer(case, name, values, r, dict(found)) for name, values in found]
