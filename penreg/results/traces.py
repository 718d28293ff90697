"""The objective by epoch, for the gradient solvers."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.display import plots
from penreg.errors import PenregError
from penreg.model.choice import Choice


def _traces(choice: Choice) -> tuple[Array, ...]:
    if not choice.path.traces:
        raise PenregError('Only solver="gd" and solver="sgd" keep a trace.')
    return choice.path.traces


def trace(choice: Choice) -> Any:
    each = [pd.Series(values).rename_axis("epoch") for values in _traces(choice)]
    return each[0].rename("objective") if choice.single else pd.concat(each, axis=1).set_axis(choice.labels, axis=1)


def plot_trace(choice: Choice, ax: Any) -> Any:
    curves = {f"s = {label}": (np.arange(len(values)), values) for label, values in zip(choice.labels, _traces(choice))}
    return plots.draw_curves(ax, curves, "Epoch", "Objective")
