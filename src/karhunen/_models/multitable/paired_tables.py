"""Tables as centred matrices held in memory, and a second table about the same rows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._linalg.basics.axes import leading_phases
from karhunen._linalg.basics.eigenproblem import NOISE_FLOOR, Scale, divisors
from karhunen._linalg.summaries.survey import survey
from karhunen._models.base.checked_rows import reserve_copies
from karhunen._models.base.response import required
from karhunen._models.pca.prior_imputation import estimate_blanks
from karhunen._roles.preparation import prepare_study
from karhunen._roles.study import Needs, Roles, Study
from karhunen._sources.arrays import Array, Centre, DType, epsilon
from karhunen._stored import stored
from karhunen._tables.frames import as_pandas
from karhunen._tables.joining import align_rows
from karhunen._tables.table import as_frame, as_table
from karhunen.errors import DataError, ParameterError


@stored("Standardiser")
@dataclass(frozen=True)
class Standardiser:
    """What centres, and perhaps scales, the columns of one table."""

    centre: Centre
    gain: Array
    """Zero for a constant column."""

    @classmethod
    def of(cls, values: Array, scale: Scale, ddof: int = 0, masses: Array | None = None) -> Self:
        source = as_table(values).weighted(None if masses is None else masses * len(masses)).source
        moments = survey(source, np.dtype(float), center=True, diagonal=True)
        spread = moments.true_norms / np.sqrt(len(values) - ddof)
        return cls(moments.centre.normalised(), np.sign(spread) / divisors(spread, scale))

    def __call__(self, values: Array) -> Array:
        result = np.subtract(values, self.centre.origin, dtype=float)
        result -= self.centre.offset
        result *= self.gain
        return np.asarray(result)


def inertia_of(weighted: Array, what: str = "X") -> float:
    """Return the sum of squares, which must be neither zero nor out of range."""
    if not weighted.any():
        raise DataError(f"No column of {what} varies from row to row, so there are no axes.")
    with np.errstate(over="ignore", under="ignore"):
        total = float(np.einsum("ij,ij->", weighted, weighted))
    if not 1e-140 < total < 1e140:
        raise DataError(
            f"The numbers in {what} are too large or too small to square. Rescale or standardise."
        )
    return total


def signs_of(axes: Array, dtype: DType) -> Array:
    """Return the factor that makes each row's largest entry positive."""
    return leading_phases(axes, np.sqrt(epsilon(dtype)))


def singular_triples(matrix: Array, size: float) -> tuple[Array, Array, Array]:
    """Return U, s and Vᵀ, without what is only the rounding of products of this size."""
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    rank = np.count_nonzero(values > 4 * NOISE_FLOOR * np.finfo(float).eps * size)
    return left[:, :rank], values[:rank], right[:rank]


def second_table(Y: Any, index: pd.Index, fitted: Sequence[Hashable] | None = None) -> pd.DataFrame:
    """Return Y as a frame in the order of these rows, with its columns matched to the `fitted`."""
    required(Y)
    if isinstance(Y, pd.Categorical):
        Y = pd.Series(Y)
    elif sparse.issparse(Y):
        Y = Y.toarray()
    elif isinstance(Y, list) and Y and isinstance(Y[0], list | tuple):
        Y = as_frame(Y)  # NumPy would turn the numbers beside any text into text.
    in_order = align_rows(Y, index, "Y")
    if isinstance(in_order, pd.Series):
        in_order = in_order.to_frame(0 if in_order.name is None else in_order.name)
    frame = as_frame(in_order.infer_objects(), fitted)
    if fitted is None:
        return frame
    if frame.shape[1] != len(fitted):
        raise DataError(
            f"Y has {frame.shape[1]:,} columns, and the model was fitted on {len(fitted):,}. "
            "Pass the same columns."
        )
    return frame.set_axis(pd.Index(fitted, tupleize_cols=False), axis=1)


def in_memory(data: Any) -> pd.DataFrame:
    """Return numbers in any storage as a frame."""
    reserve_copies(table := as_table(data))
    return pd.DataFrame(table.dense(), columns=table.column_labels, copy=False)


def paired_study(data: Any, roles: Roles, needs: Needs) -> Study:
    """Return the study, with `y` and `extra_y` as frames whose missing numbers are estimated."""
    if roles.y is None:
        raise ParameterError(
            "This method needs a second table. Name its columns, or pass it, as y."
        )
    first = as_pandas(data)
    study = prepare_study(in_memory(data) if first is None else first, roles, needs)
    frames = [None if y is None else second_table(y, y.index) for y in (study.y, study.extra_y)]
    (y, extra), _, notes = estimate_blanks(frames, None, " of the second table")
    return replace(study, y=y, extra_y=extra).noted(*notes)
