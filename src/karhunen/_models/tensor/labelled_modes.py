"""What the tensor methods share: labelled modes in, and a table for each mode out."""

import math
from collections.abc import Hashable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from karhunen._messages import parameter, plural, quoted, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.estimator import Transformer
from karhunen._models.base.method import GENERAL, Figure, Method
from karhunen._models.tensor.algebra.scaling import slice_counts
from karhunen._models.tensor.algebra.search import Effort
from karhunen._results.captions import Caption
from karhunen._results.description import Cells, Description, point_tables, table_of, variance_table
from karhunen._roles.codes import UNNAMED, blank_array_codes
from karhunen._roles.study import Roles, Study
from karhunen._sources.arrays import Array
from karhunen._sources.integers import check_bits_kept
from karhunen._sources.memory import reserve
from karhunen._tables.conventions import Conventions
from karhunen._tables.names import by_component
from karhunen._tables.tensors import Tensor, as_tensor, dimensions, match_tensor
from karhunen._tables.units import check_same_unit
from karhunen.errors import DataError

_COPIES = 5
_FACTOR_CAPTIONS = {
    f"mode_{j}_factors": Caption(f"Factors of mode {j}", "Each has unit length.") for j in range(6)
}
_FACTOR_FIGURES = [
    Figure("mode_factors", caption.heading, [name], 0, {"mode": mode})
    for mode, (name, caption) in enumerate(_FACTOR_CAPTIONS.items())
]


def working_copy(tensor: Tensor, takes_blanks: bool) -> tuple[Array, Array | None]:
    """Return the cells in double precision with zero for NaN, and which were seen, if not all."""
    size = f"Working on a {dimensions(tensor.values.shape)} array"
    reserve(8 * _COPIES * tensor.values.size, size, "Pass fewer samples, or smaller ones.")
    check_bits_kept(tensor.values)
    values = np.array(tensor.values, float, order="C")
    if (seen := np.isfinite(values)).all():
        return values, None
    if (infinite := np.isinf(values)).any():
        cell = tensor.cell(int(infinite.argmax()))
        raise DataError(f"{cell} is infinite (inf). Correct it, or make it NaN.")
    if not takes_blanks:
        raise DataError(
            f"{tensor.cell(int(seen.argmin()))} is missing (NaN). Fill it in, or use Tucker, which "
            "takes missing cells and whose reconstruct() estimates them."
        )
    values[~seen] = 0
    return values, seen


def shrink(values: Array) -> float:
    """Divide in place by a power of two, so that squares neither overflow nor vanish."""
    unit = math.ldexp(0.5, math.frexp(max(values.max(), -values.min()))[1])
    values /= unit
    return unit


def check_slices(tensor: Tensor, seen: Array | None, modes: range) -> None:
    for mode in modes:
        if not (counts := slice_counts(tensor.values, mode, seen)).all():
            label = quoted(tensor.index(mode).tolist()[counts.argmin()])
            raise DataError(f"Slice {label} of {tensor.name(mode)} has no values. Leave it out.")


def mode_counts(n_components: Any, tensor: Tensor, modes: range) -> list[int] | None:
    """Read `n_components` as one number for all these modes or one for each; None if a share."""
    sizes = [tensor.values.shape[mode] for mode in modes]
    expected = (
        f"a whole number, one for each of the {plural(len(sizes), 'mode')} and no more than "
        f"{dimensions(sizes)}, or a share between 0 and 1"
    )
    if check.is_whole(n_components) and n_components >= 1:
        return [min(int(n_components), size) for size in sizes]
    if isinstance(n_components, float | np.floating) and 0 < n_components < 1:
        return None
    is_sequence = isinstance(n_components, tuple | list) or np.ndim(n_components) == 1
    counts = list(n_components) if is_sequence else []
    fit = (check.is_whole(k) and 1 <= k <= size for k, size in zip(counts, sizes, strict=True))
    if len(counts) != len(sizes) or not all(fit):
        raise check.invalid("n_components", n_components, expected)
    return list(map(int, counts))


