"""Correspondence analysis."""

from typing import Any, Self

import numpy as np
import pandas as pd

from karhunen._linalg.routes.decomposition import FitInfo
from karhunen._models.base.cells import output_type
from karhunen._models.base.estimator import Transformer, column_state
from karhunen._models.base.weights import paired_weights
from karhunen._models.categorical.ca_description import describe
from karhunen._models.pca.estimator import PCA
from karhunen._models.recoding import axes as recoded
from karhunen._models.recoding.counts import (
    blanks_as_zeros,
    margins_of,
    new_profiles,
    row_profiles,
    zero_filled,
)
from karhunen._results.description import Description
from karhunen._sources.arrays import Array, reciprocal, result_type
from karhunen._stored import stored
from karhunen._tables.study import Needs, Roles, Study
from karhunen._tables.table import as_table


@stored("CA")
class CA(Transformer):
    """Correspondence analysis: how the rows and columns of a table of counts go together.

    Parameters
    ----------
    n_components : int, float, "auto" or None
        A number of axes, a share of the inertia to exceed, up to five, or all.
    random_state : int, generator or None
        Seeds the iterative solver of large tables.

    Attributes
    ----------
    eigenvalues_, explained_variance_ratio_ : arrays of shape (k,)
        The inertia of each axis, and its share of the total.
    total_inertia_, chi_square_ : float
        Pearson's chi-square is the total inertia times the total count.
    column_coordinates_ : array of shape (p, k)
        Principal coordinates, like those that `transform` gives to rows.
    column_masses_ : array of shape (p,)
    n_components_, fit_info_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import karhunen as kh
    >>> ca = kh.CA().fit([[30, 10], [10, 30]])
    >>> ca.eigenvalues_.round(6), round(ca.chi_square_, 6), ca.transform([[3, 1]]).round(6)
    (array([0.25]), 20.0, array([[0.5]]))
    """

    _needs = Needs(cells="counts")
    eigenvalues_: Array
    total_inertia_: float
    chi_square_: float
    column_coordinates_: Array
    column_masses_: Array
    fit_info_: FitInfo
    explained_variance_ratio_: Array
    _pca: PCA

    def __init__(
        self, n_components: int | float | str | None = None, *, random_state: Any = 0
    ) -> None:
        self.n_components = n_components
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the axes from counts in an array, a frame, a sparse matrix or a scanned file."""
        sample_weight = paired_weights(sample_weight, X)
        table = as_table(X)
        margins = margins_of(table, sample_weight)
        masses, dtype = margins.column_masses, result_type(table.source.dtype)
        profiles, metric = row_profiles(table, masses, sample_weight).source, reciprocal(masses)
        pca = recoded.fit_axes(profiles, metric, self.n_components, margins.rank, self.random_state)
        learnt = {
            "chi_square_": recoded.total_inertia(pca) * margins.total,
            "column_coordinates_": (recoded.loadings(pca) * np.sqrt(metric)[:, None]).astype(dtype),
            "column_masses_": masses,
        }
        self._adopt(column_state(table) | recoded.axes_state(pca, dtype) | learnt)
        return self

    def transform(self, X: Any) -> Any:
        """Return the principal coordinates of rows, which depend on their profiles alone."""
        table = self._table(X)
        scores = recoded.coordinates(self._pca, new_profiles(table, self.column_masses_))
        dtype = output_type(table, self.eigenvalues_.dtype)
        return table.in_kind(scores.astype(dtype))

    def _apply(self, X: Any) -> pd.DataFrame:
        return super()._apply(zero_filled(self._table(X))[0])

    def _study(self, data: Any, roles: Roles) -> Study:
        return blanks_as_zeros(super()._study(data, roles))

    def _describe(self, study: Study) -> Description:
        return describe(self, study)
