"""Factor analysis of mixed data."""

from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._messages import listing, plural
from karhunen._models.base import parameters as check
from karhunen._models.base.method import BIPLOT, CATEGORY_MAPS, GENERAL, Command, Flag
from karhunen._models.categorical.coded import Coded, coded_tables, describe_coded, source_of
from karhunen._models.pca.pca import PCA, Held
from karhunen._models.recoding import weighted_pca
from karhunen._models.recoding.mixed import MixedCoding
from karhunen._results.description import Description
from karhunen._results.supplementary_columns import correlation_p_values
from karhunen._roles.study import Needs, Study
from karhunen._sources.arrays import Array, Matrix, reciprocal
from karhunen._stored import stored
from karhunen._tables.names import as_names, by_component, positions
from karhunen._tables.table import as_table, labels_of


@stored("FAMD")
class FAMD(Coded):
    """Factor analysis of mixed data: a PCA in which numbers and categories weigh alike.

    Parameters
    ----------
    n_components : int, float, "auto" or None
        A number of axes, or a share of the inertia to exceed. "auto" is up to five.
        None keeps all.
    categorical : column names
        Numeric columns that hold codes. Text, flags and categoricals are categories anyway.
    missing : None, "raise" or "impute"
        "impute" estimates blank numbers from all the other columns, by regularised iterative PCA.
        None raises, except in `analyze`. A blank category is always a level of its own.
    random_state : int, generator or None
        Seeds the iterative solver of very wide tables.

    Attributes
    ----------
    eigenvalues_, explained_variance_ratio_ : arrays of shape (k,)
    total_inertia_ : float
        One for each number, and for each categorical column one fewer than its levels.
    n_components_, fit_info_, n_features_in_, feature_names_in_

    Notes
    -----
    Levels, weights and `result.categories` are as in `MCA`. `result.columns.coordinates` has the
    loadings of the numbers, which are their correlations, and of the weighted indicators. Imputing
    holds the indicator matrix dense; otherwise it stays sparse.

    Examples
    --------
    >>> import karhunen as kh
    >>> rows = [[1.0, "small"], [2.0, "small"], [4.0, "large"], [5.0, "large"]]
    >>> kh.FAMD().fit(rows).eigenvalues_.round(4)
    array([1.9487, 0.0513])
    """

    _method = Coded._method.extended(
        command=Command(
            "famd",
            question="What patterns do numbers and categories show together?",
            is_common=True,
            main=["categorical"],
            flags=["n_components", Flag("categorical", reads="columns")],
            defaults={"n_components": "auto"},
            prints={
                "eigenvalues": "Inertia",
                "links": "Share of each axis that each variable explains (r squared or eta "
                "squared)",
                "column_correlations": "Numbers (correlations)",
                "category_coordinates": "Categories (centres of their rows)",
            },
            reads="mixed",
        ),
        needs=Needs(cells="mixed"),
        tags=("string", "float32"),
        figures=(BIPLOT, *CATEGORY_MAPS, *GENERAL),
    )
    _allows_blanks: bool
    _imputer: PCA | None
    """What estimated the blanks of the training rows, if they had any."""

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        categorical: Hashable | Iterable[Hashable] | None = None,
        missing: str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.categorical = categorical
        self.missing = missing
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the axes. A weight counts repeats of its row."""
        self._fit(*self._training_frame(X, sample_weight))
        return self

    def _fit(self, frame: pd.DataFrame, weights: Array | None) -> Matrix:
        allows_blanks = check.choice("missing", self.missing, (None, "raise", "impute")) == "impute"
        codes = frame.columns[positions(as_names(self.categorical), frame.columns, "column")]
        mixed, matrix = MixedCoding.learn(frame, weights, set(codes), allow_blanks=allows_blanks)
        metric, imputer = mixed.weights, None
        if _has_blanks(matrix):
            imputer = PCA(ddof=0, column_weights=mixed.weights, missing="impute")
            cells = as_table(matrix).dense()
            matrix = imputer.fit(cells, sample_weight=weights).impute(cells)
            # Estimates vary less than observed cells, and each number must still weigh one.
            metric = metric * _restandardising(mixed, matrix, weights)
        rank, source = mixed.rank(metric, len(frame), weights), source_of(matrix, weights)
        pca = weighted_pca.fit_axes(source, metric, self.n_components, rank, self.random_state)
        blanks = {"_allows_blanks": allows_blanks, "_imputer": imputer}
        self._adopt(labels_of(frame), self._state(frame, mixed, pca) | blanks)
        return matrix

    def _matrix(self, frame: pd.DataFrame) -> Matrix:
        matrix = self._mixed.matrix(frame, allow_blanks=self._allows_blanks)
        if _has_blanks(matrix):
            return (self._imputer or self._pca).impute(as_table(matrix).dense())
        return matrix

    def _fit_study(self, study: Study) -> None:
        if self.missing is None:
            self.missing = "impute"
        super()._fit_study(study)

    def _describe(self, study: Study) -> Description:
        pca, mixed, matrix = self._pca, self._mixed, self._matrix(study.data)

        def centre_distances(averages: Matrix) -> Array:
            return weighted_pca.squared_distances(pca, as_table(averages @ matrix).source)

        importance, p = Held(pca).decomposition.importance, len(mixed.numbers)
        rank = mixed.rank(importance, study.n_rows, study.weights)
        spectrum = weighted_pca.listed_eigenvalues(pca, source_of(matrix, study.weights), rank)
        loadings = by_component(weighted_pca.loadings(pca), mixed.names)
        cos2 = loadings.mul(reciprocal(Held(pca).decomposition.spread * importance), axis=0) ** 2
        methods = (
            "Numbers were standardised, and each category's indicator was centred and divided by "
            "the root of its share (Pagès 2004); variances divide by n."
        )
        description = describe_coded(self, study, matrix, "Factor analysis of mixed data", methods)
        description.tables = {
            **weighted_pca.spectrum_tables(spectrum, self.total_inertia_, self.n_components_),
            "column_coordinates": loadings[importance > 0],
            "column_cos2": cos2[importance > 0],
            **coded_tables(self, study, matrix, centre_distances),
        }
        numbers, words = listing(mixed.numbers) or "none", listing(mixed.coding.columns) or "none"
        description.notes.insert(0, f"Taken as numbers: {numbers}. Taken as categories: {words}.")
        if p:
            p_values = correlation_p_values(loadings[:p].to_numpy(), study.sample_size)
            description.tables["column_correlations"] = loadings[:p]
            description.tables["column_p_value"] = by_component(p_values, mixed.numbers)
        if self._imputer is not None:
            _add_estimates(description, mixed, study, matrix)
        return description


def _has_blanks(matrix: Matrix) -> bool:
    return bool(np.isnan((matrix.data if sparse.issparse(matrix) else matrix).sum()))


def _restandardising(mixed: MixedCoding, matrix: Array, weights: Array | None) -> Array:
    numbers = matrix[:, : len(mixed.numbers)]
    centred = numbers - np.average(numbers, 0, weights)
    return np.append(reciprocal(np.average(centred**2, 0, weights)), np.ones(len(mixed.shares)))


def _add_estimates(
    description: Description, mixed: MixedCoding, study: Study, matrix: Array
) -> None:
    rows, columns = np.nonzero(study.data[mixed.numbers].isna().to_numpy())
    estimates = mixed.means[columns] + mixed.deviations[columns] * matrix[rows, columns]
    cells = {"column": [mixed.numbers[j] for j in columns], "estimate": estimates}
    description.tables["estimated_cells"] = pd.DataFrame(cells, study.index[rows])
    blanks = plural(len(rows), "missing number was", "missing numbers were")
    description.notes.append(f"{blanks} estimated from the rest of the table.")
    how = "regularised iterative PCA (Josse and Husson 2012)"
    description.methods += f" {blanks} estimated by {how}."
