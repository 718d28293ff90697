"""Newton steps for Huber's loss, whose curvature jumps as a residual crosses the threshold."""

from __future__ import annotations

from penreg.solvers.newton.line_search import line_search
from penreg.solvers.newton.loop import Iterate, Newton, Progress

LEAST_DAMPING, MOST_DAMPING = 1e-10, 1.0  # at the most, the Hessian is that of reweighted least squares
EASING, STIFFENING = 0.1, 3.0  # factors on the damping after a long step and a short one
LONG_STEP = 0.5


class DampedNewton(Newton):
    most_steps = 2000  # a step may settle the side of just one residual
    poor_gain = 0.05  # with every residual on its right side a step is exact, so one that is not has crossed some
    damping = 1e-3

    def _safeguarded(self, current: Iterate, proposal: Iterate, progress: Progress) -> Iterate:
        assert self.subproblem is not None
        length = 1.0
        if not self.subproblem.is_the_loss:
            length = line_search(self.objective, self.penalty, self.strength, current.point, proposal.point, rounds=12)
        change = EASING if length > LONG_STEP else STIFFENING
        self.damping = min(max(self.damping * change, LEAST_DAMPING), MOST_DAMPING)
        return self._part_way(current, proposal, length)
