"""What RobustPCA and WeightedPCA share: each is a PCA under row weights that it finds itself."""

import math
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, Self
from warnings import catch_warnings

import numpy as np
import pandas as pd
from scipy import special
from scipy.spatial import KDTree

from karhunen._linalg.basics.finite import EmptyError, check_finite
from karhunen._linalg.basics.settings import Settings
from karhunen._linalg.fitted.parallel_analysis import CITATION
from karhunen._linalg.fitted.residuals import Plane
from karhunen._linalg.routes.plan import check_size
from karhunen._linalg.summaries.constancy import levelled
from karhunen._messages import plural
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import checked_cells
from karhunen._models.base.estimator import LinearMap, Transformer
from karhunen._models.base.method import Method
from karhunen._models.base.protocol import clone
from karhunen._models.pca import outliers
from karhunen._models.pca.component_count import parallel_analysis
from karhunen._models.pca.fitting import options_of
from karhunen._models.pca.pca import PCA, Held
from karhunen._models.robust.reweighting import (
    CUT,
    TAIL,
    Search,
    consistency,
    root_spread,
    standardised,
    varying_plane,
)
from karhunen._results.captions import Caption
from karhunen._results.description import Description, and_scaled
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array, DType, epsilon, result_type
from karhunen._sources.source import Block
from karhunen._sources.threads import blas_for
from karhunen._statistics import limits
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError

KINDS = ("regular", "good leverage", "orthogonal", "bad leverage")
_SHARED = "components_ loadings_ explained_variance_ explained_variance_ratio_ mean_ scale_"
_PILOT_COMPONENTS = 10
_REFILLS = 2
_COPIES = 5
_FOLDS, _MANY_FOR_A_COLUMN = 10, 100

