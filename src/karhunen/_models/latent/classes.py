"""Rows in classes: their labels, their means, and the scatter about those means."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.summaries.constancy import levelled
from karhunen._models.base.cells import check_rows, checked_cells
from karhunen._models.base.response import group_codes, required
from karhunen._models.latent.rows import working_copies
from karhunen._models.latent.whitening import Whitening, scatter_root
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array, epsilon, reciprocal, result_type
from karhunen._sources.source import checked_weights
from karhunen._tables.joining import aligned
from karhunen._tables.names import listing, quoted
from karhunen._tables.preprocessing.recipe import for_fold
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError

_FOLDS = 10


def class_labels(y: Any, table: Table, n_rows: int) -> pd.Series:
    required(y)
    labels = aligned(y, table.row_labels(n_rows), "y")
    if isinstance(labels, pd.DataFrame):
        if labels.shape[1] != 1:
            raise DataError(f"y has {labels.shape[1]} columns. Give one, with each row's class.")
        labels = labels.iloc[:, 0]
    if (blank := labels.isna().to_numpy()).any():
        raise DataError(
            f"Row {table.row_name(int(np.argmax(blank)))} has no class (NaN). Fit without the "
            "row, and then predict it."
        )
    if labels.dtype.kind in "fc" and not (np.isfinite(labels) & (labels == labels.round())).all():
        raise DataError(
            "Unknown label type: y holds continuous numbers, and not classes. Give text or whole "
            "numbers, or predict it with PCR."
        )
    return labels


@dataclass(frozen=True)
class Classes:
    names: Array
    codes: Array
    """Each row's place in `names`."""
    sizes: Array
    centre: Centre
    offsets: Array
    """The class means, measured from `centre`."""
    residuals: Array
    """The rows, measured from their class means."""
    within: Whitening
    """Of the pooled covariance."""

    @property
    def freedom(self) -> float:
        return float(self.sizes.sum() - len(self.sizes))

    def whitened(self, rows: Array) -> Array:
        return self.within.applied(rows * reciprocal(self.within.spread))


def classes_of(
    table: Table, y: Any, sample_weight: Any, ridge: float, is_fold: bool = False
) -> Classes:
    """A fold may have a single class, or a single row of one, which a whole table may not."""
    values = levelled(checked_cells(table, copies=working_copies(table)))
    n = len(values)
    labels = class_labels(y, table, n)
    weights = np.ones(n) if sample_weight is None else checked_weights(sample_weight, n)
    check_rows(weights.sum())
    if not (used := weights > 0).all():
        values, labels, weights = values[used], labels[used], weights[used]
    codes, found = pd.factorize(labels.to_numpy(), sort=True)
    names, sizes = np.asarray(found), np.bincount(codes, weights)
    if len(names) < 2 and not is_fold:
        raise DataError(f"Every row is in one class, {quoted(labels.iloc[0])}. Give two or more.")
    if (lone := (sizes <= 1) & (np.bincount(codes) == 1)).any() and not is_fold:
        raise DataError(
            "A class of one row has no spread, and cannot be checked: "
            f"{listing(names[lone].tolist())}, in row {listing(labels.index[lone[codes]])}. "
            "Correct the label, or leave the row out."
        )
    # Measured from one of its own rows, a class keeps its precision however far out it lies.
    firsts = values[np.unique(codes, return_index=True)[1]].astype(float)
    residuals = values - firsts[codes]
    shifts = sparse.csr_array((weights / sizes[codes], (codes, np.arange(len(codes))))) @ residuals
    residuals -= shifts[codes]
    means = (firsts - firsts[0]) + shifts
    centre = Centre(firsts[0], sizes @ means / sizes.sum())
    source = as_table(residuals).weighted(None if sample_weight is None else weights).source
    root = scatter_root(source) / np.sqrt(sizes.sum() - len(sizes))
    rounding = epsilon(result_type(values.dtype)) * np.abs(firsts + shifts).max(axis=0)
    within = Whitening.of(root, rounding, ridge)
    return Classes(names, codes, sizes, centre, means - centre.offset, residuals, within)


def held_out_codes(classes: Classes, priors: Array) -> Array:
    """Classify each row by a fit without it, through a rank-one downdate (Lachenbruch 1967)."""
    codes, freedom = classes.codes, classes.freedom
    means, residuals = classes.whitened(classes.offsets), classes.whitened(classes.residuals)
    rows, stretch = np.arange(len(codes)), (classes.sizes / (classes.sizes - 1))[codes]
    own, towards = np.sum(residuals**2, axis=1), residuals @ means.T
    gaps = np.sum(means**2, axis=1) + np.sum(means**2, axis=1)[:, None] - 2 * means @ means.T
    along = towards[rows, codes][:, None] - towards
    # Each row's squared distance from each mean, and that offset's product with its residual.
    squares, products = own[:, None] + 2 * along + gaps[codes], own[:, None] + along
    squares[rows, codes], products[rows, codes] = stretch**2 * own, stretch * own
    left = np.maximum(freedom / stretch - own, 1e-12)[:, None]
    distances = (squares + products**2 / left) * (freedom - 1) / freedom
    return np.asarray(np.argmin(distances - 2 * np.log(priors), axis=1))


def class_folds(labels: pd.Series, groups: pd.Series | None) -> Array:
    """Return each row's fold. The rows of a group share one, and each class is spread over all."""
    units = np.arange(len(labels)) if groups is None else group_codes(groups, labels.index)
    firsts = np.unique(units, return_index=True)[1]
    folds = np.empty(len(firsts), int)
    order = np.argsort(pd.factorize(labels, sort=True)[0][firsts], kind="stable")
    folds[order] = np.arange(len(firsts)) % _FOLDS
    return folds[units]


def refitted_codes(
    study: Study, labels: pd.Series, classes: Classes, priors: Array, folds: Array
) -> Array:
    """Classify each row by a fit, steps and all, without its fold."""
    codes, repeats = np.empty_like(folds), study.masses * study.sample_size
    for fold in range(folds.max() + 1):
        weights = (folds != fold) * (1.0 if study.weights is None else repeats)
        rows = for_fold(study.table, weights)
        own = classes_of(rows, labels, weights, classes.within.ridge, is_fold=True)
        places = pd.Index(classes.names).get_indexer(own.names)
        held = own.whitened(rows.dense()[folds == fold] - own.centre.value)
        distances = np.sum((held[:, None] - own.whitened(own.offsets)) ** 2, axis=2)
        codes[folds == fold] = places[np.argmin(distances - 2 * np.log(priors[places]), axis=1)]
    return codes
