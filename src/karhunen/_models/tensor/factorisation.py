"""What PARAFAC and Tucker share: fitting an array, and placing new samples."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from karhunen._linalg.basics.iteration import fixed_point
from karhunen._messages import Caution, Detail, listing, parameter, plural, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.method import Flag
from karhunen._models.tensor import labelled_modes
from karhunen._models.tensor.algebra import search
from karhunen._models.tensor.algebra.descent import Parts
from karhunen._models.tensor.algebra.forms import Form, tensorly
from karhunen._models.tensor.algebra.modes import unfold
from karhunen._models.tensor.algebra.ranks import residuals
from karhunen._models.tensor.algebra.scaling import ModeScaling, centre, slice_sizes, standardise
from karhunen._models.tensor.algebra.search import Effort, Target, solve
from karhunen._results.captions import AxisNames, Caption
from karhunen._results.description import Description
from karhunen._sources.arrays import Array, reciprocal, result_type
from karhunen._tables.names import as_names
from karhunen._tables.tensors import Tensor, as_tensor, dimensions
from karhunen.errors import DataError, ParameterError

_SAME_FIT = 1e-5
_PLACINGS = 1000
_BALANCED = 1e-6

State = dict[str, Any]
"""Fitted attributes, by name."""
FLAGS: list[str | Flag] = [
    Flag("n_components", reads="ranks"),
    Flag("center", reads="modes"),
    Flag("scale", reads="modes"),
    "nonnegative",
    "n_init",
    "max_iter",
]


class Factorisation(labelled_modes.TensorEstimator):
    _method = labelled_modes.TensorEstimator._method.extended(
        tags=(*labelled_modes.TensorEstimator._method.tags, "allow_nan"),
        axis_names=AxisNames("Component "),
        captions={
            "starts": Caption(
                "Starts", "The share explained when the starts were compared.", "datum"
            ),
            "row_fit": Caption(
                "Fit of the rows",
                "Each sample's squared distance from the model, and the share of it explained.",
                formats={"explained": "percent"},
                keep="largest",
            ),
        },
    )
    _scaling: ModeScaling
    _nonnegative: tuple[int, ...]
    _start_fits: Array
    _weak: dict[int, Array]

    def __init__(
        self,
        n_components: Any = None,
        *,
        center: Any = False,
        scale: Any = False,
        nonnegative: Any = False,
        n_init: int = 5,
        tol: float = 1e-8,
        max_iter: int = 2000,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.center = center
        self.scale = scale
        self.nonnegative = nonnegative
        self.n_init = n_init
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    @abstractmethod
    def _choose_form(self, tensor: Tensor, target: Target, effort: Effort) -> tuple[Form, State]:
        """Return the model to fit, and any attributes that say how it was chosen."""

    @abstractmethod
    def _fitted_attributes(self, parts: Parts, residual: Array, middle: Array) -> State:
        """Return the method's own attributes. `middle` is the first part in the data's units."""

    @abstractmethod
    def _basis(self) -> tuple[Array, Array]:
        """Return a row of unit length for each column of the first factor, and its size."""

    def _nonnegative_modes(self, tensor: Tensor) -> tuple[int, ...]:
        return _chosen_modes("nonnegative", self.nonnegative, tensor, range(tensor.values.ndim))

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model to an array of three or more modes. NaN marks a missing cell."""
        tensorly()
        tensor = as_tensor(X)
        effort = self._effort(check.whole("n_init", self.n_init))
        shape, dtype = tensor.values.shape, result_type(tensor.values.dtype)
        if len(shape) < 3:
            raise DataError(
                f"{type(self).__name__} needs three or more modes, and this array is "
                f"{dimensions(shape)}. For a table, use PCA."
            )
        across = _chosen_modes("center", self.center, tensor, range(1))
        within = _chosen_modes("scale", self.scale, tensor, range(1, 2))
        for other, chosen in (("scale", within), ("nonnegative", self._nonnegative_modes(tensor))):
            if both := set(across) & set(chosen):
                raise ParameterError(
                    f"center and {other} both apply to {tensor.name(min(both))}, where each would "
                    "undo the other. Leave that mode out of one of them."
                )
        ready = _prepare(tensor, across, within)
        form, state = self._choose_form(tensor, ready.target, effort)
        solution = solve(form, ready.target, effort)
        data, shifts = ready.target.completed(solution.fill)
        scores, basis = solution.parts[1], form.basis(solution.parts)
        if not basis.any():
            raise DataError("No non-negative model fits this array. Leave out nonnegative.")
        residual = residuals(data, ready.target, scores @ basis)
        data.ravel()[ready.target.blanks] = 0
        gram = search.grams(basis, ready.seen)
        added = search.added_squares(scores, unfold(data, 0) @ basis.T, gram)
        variances = added * ready.size * (ready.size / max(len(data) - (0 in across), 1))
        self._check_convergence(solution.change, effort, "fit fewer components")
        middle = (solution.parts[0] * ready.size).astype(dtype)
        state |= self._fitted_attributes(solution.parts, residual, middle)
        state |= {
            "factors_": [factor.astype(dtype) for factor in solution.parts[1:]],
            "n_components_": len(basis),
            "explained_variance_": variances.astype(dtype),
            "explained_variance_ratio_": (added / np.vdot(data, data)).astype(dtype),
            "n_iter_": solution.iterations,
            "_scaling": _final_scaling(ready, shifts),
            "_nonnegative": form.nonnegative,
            "_weak": solution.weak,
            "_start_fits": 1 - solution.trial_losses,
        }
        self._adopt_modes(tensor, state)
        return self

    def reconstruct(self) -> Array:
        """Return the fitted array in the data's units, with an estimate for each missing cell."""
        self._check_fitted()
        basis, sizes = self._basis()
        model = ((self.factors_[0] * sizes) @ basis).reshape(self._shape)
        return self._scaling.restored(model).astype(self.factors_[0].dtype, copy=False)

    def transform(self, X: Any) -> Any:
        """Return the scores of samples, by least squares over the cells that each one has."""
        tensor = self._samples(X)
        return self._place_samples(tensor)[0].astype(result_type(tensor.values.dtype))

    def _place_samples(self, tensor: Tensor) -> tuple[Array, Array]:
        """Return samples' scores, and the samples as the model sees them, with zero in blanks."""
        offsets, scales = self._scaling.offsets, self._scaling.scales
        values, seen = labelled_modes.working_copy(tensor, takes_blanks=True)
        if 0 in offsets:
            values -= offsets[0]
            if seen is not None or np.isnan(offsets[0]).any():
                seen = ~np.isnan(values) & (True if seen is None else seen)
                values[~seen] = 0
        labelled_modes.check_slices(tensor, seen, range(1))
        across = tuple(mode for mode in offsets if mode)
        centre(values, across, seen)
        for mode in set(scales) - {0}:
            values /= scales[mode]
        if 0 in scales:
            values *= reciprocal(slice_sizes(values, 0, seen))
        basis = self._basis()[0]
        gram = search.grams(basis, seen)

        def scores_of(data: Array) -> Array:
            return search.least_squares(unfold(data, 0) @ basis.T, gram, 0 in self._nonnegative)

        if seen is None or not across:
            return scores_of(values), values
        target = Target(values, np.flatnonzero(~seen), across)

        def step(fill: Array) -> tuple[Array, tuple[Array, Array]]:
            data = target.completed(fill)[0]
            scores = scores_of(data * seen)
            return fill + (scores @ basis - unfold(data, 0)).take(target.blanks), (scores, data)

        tolerance = 1e-12 * float(np.abs(values).max())
        outcome = fixed_point(step, np.zeros(len(target.blanks)), tolerance, _PLACINGS, history=5)
        if not outcome.converged:
            warn(f"The means of samples with blanks were still moving by {outcome.change:.1e}.")
        return outcome.result[0], outcome.result[1] * seen

    def _shared_description(self, title: str, methods: str, tensor: Tensor) -> Description:
        description = super()._shared_description(title, methods, tensor)
        scores, data = self._place_samples(tensor)
        residual = data - (scores @ self._basis()[0]).reshape(data.shape)
        residual[blank := np.isnan(tensor.values)] = 0
        whole, rest = (np.sum(unfold(each, 0) ** 2, axis=1) for each in (data, residual))
        explained = np.where(whole > 0, 1 - rest * reciprocal(whole), np.nan)
        fits = self._start_fits
        description.tables |= {
            "row_fit": pd.DataFrame({"spe": rest, "explained": explained}, tensor.index(0)),
            "starts": pd.DataFrame({"explained": fits}, pd.RangeIndex(1, len(fits) + 1)),
        }
        share = float(self.explained_variance_ratio_.sum())
        description.statistics["explained_variance_ratio"] = share
        if len(fits) > 1:
            agreed = int(np.sum(fits >= fits.max() - _SAME_FIT))
            doubt = f" More starts ({parameter('n_init')}) may find a better one." * (agreed == 1)
            sentence = f"{agreed} of {len(fits)} starts reached the best fit."
            description.findings.append(Caution(sentence + doubt) if doubt else Detail(sentence))
        steps = {
            "centred across": self._scaling.offsets,
            "scaled within": self._scaling.scales,
            "fitted with non-negative factors for": self._nonnegative,
        }
        notes = [
            f"The array was {step} {', '.join(map(tensor.name, modes))}."
            for step, modes in steps.items()
            if modes
        ]
        if count := int(blank.sum()):
            notes.append(f"{plural(count, 'missing cell')} took no part in the fit.")
        notes += [
            f"In {tensor.name(mode)}, {listing(tensor.index(mode)[slices].tolist())} had too few "
            "cells to fix every component, so their blanks were drawn gently towards zero."
            for mode, slices in self._weak.items()
        ]
        description.methods = " ".join([description.methods, *notes, f"Starts tried: {len(fits)}."])
        if not self._scaling.offsets:
            description.measure = "sum of squares"
            notes.append("The array was not centred, so shares are of its sum of squares.")
        description.notes += notes
        return description


