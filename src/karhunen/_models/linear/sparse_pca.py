"""Principal components that each use few columns."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from karhunen._linalg.basics.axes import leading_phases
from karhunen._linalg.basics.iteration import fixed_point
from karhunen._linalg.blanks.filler import Filler
from karhunen._linalg.fitted.projection import project, reconstruct
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._linalg.routes.plan import check_size
from karhunen._linalg.solvers.eigen import eigenpairs
from karhunen._messages import parameter, percent, plural, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import check_real, output_type
from karhunen._models.base.estimator import LinearMap, Transformer, centred_map
from karhunen._models.base.method import (
    GENERAL,
    LOADING_LINES,
    LOADINGS,
    Command,
    Figure,
    Flag,
    Method,
)
from karhunen._models.base.protocol import clone
from karhunen._models.pca.component_count import parallel_analysis
from karhunen._models.pca.fitting import options_of
from karhunen._models.pca.pca import PCA, Held
from karhunen._results.captions import Caption
from karhunen._results.description import (
    Description,
    and_scaled,
    point_tables,
    scaling_note,
    variance_table,
)
from karhunen._roles.study import Study, Treatment
from karhunen._sources.arrays import Array, Centre, DType, reciprocal
from karhunen._sources.device import on_host
from karhunen._sources.threads import blas_for
from karhunen._stored import stored
from karhunen._tables.names import as_names, by_component, component_names
from karhunen._tables.table import Table
from karhunen.errors import DataError, ParameterError

_TOLERANCE = 1e-6
_MAX_ITERATIONS = 20_000
_STARTS = 12
"""Of each of three kinds."""
_HEATS = ((3, 8), (12, 1))
"""Steps taken, and how many of the best starts go on."""
_HEAT_TOLERANCE = 1e-4
_SPENT = 1e-20
"""The share of a column's variance below which what is left is rounding."""

_Shrink = Callable[[Array], tuple[Array, Array]]
"""From rows of loadings to their sparse versions, and the merit of each."""


