"""RobustPCA and WeightedPCA: each is a PCA under row weights that it finds itself."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, Self
from warnings import catch_warnings

import numpy as np
import pandas as pd
from scipy import special
from scipy.spatial import KDTree

from karhunen._linalg.basics.eigenproblem import Settings
from karhunen._linalg.basics.finite import EmptyError, check_finite
from karhunen._linalg.fitted.parallel_analysis import CITATION
from karhunen._linalg.routes.plan import check_size
from karhunen._linalg.summaries.constancy import level_constants
from karhunen._messages import parameter, plural, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import checked_cells
from karhunen._models.base.estimator import LinearMap, Transformer
from karhunen._models.base.method import GENERAL, OUTLIER_MAP, Command, Figure, Method
from karhunen._models.base.protocol import clone
from karhunen._models.pca import outliers
from karhunen._models.pca.component_count import parallel_analysis
from karhunen._models.pca.fitting import options_of
from karhunen._models.pca.pca import PCA, Held
from karhunen._models.robust import reweighting
from karhunen._models.robust.reweighting import CUT, FULL_WEIGHT, NO_WEIGHT, TAIL, Search
from karhunen._results.captions import Caption
from karhunen._results.description import Description, and_scaled
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array, DType, epsilon, result_type
from karhunen._sources.source import Block
from karhunen._sources.threads import blas_for
from karhunen._statistics import limits
from karhunen._stored import stored
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError

_KINDS = ("regular", "good leverage", "orthogonal", "bad leverage")
_MEANINGS = ("far along the components", "far off them", "both")
_SHARED = "components_ loadings_ explained_variance_ explained_variance_ratio_ mean_ scale_"
_PILOT_COMPONENTS = 10
_REFILLS = 2
_COPIES = 5
_FOLDS, _MANY_FOR_A_COLUMN = 10, 100

_PRINTED = {
    "column_coordinates": "Loadings (axes times their standard deviations)",
    "outliers": "Rows that stand out",
}


class Reweighted(Transformer):
    _method = Method(
        tags=("sparse", "float32"),
        captions={
            "row_distances": Caption(
                "Robust distances of the rows",
                "Along the components, in standard deviations, and off them.",
                "even",
                keep="largest",
            )
        },
    )
    weights_: Array
    outliers_: Array
    score_cutoff_: float
    orthogonal_cutoff_: float
    components_: Array
    loadings_: Array
    explained_variance_: Array
    explained_variance_ratio_: Array
    mean_: Array
    scale_: Array
    score_distances_: Array
    orthogonal_distances_: Array
    _pca: PCA
    _new_cutoffs: tuple[float, float] | None = None
    """For rows that had no part in the fit, and so did not pull it towards themselves."""
    _weight_of: ClassVar[Callable[[Array], Array]]
    """The weight that the method gives to a distance, as a normal score."""

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        scale: bool | str = False,
        support_fraction: float = 0.75,
        missing: str | None = None,
        random_state: Any = 0,
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.support_fraction = support_fraction
        self.missing = missing
        self.random_state = random_state
        self.preprocess = preprocess

    @abstractmethod
    def _weigh(self, search: Search, k: int) -> tuple[Array, dict[str, Any]]:
        """Return the rows' weights for k components, and any attributes of the method's own."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the model of the bulk of the rows, and mark those that lie outside it."""
        share = check.number("support_fraction", self.support_fraction, 0.5, 1)
        if self.n_components == 0:
            raise check.invalid("n_components", 0, "1 or more, a share of the variance, or None")
        table = self._training(X)[0]
        seed, dtype = check.seed(self.random_state), result_type(table.source.dtype)
        pca = PCA(self.n_components, scale=self.scale, missing=self.missing, random_state=seed)
        options = options_of(pca, table)
        values = cells_to_fit(table, options.settings, options.allows_blanks, _COPIES)
        with blas_for(values.size):
            rows, centre, units = reweighting.in_robust_units(values, options.settings.scale)
            blank = np.isnan(rows)
            rows[blank] = 0
            rounding = 10 * epsilon(dtype) * float(np.linalg.norm(1 + np.abs(centre) / units))
            count = min(max(math.ceil(share * len(rows)), len(rows) // 2 + 1), len(rows))
            settings = replace(options.settings, scale=options.settings.scale is True)
            search = Search(rows, settings, count, rounding)
            k = pca.n_components = options.settings.count or _choose_count(search)
            search = replace(search, count=min(max(count, k + 2), len(rows)))
            for _ in range(_REFILLS * bool(blank.any())):
                gapped = np.where(blank, np.nan, rows)
                kept = search.regular_rows(k)
                trusted = np.where(blank[kept].all(axis=0), 0, gapped)
                rows[blank] = pca.fit(trusted[kept]).impute(gapped)[blank]
            weights, extras = self._weigh(search, k)
            factor = reweighting.consistency(type(self)._weight_of, k)
            _fit_weighted(pca, table, values, dtype, weights, factor)
        state = _attributes(pca, table, weights, search.count, dtype)
        state["_new_cutoffs"] = _held_out_cutoffs(pca, table, weights, search.count, state)
        self._adopt(table, state | extras)
        return self

    def transform(self, X: Any) -> Any:
        """Return the scores of rows."""
        table = self._table(X)
        return Held(self._pca).scores(table)

    def _linear_map(self) -> LinearMap:
        return Held(self._pca).linear_map()

    def inverse_transform(self, X: Any) -> Any:
        """Return the rows, in the data's units, that have these scores."""
        self._check_fitted()
        return self._restored(self._pca.inverse_transform(X))

    def check(self, X: Any) -> pd.DataFrame:
        """Return each row's `score_distance`, `orthogonal_distance`, `outlier` and `kind`.

        A row of the fit gets the verdict that it had there. Any other is judged by wider cut-offs,
        which about 2.5% of regular rows pass when they are held out.
        """
        table = self._table(X)
        along, across = _distances(self._pca, table)
        wider = self._new_cutoffs or self._cutoffs
        cutoffs = np.where(self._was_fitted(along, across)[:, None], self._cutoffs, wider)
        codes = (along > cutoffs[:, 0]) + 2 * (across > cutoffs[:, 1])
        columns = {"score_distance": along, "orthogonal_distance": across, "outlier": codes > 0}
        columns["kind"] = np.take(_KINDS, codes)
        return pd.DataFrame(columns, table.row_labels(len(codes)))

    @property
    def _cutoffs(self) -> tuple[float, float]:
        return self.score_cutoff_, self.orthogonal_cutoff_

    def _was_fitted(self, along: Array, across: Array) -> Array:
        """Return which rows are those of the fit, going by both of their distances."""
        units = np.maximum(self._cutoffs, 1e-150)
        fitted, new = (
            np.arcsinh(np.minimum(np.c_[pair].astype(float), 1e150) / units)
            for pair in ((self.score_distances_, self.orthogonal_distances_), (along, across))
        )
        return np.asarray(KDTree(fitted).query(new)[0] <= epsilon(self.weights_.dtype) ** 0.6)

    def _apply(self, X: Any) -> pd.DataFrame:
        return pd.concat([super()._apply(X), self.check(X)], axis=1)

    def _describe_as(self, study: Study, title: str, methods: str) -> Description:
        """Return the PCA's description, with the distances and cut-offs of the robust fit."""
        held, weights = Held(self._pca), self.weights_.astype(float)
        study = replace(study, table=study.table.with_values(study.table.dense()), weights=weights)
        plain = held.describe(study)
        bounds = _squared_limits(self._cutoffs)
        checked = self.check(study.table).drop(columns="outlier")
        diagnostics = _alarm_table(checked, bounds)
        flagged = outliers.flagged_rows(diagnostics, bounds)
        plane = held.plane
        causes = outliers.outlier_table(plane, study.table, diagnostics, flagged)
        causes = causes.drop(columns=["t2", "spe"])
        plain.tables |= {
            "row_weights": pd.DataFrame({"weight": weights}, study.index),
            "row_distances": checked,
            "diagnostics": diagnostics,
            "outliers": pd.concat([checked.iloc[flagged], causes], axis=1),
        }
        if study.extra_rows is not None:
            wider = _squared_limits(self._new_cutoffs or self._cutoffs)
            plain.tables["new_row_diagnostics"] = _alarm_table(self.check(study.extra_rows), wider)
        methods += (
            f" Columns were centred{and_scaled(held.options.settings.scale)} under those weights, "
            "and variances were made consistent for normal data. Both cut-offs are "
            f"{1 - TAIL:.1%} points."
        )
        if study.blank is not None:
            methods += " Missing cells were estimated from the same model."
        if self.n_components is None:
            kept = plural(self.n_components_, "component was", "components were")
            plain.notes.append(f"{kept} kept, by parallel analysis of the regular rows.")
            methods += (
                f" The components are those, at least one, that {CITATION} finds in the regular "
                "rows."
            )
        plain.findings.append(_tally(checked["kind"]))
        plain.notes.append("Variances, shares and correlations are those of the weighted rows.")
        cutoffs = {"score_cutoff": self.score_cutoff_, "orthogonal_cutoff": self.orthogonal_cutoff_}
        plain.statistics = cutoffs | bounds
        return replace(plain, title=title, methods=methods, masses=study.masses)


@stored("RobustPCA")
class RobustPCA(Reweighted):
    """The PCA of the regular rows, and the outliers, after Hubert's ROBPCA.

    The table may have more columns than rows.

    Parameters
    ----------
    n_components : int, float or None
        A number of components, or a share of the variance. By default, as recommended.
        The variance is that of the regular rows, and the recommendation that of parallel analysis.
    scale : bool or "pareto"
        Divide each column by its standard deviation among the regular rows.
    support_fraction : float
        The share of the rows known to be regular, from 0.5 to 1. The rest may lie anywhere.
    missing : None, "raise" or "impute"
        "impute" estimates NaN cells from the robust model.
    random_state : int, generator or None
        Seeds the directions along which outliers are sought.
    preprocess : list of str or None
        As in `PCA`.

    Attributes
    ----------
    outliers_ : boolean array of shape (n,)
        The rows beyond either cut-off.
    score_distances_, orthogonal_distances_ : arrays of shape (n,)
        How far each row lies along the components, in standard deviations, and off them.
    score_cutoff_, orthogonal_cutoff_ : float
        About 2.5% of regular rows pass each.
    weights_ : array of shape (n,)
        One for the rows that shaped the model, and zero for the others.
    components_, loadings_, explained_variance_, explained_variance_ratio_, mean_, scale_
        As in `PCA`.
    n_components_ : int

    Notes
    -----
    The fit has four steps.

    1. Rank the rows by their outlyingness along 250 lines through pairs of rows, and then along
       lines in the whitened leading components, which expose tight clusters.
    2. Fit a plane to the least outlying rows, and set aside the rows far from it.
    3. Within the plane, concentrate to a minimum covariance determinant (MCD), from step 1 alone.
    4. Refit on the rows within both cut-offs, up to six times.

    These are the steps for every shape of table, whereas rrcov's `mcd = TRUE` diagonalises an MCD
    of all the columns. The eigenvalues are consistent for normal data, and `support_fraction=1`
    gives PCA.

    The cut-offs are √χ²(k, 0.975), and (median + 1.96 MAD)^(3/2) of the orthogonal distances to the
    power 2/3. A new row did not pull the plane towards itself, so `check` has wider ones for it: an
    F quantile along the components, and off them one from rows held out in ten folds.

    Examples
    --------
    >>> import numpy as np, karhunen as kh
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 3)) * [5, 0.1, 0.1]
    >>> X[:40, 2] += 30
    >>> model = kh.RobustPCA(1).fit(X)
    >>> abs(model.components_).round(1), bool(model.outliers_[:40].all())
    (array([[1., 0., 0.]]), True)
    """

    _method = Reweighted._method.extended(
        command=Command(
            "robust-pca",
            question="Which rows are outliers, and what do the rest show?",
            is_common=True,
            flags=["n_components", "scale", "support_fraction"],
            defaults={"scale": True},
            prints=_PRINTED,
        ),
        figures=(OUTLIER_MAP, *GENERAL),
    )
    _weight_of = reweighting.hard_weights

    def _weigh(self, search: Search, k: int) -> tuple[Array, dict[str, Any]]:
        return search.regular_rows(k).astype(float), {}

    def _describe(self, study: Study) -> Description:
        methods = (
            "Outlying rows were given weight zero by ROBPCA (Hubert, Rousseeuw and Vanden Branden "
            f"2005), starting from the least outlying {100 * self.support_fraction:g}%; "
            f"{int(self.weights_.sum()):,} rows kept weight one."
        )
        return self._describe_as(study, "Robust PCA", methods)


@stored("WeightedPCA")
class WeightedPCA(Reweighted):
    """PCA in which a row counts for less the further it lies from the model.

    Weights and model are iterated until they agree. For weights that you already know, use
    `PCA().fit(X, sample_weight=...)`.

    Parameters
    ----------
    n_components, scale, support_fraction, missing, random_state
        As in `RobustPCA`, whose fit is the start.
    tol : float
        The root mean square change of the weights at which to stop.
    max_iter : int
        The most rounds of reweighting.
    preprocess : list of str or None
        As in `PCA`.

    Attributes
    ----------
    weights_ : array of shape (n,)
        Each row's relevance, from zero to one.
    n_iter_ : int
    outliers_, score_distances_, orthogonal_distances_, score_cutoff_, orthogonal_cutoff_
        As in `RobustPCA`.
    components_, loadings_, explained_variance_, explained_variance_ratio_, mean_, scale_
        As in `PCA`.
    n_components_ : int

    Notes
    -----
    Both distances of a row become normal scores, and the greater sets the weight: 1 up to a score
    of 1.5, falling by Tukey's biweight to 0 at 4. In a table without structure the weights can
    cycle, so after 80 rounds they may only fall. The limits are those of `RobustPCA`.

    Examples
    --------
    >>> import numpy as np, karhunen as kh
    >>> X = np.random.default_rng(0).normal(size=(200, 3)) * [5, 0.1, 0.1]
    >>> X[:2] = [[1, 0, 0], [1, 0, 9]]
    >>> kh.WeightedPCA(1).fit(X).weights_[:2]
    array([1., 0.])
    """

    _method = Reweighted._method.extended(
        command=Command(
            "weighted-pca",
            question="What do the rows show if the doubtful ones count less?",
            flags=["n_components", "scale", "support_fraction", "max_iter"],
            defaults={"scale": True},
            prints=_PRINTED,
        ),
        captions={
            "row_relevance": Caption(
                "Weights of the rows",
                "How much each row counts, from 0 to 1.",
                "even",
                keep="smallest",
            )
        },
        figures=(Figure("row_weights", "Weights of the rows", ["row_relevance"]), *GENERAL),
    )
    n_iter_: int
    _weight_of = reweighting.graded_weights

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        scale: bool | str = False,
        support_fraction: float = 0.75,
        missing: str | None = None,
        tol: float = 1e-6,
        max_iter: int = 1000,
        random_state: Any = 0,
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.support_fraction = support_fraction
        self.missing = missing
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.preprocess = preprocess

    def _weigh(self, search: Search, k: int) -> tuple[Array, dict[str, Any]]:
        tolerance, limit = check.fraction("tol", self.tol), check.whole("max_iter", self.max_iter)
        outcome = search.relevances(k, tolerance, limit)
        if not outcome.converged:
            warn(
                f"The weights still changed by {outcome.change:.1e} after "
                f"{plural(outcome.iterations, 'iteration')}, where {tolerance:g} was wanted. "
                f"Raise {parameter('max_iter')}, or ask for fewer components."
            )
        return outcome.point, {"n_iter_": outcome.iterations}

    def _describe(self, study: Study) -> Description:
        methods = (
            "Rows were weighted by the greater of their score and orthogonal distances, as normal "
            f"scores: one up to {FULL_WEIGHT:g}, falling by Tukey's biweight to zero at "
            f"{NO_WEIGHT:g}. The weights were iterated to convergence from a ROBPCA fit."
        )
        description = self._describe_as(study, "Weighted PCA", methods)
        description.tables["row_relevance"] = pd.DataFrame({"weight": self.weights_}, study.index)
        full, none = int(np.sum(self.weights_ == 1)), int(np.sum(self.weights_ == 0))
        less = len(self.weights_) - full - none
        rows = plural(full, "row has", "rows have")
        description.findings.insert(0, f"{rows} full weight, {less:,} less, and {none:,} none.")
        return description


def _choose_count(search: Search) -> int:
    """Choose the number of components on the rows that a generous pilot fit trusts."""
    pilot = max(min(_PILOT_COMPONENTS, search.rows.shape[1], search.count // 5), 1)
    rows, settings = search.rows[search.regular_rows(pilot)], search.settings
    if not np.ptp(rows, axis=0).any():
        return 1
    if settings.n_components is None:
        return max(parallel_analysis(as_table(rows), None, settings).count, 1)
    return max(PCA(settings.n_components, scale=settings.scale).fit(rows).n_components_, 1)


def _fit_weighted(
    pca: PCA, table: Table, values: Array, dtype: DType, weights: Array, factor: float
) -> None:
    used, total = weights > 0, float(weights.sum())
    # A smaller divisor gives back the variance that trimming took from the regular rows.
    pca.ddof = 1 if weights.min() == 1 else total - (total - 1) / factor
    rows = replace(table.with_values(values[used].astype(dtype, copy=False)), index=None, like=None)
    pca.fit(rows, sample_weight=None if weights[used].min() == 1 else weights[used])


def _distances(pca: PCA, table: Table) -> tuple[Array, Array]:
    """Return each row's score distance and orthogonal distance."""
    held, fitted = Held(pca), Held(pca).decomposition
    if table.source.dtype.kind == "c" or not held.options.allows_blanks:
        held.scores(table)  # It refuses the cells that the distances would fill in silently.
    with np.errstate(over="ignore", invalid="ignore"):
        t2, spe, whole = outliers.distances(reweighting.varying_plane(fitted, held.filler), table)
        # A row far along the plane has rounding to match.
        spe[np.isfinite(whole) & (spe < (10 * epsilon(fitted.dtype)) ** 2 * whole)] = 0
    return np.sqrt(np.nan_to_num(t2, nan=np.inf)), np.sqrt(np.nan_to_num(spe, nan=np.inf))


def _attributes(pca: PCA, table: Table, weights: Array, count: int, dtype: DType) -> dict[str, Any]:
    along, across = _distances(pca, table)
    middle, spread = reweighting.root_spread(across**2, count)
    fitted = Held(pca).decomposition
    score_cutoff = math.sqrt(special.chdtri(max(int(np.sum(~fitted.is_null)), 1), TAIL))
    orthogonal_cutoff = max((middle + CUT * spread) ** 1.5, outliers.rounding_spe(fitted) ** 0.5)
    with np.errstate(over="ignore"):
        return {name: getattr(pca, name) for name in _SHARED.split()} | {
            "n_components_": pca.n_components_,
            "weights_": weights.astype(dtype),
            "outliers_": (along > score_cutoff) | (across > orthogonal_cutoff),
            "score_distances_": along.astype(dtype),
            "orthogonal_distances_": across.astype(dtype),
            "score_cutoff_": score_cutoff,
            "orthogonal_cutoff_": orthogonal_cutoff,
            "_pca": pca,
        }


def _held_out_cutoffs(
    pca: PCA, table: Table, weights: Array, count: int, state: dict[str, Any]
) -> tuple[float, float]:
    """Return the cut-offs for new rows, from the distances of rows that fits left out."""
    values, used = table.dense(), np.flatnonzero(weights)
    across = state["orthogonal_distances_"].astype(float)
    cutoffs = state["score_cutoff_"], state["orthogonal_cutoff_"]
    n, k = len(used), pca.n_components_
    if n <= k + 2:
        return cutoffs
    # Beside so many rows, each has too little pull to be worth the fits.
    if n < _MANY_FOR_A_COLUMN * (k + values.shape[1] ** 0.5):
        ranked, n_folds = used[np.argsort(across[used], kind="stable")], min(n, _FOLDS)
        for held in (ranked[fold::n_folds] for fold in range(n_folds)):
            seen = np.setdiff1d(used, held)
            other = clone(pca).set_params(n_components=min(k, len(seen) - 1))
            other.ddof = pca.ddof * weights[seen].sum() / weights.sum()
            with catch_warnings(action="ignore"), suppress(DataError):
                other.fit(values[seen], sample_weight=weights[seen])
                across[held] = _distances(other, as_table(values[held]))[1]
    middle, spread = reweighting.root_spread(across**2, count)
    # The median and the MAD are themselves estimates, with 64% and 37% of the mean's efficiency.
    cut = special.stdtrit(0.37 * len(across), 1 - TAIL) * (1 + 1 / (0.64 * len(across))) ** 0.5
    by_formula = limits.t2_for_new_rows(n, k, TAIL) ** 0.5
    return max(by_formula, cutoffs[0]), max(float(middle + cut * spread) ** 1.5, cutoffs[1])


def _squared_limits(cutoffs: tuple[float, float]) -> dict[str, float]:
    return {"t2_limit": cutoffs[0] ** 2, "spe_limit": cutoffs[1] ** 2}


def _alarm_table(checked: pd.DataFrame, bounds: dict[str, float]) -> pd.DataFrame:
    t2, spe = np.square(checked[["score_distance", "orthogonal_distance"]].to_numpy().T)
    return outliers.alarm_table(t2, spe, bounds, checked.index)


def _tally(kinds: pd.Series) -> str:
    counts = kinds.value_counts()
    parts = [
        f"{counts[kind]:,} {meaning} ({kind})"
        for kind, meaning in zip(_KINDS[1:], _MEANINGS, strict=True)
        if kind in counts
    ]
    beyond = f"Rows beyond a cut-off: {', '.join(parts)}." if parts else "No row passes a cut-off."
    return f"{beyond} By chance, about {TAIL:.1%} of regular rows pass each of the two."


def cells_to_fit(table: Table, settings: Settings, allows_blanks: bool, copies: int) -> Array:
    """Return the cells as float64, if the rows are enough and each column has a value."""
    values = checked_cells(table, copies=copies, dtype=float, has_blanks=True)
    if not allows_blanks:
        with table.naming_cells():  # The message offers these methods' parameter `missing`.
            check_finite(Block(values))
    check_size(len(values), values.shape[1], settings)
    values = level_constants(values, table.source.dtype)
    if (empty := np.isnan(values).all(axis=0)).any():
        raise EmptyError("", None, table.column_name(int(np.argmax(empty))))
    return values
