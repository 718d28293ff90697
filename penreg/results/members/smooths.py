"""Drawing and checking smooths."""

from __future__ import annotations

from penreg.results.members.coefficients import CoefficientMethods


class SmoothMethods(CoefficientMethods):
    pass