@stored("SparsePCA")
class SparsePCA(Transformer):
    """Components with few non-zero loadings, and the variance that they really explain.

    Give `n_nonzero` or `alpha`. With neither, each component's penalty is half the largest
    loading that it would have had without one.

    Parameters
    ----------
    n_components : int or None
        The number of components. By default, as recommended.
        That is one for each entry of an `n_nonzero` list, all if `alpha` is zero, and otherwise
        what parallel analysis finds.
    n_nonzero : int or list of int
        How many columns a component may use. A list such as 5,3,2 gives each its own.
    alpha : float
        The L1 penalty, in place of a number of columns. Zero gives PCA.
        It is on scikit-learn's scale: a column is used if its loading exceeds alpha / √(n - 1).
        Each component keeps at least one column.
    scale : bool or "pareto"
        Standardise the columns.
    missing : None, "raise" or "impute"
        As in `PCA`.
    random_state : int, generator or None
        Seeds parallel analysis. The search for columns is not random.
    preprocess : list of str or None
        As in `PCA`.

    Attributes
    ----------
    components_ : array of shape (k, p)
        Unit rows, which need not be orthogonal. Scores are the centred rows times these.
    loadings_ : array of shape (p, k)
        The same as columns, times the roots of `explained_variance_`.
    explained_variance_, explained_variance_ratio_ : arrays of shape (k,)
        What each component adds to those before it, so correlated scores count only once.
    n_nonzero_ : array of shape (k,)
    mean_, scale_ : arrays of shape (p,)
    n_components_ : int

    Notes
    -----
    Components are found one at a time. The generalised power method (Journée, Nesterov, Richtárik
    and Sepulchre 2010) chooses the columns, from a few dozen starts. The axis is the first
    principal axis of those columns, so the penalty selects and does not shrink. Its scores are then
    regressed out of every column.

    `explained_variance_` is the squared diagonal of R in the QR decomposition of the scores, over
    n - 1. An analysis has the scores' correlations in `score_correlation`.

    The fit works from a full PCA, so it takes sparse matrices, scans and row weights. It needs
    memory for a few copies of min(n, p) x p numbers.

    Examples
    --------
    >>> import karhunen as kh
    >>> from sklearn.datasets import load_wine
    >>> model = kh.SparsePCA(2, n_nonzero=3, scale=True).fit(load_wine().data)
    >>> model.components_[0].nonzero()[0].tolist(), model.explained_variance_ratio_.round(2)
    ([5, 6, 11], array([0.2 , 0.15]))
    """

    _method = Method(
        command=Command(
            "sparse-pca",
            question="Which few columns carry each pattern?",
            main=["n_nonzero"],
            flags=["n_components", Flag("n_nonzero", reads="counts"), "alpha", "scale"],
            defaults={"scale": True},
            prints={"axes": "Axes (unit vectors)", "sparsity": "Variance kept, beside PCA's"},
        ),
        tags=("sparse", "float32"),
        captions={
            "sparsity": Caption(
                "Sparsity and variance",
                "The columns that each component uses, and the variance held so far, beside PCA's.",
                formats={"pca": "percent"},
                is_main=True,
                is_by_axis=True,
            ),
            "score_correlation": Caption(
                "Correlations between the scores",
                "The variances are adjusted for these.",
                keep="first",
                is_by_axis=True,
            ),
        },
        figures=(
            LOADING_LINES,
            LOADINGS,
            Figure("sparse_variance", "Variance beside PCA's", ["sparsity"]),
            *GENERAL,
        ),
    )
    components_: Array
    loadings_: Array
    explained_variance_: Array
    explained_variance_ratio_: Array
    n_nonzero_: Array
    mean_: Array
    scale_: Array
    _centre: Centre
    _spread: Array
    _filler: Filler | None
    _pattern: Array
    """k x p: the regression of the scaled columns on the scores."""
    _score_covariance: Array
    _column_covariance: Array
    """k x p. Both are shares of the total variance."""
    _total: float
    """The root of the total variance."""
    _dense_shares: Array
    """What as many ordinary components explain."""

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_nonzero: Any = None,
        alpha: float | None = None,
        scale: bool | str = False,
        missing: str | None = None,
        random_state: Any = 0,
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_nonzero = n_nonzero
        self.alpha = alpha
        self.scale = scale
        self.missing = missing
        self.random_state = random_state
        self.preprocess = preprocess

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the components. A weight counts repeats of its row."""
        if self.alpha is not None and self.n_nonzero is not None:
            raise ParameterError(
                f"Give either alpha or {parameter('n_nonzero')}: each of them sets the sparsity."
            )
        alpha = None if self.alpha is None else check.number("alpha", self.alpha)
        table, sample_weight = self._training(X, sample_weight)
        pca = PCA(scale=self.scale, missing=self.missing, random_state=self.random_state)
        counts = self._counts(pca, check_real(table), sample_weight)
        whole = Held(pca.fit(table, sample_weight=sample_weight)).decomposition
        root = (whole.axes * np.sqrt(whole.shares)[:, None])[~whole.is_null]
        if alpha == 0:
            axes, shares = whole.axes[: len(counts)], whole.shares[: len(counts)]
        else:
            unit = (whole.total or 1) * whole.divisor**0.5
            with blas_for(root.size):
                axes, shares = _sparse_axes(root, counts, alpha and alpha / unit)
        self._adopt(table, _attributes(axes, shares, root, whole))
        self._filler = Held(pca).filler if Held(pca).options.allows_blanks else None
        return self

    def _counts(self, pca: PCA, table: Table, weights: Any) -> list[int | None]:
        """Return the number of columns allowed to each component."""
        n, p = table.source.count_rows(), table.source.n_columns
        asked = as_names(self.n_nonzero)
        counts: list[int | None] = [min(check.whole("n_nonzero", each), p) for each in asked]
        if self.n_nonzero is not None and not counts:
            raise check.invalid("n_nonzero", self.n_nonzero, "a number, or one for each component")
        k = None if self.n_components is None else check.whole("n_components", self.n_components)
        if len(counts) > 1 and (k := k or len(counts)) != len(counts):
            raise ParameterError(
                f"{parameter('n_nonzero')} has {len(counts)} entries and "
                f"{parameter('n_components')} is {k}. Give one number, or one for each component."
            )
        settings = options_of(clone(pca).set_params(n_components=k), table).settings
        check_size(n, p, settings)
        if k is None and self.alpha == 0:
            k = min(n, p)
        k = k or max(parallel_analysis(table, weights, settings).count, 1)
        return counts if len(counts) > 1 else (counts or [None]) * k

    def transform(self, X: Any) -> Any:
        """Return the scores of rows."""
        return self._scores(self._table(X))

    def _scores(self, table: Table) -> Any:
        weights = (self.components_.astype(float) / self.scale_).T
        prepare = None if self._filler is None else self._filler.stand_in
        with table.naming_cells():
            dtype = self._result_type(table)
            scores = project(table.source, self._centre, self._spread, weights, dtype, prepare)
        return table.in_kind(scores)

    def _linear_map(self) -> LinearMap:
        return centred_map(self._centre.value, 1 / self.scale_.astype(float), self.components_.T)

    def inverse_transform(self, X: Any) -> Any:
        """Return the least-squares estimate of every column from these scores."""
        table = self._score_table(X)
        matrix, dtype = self._pattern * self.scale_, self._result_type(table)
        with table.naming_cells():
            rows = reconstruct(table.source, matrix, self._centre.value, dtype)
        return self._restored(table.in_kind(rows))

    def _result_type(self, table: Table) -> DType:
        if table.source.dtype.kind == "c":
            raise DataError("The model was fitted on real data, and these rows are complex.")
        return output_type(table, self.components_.dtype)

    def _describe(self, study: Study) -> Description:
        names, axes = study.table.column_labels, self.components_.T
        shares, components = self.explained_variance_ratio_, component_names(self.n_components_)
        variances = variance_table(self.explained_variance_, shares)
        gains = reciprocal(np.sqrt(self._score_covariance.diagonal()))
        column_gains = self._total * reciprocal(self._spread / self.scale_)
        correlations = self._column_covariance.T * gains * column_gains[:, None]
        between_scores = self._score_covariance * np.outer(gains, gains)
        cost = {"n_nonzero": self.n_nonzero_, "cumulative": np.cumsum(shares)}
        tables = {
            "eigenvalues": variances,
            "components": variances,
            "sparsity": pd.DataFrame(cost | {"pca": np.cumsum(self._dense_shares)}, components),
            "column_coordinates": by_component(self.loadings_, names),
            "column_contributions": by_component(axes**2, names),
            "column_correlations": by_component(correlations, names),
            "axes": by_component(axes, names),
            "score_correlation": by_component(between_scores, components),
            **point_tables(
                "row", study.index, on_host(self._scores(study.table)), None, study.masses
            ),
        }
        if (extra := study.extra_rows) is not None:
            tables |= point_tables("supplementary_row", extra.index, self._scores(extra))
        finding = (
            f"The components use {int(axes.any(axis=1).sum()):,} of the "
            f"{plural(len(names), 'column')}. As many ordinary components would hold "
            f"{percent(self._dense_shares.sum())} of the variance."
        )
        return Description(
            title="Sparse PCA",
            methods=f"Columns were centred{and_scaled(self.scale)}. Each "
            f"component's columns were chosen by the generalised power method (Journée, Nesterov, "
            f"Richtárik and Sepulchre 2010), {self._sparsity_rule()}, and their weights were not "
            "shrunk. Variances are adjusted for correlated scores (Zou, Hastie and Tibshirani "
            "2006).",
            tables=tables,
            notes=self._notes(study),
            findings=[finding],
            ddof=None if self.scale else 1,
        )

    def _sparsity_rule(self) -> str:
        if self.n_nonzero is not None:
            return "with their number fixed"
        if self.alpha is None:
            return "with a penalty of half its largest unpenalised loading"
        return f"with an L1 penalty of {self.alpha:g}"

    def _notes(self, study: Study) -> list[str]:
        unscaled = "Columns were not standardised, so those that vary most are chosen first."
        notes = [
            scaling_note(self.scale) if self.scale else unscaled,
            "Each variance is what a component adds to those before it, as scores may be "
            "correlated.",
        ]
        if self.n_components is None and self.alpha != 0 and np.size(self.n_nonzero) == 1:
            kept = plural(self.n_components_, "component was", "components were")
            notes.append(f"{kept} kept, by parallel analysis.")
        if self.n_nonzero is None and self.alpha is None:
            notes.append(
                "Each component's penalty was half its largest unpenalised loading. To choose the "
                "sparsity, give the number of non-zero loadings or alpha."
            )
        if study.blank is not None:
            cells = plural(int(study.blank.sum()), "missing cell was", "missing cells were")
            notes.append(Treatment(f"{cells} estimated from the rest of the table."))
        return notes


def _attributes(axes: Array, shares: Array, root: Array, whole: Decomposition) -> dict[str, Any]:
    scores = root @ axes.T
    deviations = np.sqrt(shares) * whole.total
    gains = reciprocal(np.linalg.norm(scores, axis=0) * (shares > 0))
    with np.errstate(over="ignore", under="ignore"):
        numbers = {
            "components_": axes,
            "loadings_": axes.T * deviations,
            "explained_variance_": deviations**2,
            "explained_variance_ratio_": shares,
            "mean_": whole.moments.centre.value,
            "scale_": whole.scale,
        }
        numbers = {name: value.astype(whole.dtype) for name, value in numbers.items()}
    return numbers | {
        "n_components_": len(axes),
        "n_nonzero_": np.count_nonzero(axes, axis=1),
        "_centre": whole.centre,
        "_spread": whole.spread,
        "_pattern": gains[:, None] * np.linalg.pinv(scores * gains) @ root,
        "_score_covariance": scores.T @ scores,
        "_column_covariance": scores.T @ root,
        "_total": whole.total,
        "_dense_shares": whole.shares[: len(axes)],
    }


def _keep_largest(loadings: Array, count: int) -> tuple[Array, Array]:
    rows, kept = np.arange(len(loadings))[:, None], np.zeros_like(loadings)
    places = np.argpartition(np.abs(loadings), -count, axis=1)[:, -count:]
    kept[rows, places] = values = loadings[rows, places]
    return kept, np.sum(values**2, axis=1)


def _soft_threshold(loadings: Array, penalty: float) -> tuple[Array, Array]:
    """Shrink the loadings by the penalty. Where that would leave nothing, the largest stays."""
    shrunk = loadings - np.clip(loadings, -penalty, penalty)
    merits = np.sum(shrunk**2, axis=1)
    if (empty := merits == 0).any():
        shrunk[empty], sizes = _keep_largest(loadings[empty], 1)
        merits[empty] = sizes - penalty**2
    return shrunk, merits


def _unit_rows(rows: Array) -> Array:
    return np.asarray(rows * reciprocal(np.linalg.norm(rows, axis=1))[:, None])


def _leading_axes(matrix: Array, count: int) -> Array:
    """Return leading right singular vectors, through the smaller of the two products."""
    count = min(count, *matrix.shape)
    if len(matrix) >= matrix.shape[1]:
        return eigenpairs(matrix.T @ matrix, count).vectors
    return _unit_rows(eigenpairs(matrix @ matrix.T, count).vectors @ matrix)


def _starts(root: Array, earlier: int) -> Array:
    """Return unit scores: of the leading axes, the columns nearest them and the largest columns."""
    top = root[: earlier + 2 * _STARTS]
    axes = _leading_axes(top, _STARTS)
    scores = _unit_rows(axes @ root.T)
    nearest = np.argsort(-np.abs(axes[:4]), axis=1, kind="stable")[:, : _STARTS // 4]
    largest = np.argsort(-np.einsum("ij,ij->j", root, root), kind="stable")[:_STARTS]
    columns = np.union1d(nearest, largest) if root.shape[1] > 4 * _STARTS else slice(None)
    return np.concatenate([scores, _unit_rows(root[:, columns].T)])


def _support(root: Array, scores: Array, shrink: _Shrink) -> tuple[Array, float]:
    """Return the columns of the best start's fixed point, and the size of its last step."""

    def step(scores: Array) -> tuple[Array, tuple[Array, Array]]:
        loadings, merits = shrink(scores @ root)
        columns = np.flatnonzero(loadings.any(axis=0))
        used = columns if 2 * len(columns) < root.shape[1] else slice(None)
        return _unit_rows(loadings[:, used] @ root.T[used]), (loadings, merits)

    for steps, survivors in _HEATS:
        heat = fixed_point(step, scores, _HEAT_TOLERANCE, steps)
        scores = heat.point[np.argsort(-heat.result[1], kind="stable")[:survivors]]
    final = fixed_point(step, scores, _TOLERANCE, _MAX_ITERATIONS)
    sizes = np.abs(final.result[0][0])
    return np.flatnonzero(sizes > 1e-12 * sizes.max()), final.change


