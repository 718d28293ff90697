"""From the options of s(), te() or ti() to a basis."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from penreg.arrays import Array
from penreg.design.smooths.basis import SmoothBasis
from penreg.design.smooths.cubic import Cubic, Cyclic, ShrunkCubic
from penreg.design.smooths.p_spline import PSpline
from penreg.design.smooths.tensor import Tensor
from penreg.design.smooths.thin_plate import ShrunkThinPlate, ThinPlate
from penreg.design.values import numeric, to_python
from penreg.errors import PenregError, one_of, whole

BASES: dict[str, Any] = {each.name: each for each in (ThinPlate, ShrunkThinPlate, Cubic, ShrunkCubic, Cyclic, PSpline)}
LARGEST_K = 500  # functions in one smooth
LARGEST_RANDOM_K = 30  # and in each level's random curve
CURVE_K, SURFACE_K, MARGIN_K = 10, 30, 5  # mgcv's defaults

# mgcv's other bases, and the nearest that we have.
_NEAREST = {
    "sz": 'For each level\'s departure from a common curve, write s(x) + s(x, g, bs = "fs")',
    "cp": 'Use bs = "cc", the cyclic cubic spline',
    **dict.fromkeys(["bs", "ad"], 'Use bs = "ps", with a larger k if the curve needs it'),
    **dict.fromkeys(["ds", "gp", "sos", "so"], 'Use bs = "tp", the thin plate spline'),
    "mrf": "For an effect of each region, write (1 | region); for a map, s(x, z) of their centres",
    **dict.fromkeys(["re", "fs"], 'For a random curve in each group, write s(x, g, bs = "fs")'),
}


def read_basis(function: str, x: Array, options: Mapping[str, Any]) -> SmoothBasis:
    """`x` has a row for each variable, on the training rows."""
    is_tensor = function != "s"
    margins = len(x) if is_tensor else 1
    names = _for_each("bs", options, "cr" if is_tensor else "tp", margins)
    kinds = [_kind(name) for name in names]
    usual = MARGIN_K if is_tensor else SURFACE_K if len(x) == 2 else CURVE_K
    is_surface = len(x) == 2 and not is_tensor
    sizes = [
        whole("k", usual if k == -1 else k, kind.least_k + is_surface, LARGEST_K)
        for kind, k in zip(kinds, _for_each("k", options, usual, margins))
    ]
    if is_surface and not issubclass(kinds[0], ThinPlate):
        raise PenregError(f'bs = "{names[0]}" takes one variable. For a surface, leave bs out, or use te()')
    if math.prod(sizes) > LARGEST_K:
        raise PenregError(f"it would have {math.prod(sizes):,} functions, and the limit is {LARGEST_K}. Lower k")
    period = None if options.get("knots") is None else numeric(options["knots"])
    if period is not None and Cyclic not in kinds:
        raise PenregError('knots is the period of bs = "cc". Other knots follow from k')
    bases = [
        Cyclic.learn(own, k, period) if kind is Cyclic else kind.learn(own, k)
        for kind, k, own in zip(kinds, sizes, x[:, None] if is_tensor else [x])
    ]
    return Tensor.of(bases, x, function == "ti") if is_tensor else bases[0]


def read_random_k(options: Mapping[str, Any]) -> int:
    k = _for_each("k", options, CURVE_K, 1)[0]
    return whole("k", CURVE_K if k == -1 else k, ThinPlate.least_k, LARGEST_RANDOM_K)


def _for_each(option: str, options: Mapping[str, Any], usual: Any, margins: int) -> Sequence[Any]:
    if options.get(option) is None:
        return [usual] * margins
    given = list(to_python(options[option]) if option == "bs" else numeric(options[option]).tolist())
    if len(given) not in (1, margins):
        wanted = "one" if margins == 1 else f"one, or one for each of the {margins} variables"
        raise PenregError(f"{option} has {len(given)} values. Give {wanted}")
    return given * (margins // len(given))


def _kind(name: Any) -> Any:
    if name in _NEAREST:
        raise PenregError(f'bs = "{name}" is not offered here. {_NEAREST[name]}')
    return BASES[one_of("bs", name, BASES)]