def _chosen_modes(name: str, value: Any, tensor: Tensor, if_true: range) -> tuple[int, ...]:
    """Read a parameter that gives modes by number or by name."""
    if value is None or isinstance(value, bool | np.bool_):
        return tuple(if_true) if value else ()
    order = tensor.values.ndim
    known = {each: mode for mode, each in enumerate(tensor.names) if isinstance(each, str)}
    modes = [known.get(each) if isinstance(each, str) else each for each in as_names(value)]
    if not all(check.is_whole(mode) and mode in range(-order, order) for mode in modes):
        named = f", or by name ({listing(known)})" if known else ""
        raise check.invalid(name, value, f"True, False, or modes from 0 to {order - 1}{named}")
    return tuple(sorted({range(order).index(mode % order) for mode in np.array(modes, int)}))


@dataclass(frozen=True)
class _Prepared:
    target: Target
    seen: Array | None
    scaling: ModeScaling
    size: float
    """The root sum of squares, which the target has been divided by."""


def _prepare(tensor: Tensor, across: tuple[int, ...], within: tuple[int, ...]) -> _Prepared:
    values, seen = labelled_modes.working_copy(tensor, takes_blanks=True)
    labelled_modes.check_slices(tensor, seen, range(values.ndim))
    unit = labelled_modes.shrink(values)
    scaling, error = standardise(values, seen, across, within, tensor.values.dtype)
    if error > _BALANCED:
        warn(f"Scaling within several modes left slices {error:.1e} from size one. Scale fewer.")
    if not (size := float(np.linalg.norm(values))):
        raise DataError("Every cell is zero, after any centring, so there is nothing to fit.")
    for part in (*scaling.offsets.values(), *list(scaling.scales.values())[:1]):
        part *= unit
    blanks = np.arange(0) if seen is None else np.flatnonzero(~seen)
    values /= size
    return _Prepared(Target(values, blanks, across), seen, scaling, size * (1 if within else unit))


def _final_scaling(ready: _Prepared, shifts: dict[int, Array]) -> ModeScaling:
    """Add to the offsets what estimating the blanks has shown them to lack."""
    offsets, scales = dict(ready.scaling.offsets), ready.scaling.scales
    for mode, shift in shifts.items():
        is_known = np.any(ready.seen, axis=mode, keepdims=True)
        shift = math.prod(scales.values(), start=shift * ready.size)
        offsets[mode] = np.where(is_known, offsets[mode] + shift, np.nan)
    return ModeScaling(offsets, scales)