def _sparse_axes(
    root: Array, counts: Sequence[int | None], penalty: float | None
) -> tuple[Array, Array]:
    """Return axes with few non-zero entries, and the variance that each adds to those before it.

    `root` has the covariance matrix as its cross-product, and its rows in falling order of size.
    An axis has its count of entries, or else the penalty, or else a penalty of half its largest
    loading. Columns are chosen by the generalised power method (Journée, Nesterov, Richtárik and
    Sepulchre 2010), from many starts. What an axis explains is then regressed out of every column
    (Mackey 2008), so the next maximises the adjusted variance of Zou, Hastie and Tibshirani (2006).
    """
    root, p, error = root.copy(order="F"), root.shape[1], 0.0
    axes, variances = np.zeros((len(counts), p)), np.zeros(len(counts))
    whole = np.einsum("ij,ij->j", root, root)
    for number, count in enumerate(counts):
        root[:, np.einsum("ij,ij->j", root, root) <= _SPENT * whole] = 0
        if not root.any():  # Nothing is left to explain: take the column least used so far.
            axes[number, np.argmin(np.abs(axes).sum(axis=0))] = 1
            continue
        starts = _starts(root, number)
        starts = starts[starts.any(axis=1)]
        if count is not None:
            shrink: _Shrink = partial(_keep_largest, count=count)
        else:
            wanted = np.abs(starts[0] @ root).max() / 2 if penalty is None else penalty
            shrink = partial(_soft_threshold, penalty=min(wanted, 2 * whole.max() ** 0.5))
        columns, change = _support(root, starts, shrink)
        # The penalty has chosen the columns. Their weights are not shrunk.
        axes[number, columns] = _leading_axes(root[:, columns], 1)[0]
        scores = root @ axes[number]
        variances[number], error = scores @ scores, max(error, change)
        root -= np.outer(scores @ root / variances[number], scores).T
    if error > _TOLERANCE:
        warn(
            f"The choice of columns had not settled: the scores still moved by {error:.1e}. "
            "Ask for fewer components, or for sparser ones."
        )
    return axes * leading_phases(axes, 1e-5)[:, None] + 0.0, variances