PRINTED = {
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
    n_components: int | float | None
    scale: bool | str
    support_fraction: float
    missing: str | None
    random_state: Any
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
            rows, centre, units = standardised(values, options.settings.scale)
            blank = np.isnan(rows)
            rows[blank] = 0
            rounding = 10 * epsilon(dtype) * float(np.linalg.norm(1 + np.abs(centre) / units))
            count = min(max(math.ceil(share * len(rows)), len(rows) // 2 + 1), len(rows))
            settings = replace(options.settings, scale=options.settings.scale is True)
            search = Search(rows, settings, count, rounding)
            k = pca.n_components = options.settings.count or _chosen(search)
            search = replace(search, count=min(max(count, k + 2), len(rows)))
            for _ in range(_REFILLS * bool(blank.any())):
                gapped = np.where(blank, np.nan, rows)
                trusted = np.where(blank[kept := search.regular_rows(k)].all(axis=0), 0, gapped)
                rows[blank] = pca.fit(trusted[kept]).impute(gapped)[blank]
            weights, own = self._weigh(search, k)
            _fit_weighted(pca, table, values, dtype, weights, consistency(type(self)._weight_of, k))
        learnt = _learnt(pca, table, weights, search.count, dtype)
        learnt["_new_cutoffs"] = _held_out_cutoffs(pca, table, weights, search.count, learnt)
        self._adopt(table, learnt | own)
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
        cutoffs = np.where(
            self._was_fitted(along, across)[:, None],
            self._cutoffs,
            self._new_cutoffs or self._cutoffs,
        )
        codes = (along > cutoffs[:, 0]) + 2 * (across > cutoffs[:, 1])
        found = {"score_distance": along, "orthogonal_distance": across, "outlier": codes > 0}
        return pd.DataFrame(found | {"kind": np.take(KINDS, codes)}, table.row_labels(len(along)))

    @property
    def _cutoffs(self) -> tuple[float, float]:
        return self.score_cutoff_, self.orthogonal_cutoff_

    def _was_fitted(self, along: Array, across: Array) -> Array:
        """Return which rows are those of the fit, going by both of their distances."""
        own, given = (
            np.arcsinh(
                np.minimum(np.c_[pair].astype(float), 1e150) / np.maximum(self._cutoffs, 1e-150)
            )
            for pair in ((self.score_distances_, self.orthogonal_distances_), (along, across))
        )
        return np.asarray(KDTree(own).query(given)[0] <= epsilon(self.weights_.dtype) ** 0.6)

    def _apply(self, X: Any) -> pd.DataFrame:
        return pd.concat([super()._apply(X), self.check(X)], axis=1)


def _chosen(search: Search) -> int:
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
    held, fitted = Held(pca), Held(pca).decomposition
    if table.source.dtype.kind == "c" or not held.options.allows_blanks:
        held.scores(table)  # It refuses the cells that the distances would fill in silently.
    with np.errstate(over="ignore", invalid="ignore"):
        t2, spe, whole = outliers.distances(varying_plane(fitted, held.filler), table)
        # A row far along the plane has rounding to match.
        spe[np.isfinite(whole) & (spe < (10 * epsilon(fitted.dtype)) ** 2 * whole)] = 0
    return np.sqrt(np.nan_to_num(t2, nan=np.inf)), np.sqrt(np.nan_to_num(spe, nan=np.inf))


def _learnt(pca: PCA, table: Table, weights: Array, count: int, dtype: DType) -> dict[str, Any]:
    along, across = _distances(pca, table)
    middle, spread = root_spread(across**2, count)
    rounding = outliers.rounding_spe(Held(pca).decomposition) ** 0.5
    cutoffs = (
        math.sqrt(special.chdtri(max(int(np.sum(~Held(pca).decomposition.is_null)), 1), TAIL)),
        max((middle + CUT * spread) ** 1.5, rounding),
    )
    with np.errstate(over="ignore"):
        return {name: getattr(pca, name) for name in _SHARED.split()} | {
            "n_components_": pca.n_components_,
            "weights_": weights.astype(dtype),
            "outliers_": (along > cutoffs[0]) | (across > cutoffs[1]),
            "score_distances_": along.astype(dtype),
            "orthogonal_distances_": across.astype(dtype),
            "score_cutoff_": cutoffs[0],
            "orthogonal_cutoff_": cutoffs[1],
            "_pca": pca,
        }


def _held_out_cutoffs(
    pca: PCA, table: Table, weights: Array, count: int, learnt: dict[str, Any]
) -> tuple[float, float]:
    """Return the cut-offs for new rows, from the distances of rows that fits left out."""
    values, used = table.dense(), np.flatnonzero(weights)
    across = learnt["orthogonal_distances_"].astype(float)
    cutoffs, n, k = (
        (learnt["score_cutoff_"], learnt["orthogonal_cutoff_"]),
        len(used),
        pca.n_components_,
    )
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
    middle, spread = root_spread(across**2, count)
    # The median and the MAD are themselves estimates, with 64% and 37% of the mean's efficiency.
    cut = special.stdtrit(0.37 * len(across), 1 - TAIL) * (1 + 1 / (0.64 * len(across))) ** 0.5
    by_formula = limits.t2_for_new_rows(n, k, TAIL) ** 0.5
    return max(by_formula, cutoffs[0]), max(float(middle + cut * spread) ** 1.5, cutoffs[1])


_MEANINGS = ("far along the components", "far off them", "both")


def describe(model: Reweighted, study: Study, title: str, methods: str) -> Description:
    """Return the PCA's description, with the distances and cut-offs of the robust fit."""
    pca, weights = model._pca, model.weights_.astype(float)
    study = replace(study, table=study.table.with_values(study.table.dense()), weights=weights)
    found = Held(pca).describe(study)
    bounds = {"t2_limit": model.score_cutoff_**2, "spe_limit": model.orthogonal_cutoff_**2}
    checked = model.check(study.table)
    diagnostics = _squared(checked, bounds)
    flagged = outliers.flagged_rows(diagnostics, bounds)
    plane = Plane(Held(pca).decomposition, Held(pca).filler)
    causes = outliers.outlier_table(plane, study.table, diagnostics, flagged)
    checked = checked.drop(columns="outlier")
    found.tables |= {
        "row_weights": pd.DataFrame({"weight": weights}, study.index),
        "row_distances": checked,
        "diagnostics": diagnostics,
        "outliers": pd.concat([checked.iloc[flagged], causes.drop(columns=["t2", "spe"])], axis=1),
    }
    if study.extra_rows is not None:
        along, across = model._new_cutoffs or model._cutoffs
        wider = {"t2_limit": along**2, "spe_limit": across**2}
        found.tables["new_row_diagnostics"] = _squared(model.check(study.extra_rows), wider)
    cutoffs = {"score_cutoff": model.score_cutoff_, "orthogonal_cutoff": model.orthogonal_cutoff_}
    scaled = and_scaled(Held(pca).options.settings.scale)
    methods += (
        f" Columns were centred{scaled} under those weights, and variances were made consistent "
        f"for normal data. Both cut-offs are {1 - TAIL:.1%} points."
    )
    if study.blank is not None:
        methods += " Missing cells were estimated from the same model."
    if model.n_components is None:
        kept = plural(model.n_components_, "component was", "components were")
        found.notes.append(f"{kept} kept, by parallel analysis of the regular rows.")
        methods += (
            f" The components are those, at least one, that {CITATION} finds in the regular rows."
        )
    found.findings.append(_tally(checked["kind"]))
    found.notes.append("Variances, shares and correlations are those of the weighted rows.")
    return replace(
        found, title=title, methods=methods, statistics=cutoffs | bounds, masses=study.masses
    )


def _squared(checked: pd.DataFrame, bounds: dict[str, float]) -> pd.DataFrame:
    t2, spe = np.square(checked[["score_distance", "orthogonal_distance"]].to_numpy().T)
    return outliers.alarm_table(t2, spe, bounds, checked.index)


def _tally(kinds: pd.Series) -> str:
    counts = kinds.value_counts()
    parts = [
        f"{counts[kind]:,} {meaning} ({kind})"
        for kind, meaning in zip(KINDS[1:], _MEANINGS, strict=True)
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
    values = levelled(values, table.source.dtype)
    if (empty := np.isnan(values).all(axis=0)).any():
        raise EmptyError("", None, table.column_name(int(np.argmax(empty))))
    return values
