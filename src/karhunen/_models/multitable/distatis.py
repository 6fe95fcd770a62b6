"""DISTATIS."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from karhunen._models.base import parameters as check
from karhunen._models.base.cells import check_rows
from karhunen._models.base.estimator import Transformer
from karhunen._models.base.method import ROW_MAP, SCREE, Command, Figure, Method
from karhunen._models.base.n_components import kept_count
from karhunen._models.base.warn import warn
from karhunen._models.multitable import spectra
from karhunen._models.multitable.distances import Stack, stack_of
from karhunen._models.multitable.likeness import (
    GROUP_CAPTIONS,
    GROUP_MAPS,
    compromise_weights,
    cosines,
)
from karhunen._results import agreement
from karhunen._results.axis_names import DIMENSIONS
from karhunen._results.clouds import by_component, cloud, variance_table
from karhunen._results.description import Description
from karhunen._roles.study import Roles, Study
from karhunen._sources.arrays import Array, DType, epsilon, result_type
from karhunen._stored import stored
from karhunen._tables.names import listing, percent, plural, positions
from karhunen._tables.table import labels_only
from karhunen.errors import DataError, KarhunenWarning, ParameterError


@stored("DISTATIS")
class DISTATIS(Transformer):
    """DISTATIS: the compromise map of several matrices of distances among the same rows.

    `fit` takes a mapping or a list of square matrices, a stack of them, or a single one, for which
    the result is classical scaling. On Euclidean distances it equals `STATIS`.

    Parameters
    ----------
    n_components : int, float, "auto" or None
        A number of components, or a share of the variance to exceed. "auto" is up to five.
        None keeps all.
    scale : bool
        Scale each table's cross-products to unit norm. A single table keeps its units.
    squared : bool
        The cells are squared distances already, as DistatisR takes them to be.

    Attributes
    ----------
    embedding_ : array of shape (n, k)
        The rows in the compromise. The largest entry of each column is positive.
    eigenvalues_, explained_variance_ratio_ : arrays of shape (k,)
        The variance of each column of it, and its share of all the positive eigenvalues.
    rv_ : frame of tables by tables
        How alike two tables are, up to 1.
    weights_ : series
        Each table's weight. Their squares sum to one.
    n_components_, n_features_in_

    Examples
    --------
    >>> import karhunen as kh
    >>> road = [[0, 1, 5], [1, 0, 4], [5, 4, 0]]
    >>> kh.DISTATIS().fit([road]).embedding_.round(6).ravel()
    array([-2., -1.,  3.])
    """

    _method = Method(
        command=Command(
            "distatis",
            flags=["n_components", "scale", "squared"],
            defaults={"n_components": "auto"},
            prints={
                "group_summary": "Weights of the tables",
                "rv": "RV coefficients",
                "row_coordinates": "The compromise",
            },
            reads="distances",
        ),
        axis_names=DIMENSIONS,
        is_nested=True,
        captions=GROUP_CAPTIONS,
        figures=(
            SCREE,
            Figure(
                "bootstrap_ellipses",
                "Compromise, with bootstrap ellipses",
                ["row_standard_errors"],
                2,
            ),
            *GROUP_MAPS,
            ROW_MAP,
        ),
    )
    embedding_: Array
    eigenvalues_: Array
    rv_: pd.DataFrame
    weights_: pd.Series
    explained_variance_ratio_: Array
    _labels: pd.Index
    _spectrum: Array
    _negative: float
    """The summed size of the negative eigenvalues."""
    _units: Array
    _means: Array
    """Each table's mean squared distance to each row."""
    _projection: Array
    _power: int
    _dtype: DType

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        scale: bool = True,
        squared: bool = False,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.squared = squared

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the compromise."""
        scale, power = check.flag("scale", self.scale), 2 - check.flag("squared", self.squared)
        stack = stack_of(X)
        check_rows(n := len(stack.index))
        names, dtype = pd.Index(stack.names, tupleize_cols=False), result_type(stack.values.dtype)
        with np.errstate(over="ignore", under="ignore"):
            peaks = stack.values.max(axis=(1, 2)).astype(float) ** power
        if len(flat := names[~((peaks > 1e-140) & (peaks < 1e140))]):
            raise DataError(
                f"The distances in {listing(flat)} are all zero, or too large or too small to "
                "square. Leave the table out, or rescale it."
            )
        crosses = np.power(stack.values, power, dtype=float)
        means = crosses.mean(axis=1)
        _to_cross_products(crosses, means)
        flattened = crosses.reshape(len(names), -1)
        products = flattened @ flattened.T
        units = np.ones(len(names))
        if scale and len(names) > 1:
            units = np.diag(products) ** -0.5
        weights = compromise_weights(products * units * units[:, None])
        if len(contrary := names[weights < -1e-10]):
            warn(
                f"Left out, as contrary to the other tables: {listing(contrary)}.", KarhunenWarning
            )
        weights = np.maximum(weights, 0) / np.linalg.norm(np.maximum(weights, 0))
        values, vectors = np.linalg.eigh(((weights * units) @ flattened).reshape(n, n))
        floor = 100 * epsilon(dtype) * np.abs(values).max()
        spectrum = values[values > floor][::-1]
        k = kept_count(self.n_components, spectrum)
        axes = vectors[:, ::-1][:, :k]
        axes = axes * spectra.signs_of(axes.T, dtype)
        learnt = {
            "embedding_": (axes * np.sqrt(n * spectrum[:k])).astype(dtype),
            "eigenvalues_": spectrum[:k].astype(dtype),
            "explained_variance_ratio_": (spectrum[:k] / spectrum.sum()).astype(dtype),
            "rv_": pd.DataFrame(cosines(products), names, names),
            "weights_": pd.Series(weights, names),
            "n_components_": k,
            "n_features_in_": n,
            "_labels": stack.columns,
            "_spectrum": spectrum,
            "_negative": abs(float(values[values < -floor].sum())),
            "_units": units,
            "_means": means,
            "_projection": axes * np.sqrt(n / spectrum[:k]),
            "_power": power,
            "_dtype": dtype,
        }
        self._adopt(None, learnt)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn the compromise, and return the rows' places in it."""
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> Any:
        """Place new rows, given their distances to the training rows in every table."""
        return self._apply(X).to_numpy(copy=True)

    def _apply(self, X: Any) -> pd.DataFrame:
        self._check_fitted()
        stack = stack_of(
            X, _numbered(self._labels), list(self.rv_.index), self._schema.label_column
        )
        dtype = np.promote_types(self._dtype, result_type(stack.values.dtype))
        return by_component(self._placed(stack)[0].astype(dtype), stack.index)

    def _placed(self, stack: Stack) -> tuple[Array, Array, Array | None]:
        """Return the scores, the partial points and the squared distances from the centre."""
        crosses, weights = (
            np.power(stack.values, self._power, dtype=float),
            self.weights_.to_numpy(),
        )
        reach = crosses.mean(axis=2) - self._means.mean(axis=1, keepdims=True) / 2
        _to_cross_products(crosses, self._means)
        gains = weights * self._units
        partial = crosses @ self._projection[:, : agreement.PARTIAL_AXES]
        partial *= (self._units * weights.sum())[:, None, None]
        scores = np.tensordot(gains, crosses, 1) @ self._projection
        # With negative eigenvalues, a row can lie further out on the map than in the whole.
        return scores, partial.transpose(1, 0, 2), None if self._negative else gains @ reach

    def _study(self, data: Any, roles: Roles) -> Study:
        if roles.y is not None or roles.columns or roles.supplementary:
            raise ParameterError("DISTATIS takes only distances: no y, and no choice of columns.")
        stack = stack_of(data, labels=roles.labels)
        is_left, is_extra = (
            np.isin(np.arange(len(stack.index)), positions(names, list(stack.index), "row"))
            for names in (roles.exclude, roles.supplementary_rows)
        )
        kept = ~(is_left | is_extra)
        active = stack if kept.all() else stack.part(kept, kept)
        study = Study.of_data(active, active.index, active.columns, Roles(weights=roles.weights))
        if not is_extra.any():
            return replace(study, label_column=roles.labels)
        extra = stack.part(is_extra, kept)
        note = f"Supplementary rows, which do not shape the axes: {listing(extra.index)}."
        rows = labels_only(extra.index, active.columns)
        return replace(
            study, extra_rows=rows, extra_data=extra, label_column=roles.labels, notes=(note,)
        )

    def _describe(self, study: Study) -> Description:
        k, names, weights = self.n_components_, self.rv_.index, self.weights_.to_numpy()
        spectrum, total, masses = self._spectrum, self._spectrum.sum(), study.masses
        scores, partial, reach = self._placed(study.data)
        links = np.einsum("i,igk,ik->gk", masses, partial, scores[:, : partial.shape[2]])
        links /= spectrum[: partial.shape[2]] * weights.sum()
        tables = {
            "eigenvalues": variance_table(spectrum, spectrum / total),
            "components": variance_table(spectrum[:k], spectrum[:k] / total),
            "rv": self.rv_.copy(),
            "group_summary": pd.DataFrame(index=names),
            "group_coordinates": by_component(links * spectrum[: partial.shape[2]], names),
            "group_contributions": by_component(links * weights[:, None], names),
            **cloud("row", study.index, scores, reach, masses),
        }
        count = plural(len(names), "matrix", "matrices")
        methods = f"The {count} of squared distances {'was' if len(names) == 1 else 'were'} "
        found = Description("DISTATIS", f"{methods}double-centred", tables)
        if len(names) == 1:
            found.methods += ", which is classical scaling (Gower 1966)."
            for name in ("rv", "group_summary", "group_coordinates", "group_contributions"):
                del tables[name]
        else:
            found.methods += ", scaled to unit norm" * bool(self.scale)
            found.methods += " and weighted by their agreement (Abdi and others 2005)."
            tables |= agreement.partial_tables(partial, study.index, names, weights, masses)
            found.findings += agreement.agreement_findings(tables, "tables")
            agreement.add_interstructure(found, weights, "tables")
            agreement.add_bootstrap(found, partial, weights)
        if (extra := study.extra_data) is not None:
            scores, _, reach = self._placed(extra)
            tables |= cloud("supplementary_row", extra.index, scores, reach, None)
        if self._negative:
            found.statistics["negative_share"] = self._negative / total
            found.notes.append(
                "No set of points has exactly these distances: negative eigenvalues, which the "
                f"shares leave out, amount to {percent(self._negative / total)} of the positive."
            )
        return found


def _numbered(labels: pd.Index) -> pd.Index:
    """A model file keeps the labels 0, 1, 2, ... but not that they were only positions."""
    positions_only = pd.RangeIndex(len(labels))
    return positions_only if labels.equals(positions_only) else labels


def _to_cross_products(squares: Array, means: Array) -> None:
    """Turn squared distances to the n training rows into inner products over n (Gower 1968)."""
    squares -= means[:, None, :]
    squares -= squares.mean(axis=2, keepdims=True)
    squares *= -0.5 / squares.shape[2]
