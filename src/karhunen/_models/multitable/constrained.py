"""What RDA and canonical CA share: a PCA of the part of a table that constraints predict."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg

from karhunen._models.base import parameters as check
from karhunen._models.base.cells import check_rows, output_type
from karhunen._models.base.estimator import Transformer, column_state
from karhunen._models.base.warn import warn
from karhunen._models.multitable import spectra
from karhunen._models.multitable.cells import inertia_of
from karhunen._models.multitable.constraints import Constraints
from karhunen._models.multitable.second import paired_study, second_table
from karhunen._sources.arrays import Array, DType, result_type
from karhunen._tables.study import Roles, Study
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError, KarhunenWarning


class Constrained(Transformer):
    """A method supplies centred rows, their weights, and the length that it gives row scores."""

    n_components: int | float | str | None
    n_permutations: int
    random_state: Any
    components_: Array
    eigenvalues_: Array
    total_inertia_: float
    explained_variance_ratio_: Array
    _spectrum: Array
    _constraints: Constraints
    _axes: Array
    _slopes: Array
    """From the standardised constraints to the fitted rows' places on the axes."""
    _stretch: Array
    """From places on the axes to vegan's row scores."""
    _dtype: DType

    @abstractmethod
    def _learn(self, table: Table) -> dict[str, Any]:
        """Return the attributes with which `_centred` recodes rows."""

    @abstractmethod
    def _centred(self, table: Table, is_new: bool = False) -> tuple[Array, Array]:
        """Return the recoded rows, and the weights with which their squares sum to the inertia."""

    @abstractmethod
    def _row_length(self, total: float, n_rows: int) -> float:
        """Return the weighted length of the fitted scores on any axis."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = tags.target_tags.multi_output = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, Y: Any) -> Self:
        """Learn the axes of X that the constraints in Y predict best."""
        check.whole("n_permutations", self.n_permutations, at_least=0)
        table = as_table(X)
        n = table.source.count_rows()
        frame = second_table(Y, table.row_labels(n))
        check_rows(n)
        draft = type(self)(**self.get_params())
        draft.__dict__.update(learnt := self._learn(table))
        weighted, weights = draft._centred(table)
        weighted *= (roots := np.sqrt(weights)[:, None])
        total = inertia_of(weighted)
        constraints = Constraints.of(frame, weights / weights.sum())
        basis, triangle = np.linalg.qr(constraints.matrix(frame)[:, constraints.used] * roots)
        left, values, axes = spectra.singular_triples(basis.T @ weighted, np.sqrt(total))
        if not len(values):
            raise DataError("The constraints explain nothing of the table, so there are no axes.")
        if len(triangle) >= n - 1:
            warn(
                f"The constraints fit the {n:,} rows exactly, whatever the table holds, so the "
                "axes are in effect unconstrained. Use fewer constraints.",
                KarhunenWarning,
            )
        k = spectra.kept_count(self.n_components, values**2)
        dtype = result_type(table.source.dtype)
        signs = spectra.signs_of(axes[:k], dtype)
        axes = axes[:k] * signs[:, None]
        learnt |= {
            "components_": axes.astype(dtype),
            "eigenvalues_": (values[:k] ** 2).astype(dtype),
            "explained_variance_ratio_": (values[:k] ** 2 / total).astype(dtype),
            "total_inertia_": total,
            "n_components_": k,
            "_spectrum": values**2,
            "_constraints": constraints,
            "_axes": axes,
            "_slopes": linalg.solve_triangular(triangle, left[:, :k] * (values[:k] * signs)),
            "_stretch": self._row_length(total, n) / values[:k],
            "_dtype": dtype,
        }
        self._adopt(column_state(table) | learnt)
        return self

    def transform(self, X: Any, Y: Any = None) -> Any:
        """Return the rows' scores; given Y, a pair of those and the scores that Y predicts."""
        table = self._table(X)
        dtype = output_type(table, self._dtype)
        scores = (self._centred(table, is_new=True)[0] @ self._axes.T * self._stretch).astype(dtype)
        if Y is None:
            return scores
        frame = second_table(Y, table.row_labels(len(scores)), self._constraints.columns)
        return scores, self._fitted_scores(frame).astype(dtype)

    def _fitted_scores(self, frame: pd.DataFrame) -> Array:
        matrix = self._constraints.matrix(frame)[:, self._constraints.used]
        return np.asarray(matrix @ self._slopes * self._stretch)

    def _study(self, data: Any, roles: Roles) -> Study:
        return paired_study(data, roles, self._needs)
