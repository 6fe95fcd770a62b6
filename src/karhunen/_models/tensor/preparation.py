"""From an array and the modes that the user has named to what a model is fitted to."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from karhunen._models.base import parameters as check
from karhunen._models.base.warn import warn
from karhunen._models.tensor.algebra.scaling import ModeScaling, standardise
from karhunen._models.tensor.algebra.search import Target
from karhunen._models.tensor.base import check_slices, shrink, working_copy
from karhunen._sources.arrays import Array
from karhunen._tables.names import as_names, listing
from karhunen._tables.tensors import Tensor
from karhunen.errors import DataError

_BALANCED = 1e-6


def chosen_modes(name: str, given: Any, tensor: Tensor, if_true: range) -> tuple[int, ...]:
    """Read a parameter that gives modes by number or by name."""
    if given is None or isinstance(given, bool | np.bool_):
        return tuple(if_true) if given else ()
    order = tensor.values.ndim
    known = {each: mode for mode, each in enumerate(tensor.names) if isinstance(each, str)}
    found = [known.get(each) if isinstance(each, str) else each for each in as_names(given)]
    if not all(check.is_whole(mode) and mode in range(-order, order) for mode in found):
        named = f", or by name ({listing(known)})" if known else ""
        raise check.invalid(name, given, f"True, False, or modes from 0 to {order - 1}{named}")
    return tuple(sorted({range(order).index(mode % order) for mode in np.array(found, int)}))


@dataclass(frozen=True)
class Prepared:
    target: Target
    seen: Array | None
    scaling: ModeScaling
    size: float
    """The root sum of squares, which the target has been divided by."""


def prepared(tensor: Tensor, across: tuple[int, ...], within: tuple[int, ...]) -> Prepared:
    values, seen = working_copy(tensor, takes_blanks=True)
    check_slices(tensor, seen, range(values.ndim))
    unit = shrink(values)
    scaling, error = standardise(values, seen, across, within, tensor.values.dtype)
    if error > _BALANCED:
        warn(f"Scaling within several modes left slices {error:.1e} from size one. Scale fewer.")
    if not (size := float(np.linalg.norm(values))):
        raise DataError("Every cell is zero, after any centring, so there is nothing to fit.")
    for part in (*scaling.offsets.values(), *list(scaling.scales.values())[:1]):
        part *= unit
    blanks = np.arange(0) if seen is None else np.flatnonzero(~seen)
    values /= size
    return Prepared(Target(values, blanks, across), seen, scaling, size * (1 if within else unit))


def final_scaling(ready: Prepared, shifts: dict[int, Array]) -> ModeScaling:
    """Add to the offsets what estimating the blanks has shown them to lack."""
    offsets, scales = dict(ready.scaling.offsets), ready.scaling.scales
    for mode, shift in shifts.items():
        is_known = np.any(ready.seen, axis=mode, keepdims=True)
        shift = math.prod(scales.values(), start=shift * ready.size)
        offsets[mode] = np.where(is_known, offsets[mode] + shift, np.nan)
    return ModeScaling(offsets, scales)
