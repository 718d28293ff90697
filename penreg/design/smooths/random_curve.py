"""The columns on which each level of s(x, g, bs = "fs") has its effects."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from penreg.arrays import CHUNK, TINY, Array, pieces
from penreg.design.smooths.thin_plate import ThinPlate


class RandomColumns(NamedTuple):
    basis: ThinPlate
    combinations: Array  # of its functions: 1, the standardised variable, and curves that are orthogonal to those
    axes: Array  # a row for each independent effect, with its weights on those columns


def random_columns(x: Array, k: int) -> RandomColumns:
    """The curves all have one penalty, so their effects have one variance. Their mean squares add up to 1."""
    basis, of_mgcvs = ThinPlate.beside_mgcvs(x, k)
    parts = (basis.functions(x[:, part]) for part in pieces(x.shape[1], CHUNK / k))
    products = sum(each @ each.T for each in parts) / x.shape[1]
    curves, lines = np.split(np.eye(k), [k - 2], axis=1)
    curves = curves / np.sqrt(basis.roughness)
    curves -= lines @ (lines.T @ products @ curves)
    squares, turn = np.linalg.eigh(curves.T @ products @ curves)
    # Two orthogonal lines have a variance each. One is the line nearest to mgcv's first function. That is mgcv's
    # usual choice, though rounding sometimes turns its pair.
    constant, slope = lines.T @ products[:, : k - 2] @ of_mgcvs[:, 0]
    angle, axes = np.arctan(slope / (constant + TINY)), np.eye(k)
    axes[:2, :2] = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    return RandomColumns(basis, np.hstack([lines, curves @ turn[:, ::-1] / np.sqrt(squares.sum())]), axes)