class TensorEstimator(Transformer):
    _method = Method(
        tags=("three_d_array", "float32"),
        captions={
            "modes": Caption(
                "Modes", "The size of each mode, and the components kept.", is_main=True
            ),
            **_FACTOR_CAPTIONS,
        },
        figures=(
            Figure("eigentensors", "Components as images", ["eigentensors"], 2, is_wide=True),
            *_FACTOR_FIGURES[1:],  # The samples' mode tells least of what a component is.
            _FACTOR_FIGURES[0],
            Figure("core_entries", "Core", ["core"]),
            *GENERAL,
        ),
    )
    factors_: list[Array]
    explained_variance_: Array
    explained_variance_ratio_: Array
    n_iter_: int
    tol: float
    max_iter: int
    random_state: Any
    _shape: tuple[int, ...]
    _names: list[Hashable | None]
    _labels: list[pd.Index | None]

    def _effort(self, starts: int) -> Effort:
        tolerance = check.number("tol", self.tol)
        iterations = check.whole("max_iter", self.max_iter)
        return Effort(starts, tolerance, iterations, check.seed(self.random_state))

    def _check_convergence(self, change: float, effort: Effort, remedy: str) -> None:
        if not change <= effort.tolerance:
            warn(
                f"{type(self).__name__} did not converge in "
                f"{plural(effort.max_iterations, 'iteration')}: the last moved the model by "
                f"{change:.1e} of the data's size, and tol is {effort.tolerance:g}. "
                f"Raise {parameter('max_iter')}, or {remedy}."
            )

    def _adopt_modes(self, tensor: Tensor, state: dict[str, Any]) -> None:
        shape = tensor.values.shape
        modes = {
            "n_features_in_": math.prod(shape[1:]),
            "_shape": shape,
            "_names": list(tensor.names),
            "_labels": [None, *tensor.labels[1:]],
        }
        self._adopt(None, modes | state, conventions=Conventions(units=tensor.units))

    def _samples(self, X: Any) -> Tensor:
        """Return new samples, with their modes and slices matched to the model's."""
        self._check_fitted()
        samples, schema = as_tensor(X), self._schema
        check_same_unit("The data", samples.units.get(None), schema.conventions.units.get(None))
        samples = replace(samples, values=schema.blank_array(samples.values, UNNAMED))
        tensor = match_tensor(samples, self._names, self._labels)
        if (shape := tensor.values.shape)[1:] != self._shape[1:]:
            if len(shape) == len(self._shape) == 2:
                self._check_width(shape[1])
            raise DataError(
                f"The model takes an n x {dimensions(self._shape[1:])} array of samples, not "
                f"{dimensions(shape)}. Give them that shape, with X[None] for one sample."
            )
        return tensor

    def _apply(self, X: Any) -> pd.DataFrame:
        tensor = self._samples(X)
        return by_component(np.asarray(self.transform(tensor)), tensor.index(0))

    def _study(self, data: Any, roles: Roles) -> Study:
        tensor = as_tensor(data)
        searched = {} if roles.keeps_codes else {UNNAMED: tensor.values}
        arrays, codes, ranges, notes = blank_array_codes(searched)
        tensor = replace(tensor, values=arrays.get(UNNAMED, tensor.values))
        index, cells = tensor.index(0), range(tensor.values[0].size)
        study = Study.of_data(tensor, index, cells, roles)
        study = study.noted(*tensor.attrs.get("notes", ()), *notes)
        groups = tensor.groups.astype("category").set_axis(index[: len(tensor.groups)])
        conventions = replace(codes, units=tensor.units)
        return replace(study, groups=groups, conventions=conventions, ranges=ranges)

    def _shared_description(self, title: str, methods: str, tensor: Tensor) -> Description:
        """Return the tables that every tensor method has."""
        shape, scores = tensor.values.shape, self._apply(tensor)
        variances = variance_table(self.explained_variance_, self.explained_variance_ratio_)
        tables = {"eigenvalues": variances, "components": variances}
        tables |= point_tables("row", scores.index, scores.to_numpy())
        modes = range(len(shape) - len(self.factors_), len(shape))
        for mode, factor in zip(modes, self.factors_, strict=True):
            tables[f"mode_{mode}_factors"] = by_component(factor, tensor.index(mode))
        counts = [factor.shape[1] for factor in self.factors_]
        names = list(map(tensor.name, modes))
        columns = {"name": names, "size": shape[modes[0] :], "components": counts}
        tables["modes"] = pd.DataFrame(columns, pd.Index(modes, name="mode"))
        named = f" ({' x '.join(map(str, tensor.names))})" * (None not in tensor.names)
        layout = f"The array is {dimensions(shape)}{named}: each row is one sample of it."
        methods = f"They form a {dimensions(shape)} array{named}. {methods}"
        places = product(*(map(str, tensor.index(mode)) for mode in range(1, len(shape))))
        cells = Cells(table_of(tensor.values.reshape(shape[0], -1), map(", ".join, places)))
        return Description(title, methods, tables, findings=[layout], cells=cells)
