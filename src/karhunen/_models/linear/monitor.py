"""Multivariate process monitoring."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from karhunen._linalg.fitted.residuals import Plane
from karhunen._models.base import parameters as check
from karhunen._models.base.cells import real
from karhunen._models.base.declarations import GENERAL, Command, Figure
from karhunen._models.base.estimator import Transformer, column_state
from karhunen._models.base.protocol import clone
from karhunen._models.pca import outliers
from karhunen._models.pca.estimator import PCA
from karhunen._models.pca.held import Held
from karhunen._models.pca.options import options_of
from karhunen._models.pca.spectrum import parallel_analysis, whole_spectrum
from karhunen._results import limits
from karhunen._results.captions import ALARMS, Caption
from karhunen._results.description import Description
from karhunen._sources.arrays import Array
from karhunen._sources.source import Block
from karhunen._stored import stored
from karhunen._tables.names import plural
from karhunen._tables.preprocessing.recipe import for_fold, names_after
from karhunen._tables.study import Needs, Study
from karhunen._tables.table import Table, as_table
from karhunen.errors import ParameterError

_LEAVE_ONE_OUT_ROWS = 100
_FOLDS = 10
_CHANGE_OVER_LIMIT = 10
"""A column that was constant adds at least so many times the limit to SPE when it changes."""


@stored("PCAMonitor")
class PCAMonitor(Transformer):
    """Learn what good rows look like, and raise an alarm for new rows that differ.

    T² measures how far a row lies along the components, and SPE how far off them.

    Parameters
    ----------
    n_components : int, float or None
        A number of components, or a share of the variance. By default, as recommended.
        The recommendation is that of parallel analysis.
    scale : bool or "pareto"
        Standardise the columns.
    alpha : float
        The share of good rows that each statistic should flag.
    limits : "cross_validated" or "classical"
        Where the SPE limit comes from.
        Either the residuals of rows left out of the fit, or Jackson and Mudholkar's formula, which
        gives too many alarms after training on few rows.
    preprocess : list of str or None
        As in `PCA`.

    Attributes
    ----------
    t2_limit_, spe_limit_ : float
    classical_limits_ : dict
        T² limits for new rows, training rows and a known mean, and the classical SPE limit.
    pca_ : PCA
    n_components_ : int

    Examples
    --------
    >>> import numpy as np, karhunen as kh
    >>> rng = np.random.default_rng(0)
    >>> good = rng.normal(size=(200, 1)) + 0.1 * rng.normal(size=(200, 3))
    >>> kh.PCAMonitor().fit(good).check([[1, 1, 1], [1, 1, 0]])["spe_alarm"].tolist()
    [False, True]
    """

    _tags = ("allow_nan", "sparse")
    _needs = Needs(watches_constants=True)
    _command = Command(
        "monitor",
        flags=["n_components", "scale", "alpha", "limits"],
        prints={"new_row_alarms": "Alarms among the new rows"},
        reads="checked",
    )
    _captions: ClassVar = {
        "control_chart": Caption("Control chart", ALARMS, keep="alarms", repeats="diagnostics")
    }
    _figures = (
        Figure("control_chart", "Control chart of T²", ["control_chart"], 0, {"statistic": "t2"}),
        Figure("control_chart", "Control chart of SPE", ["control_chart"], 0, {"statistic": "spe"}),
        *GENERAL,
    )
    pca_: PCA
    t2_limit_: float
    spe_limit_: float
    classical_limits_: dict[str, float]

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        scale: bool | str = True,
        alpha: float = 0.05,
        limits: str = "cross_validated",
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.alpha = alpha
        self.limits = limits
        self.preprocess = preprocess

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the model and its limits from rows known to be good. They may have blanks."""
        alpha = check.fraction("alpha", self.alpha)
        check.choice("limits", self.limits, ("cross_validated", "classical"))
        table = real(self._training(X)[0])
        pca = PCA(self.n_components, scale=self.scale, missing="impute")
        settings = options_of(pca, table).settings
        if self.n_components is None:
            pca.n_components = max(parallel_analysis(table, None, settings).count, 1)
        fitted = Held(pca.fit(table)).decomposition
        n, k = pca.n_samples_, pca.n_components_
        if not 0 < k <= n - 3:
            raise ParameterError(
                f"Limits for {plural(k, 'component')} need at least 1 component and 3 more rows "
                f"than components, and there are {n:,}. Add good rows, or change n_components."
            )
        completed = Held(pca).completed(table)
        residual = outliers.residual_eigenvalues(
            fitted, whole_spectrum(completed.source, settings, fitted)
        )
        classical = {
            "t2_new": limits.t2_for_new_rows(n, k, alpha),
            "t2_training": limits.t2_for_training_rows(n, k, alpha),
            "t2_known_mean": limits.t2_about_known_mean(n, k, alpha),
            "spe": limits.jackson_mudholkar(residual, alpha),
        }
        spe_limit = classical["spe"]
        if self.limits == "cross_validated":
            spe = _held_out_spe(clone(pca).set_params(n_components=k), table, completed)
            spe_limit = limits.scaled_chi_square(spe.mean(), spe.var(ddof=1), alpha)
        learnt = {
            "pca_": pca,
            "n_components_": k,
            "t2_limit_": classical["t2_new"],
            "spe_limit_": max(spe_limit, outliers.rounding_spe(fitted)),
            "classical_limits_": classical,
        }
        self._adopt(column_state(table) | learnt)
        return self

    def transform(self, X: Any) -> Any:
        """Return the scores of rows."""
        table = self._table(X)
        return Held(self.pca_).scores(table)

    def check(self, X: Any) -> pd.DataFrame:
        """Return `t2`, `spe`, `t2_alarm` and `spe_alarm` for each row. Blanks add no SPE."""
        table = self._table(X)
        t2, spe, _ = outliers.distances(self._plane(), table)
        return outliers.alarm_table(t2, spe, self._bounds(), table.row_labels(len(t2)))

    def contributions(self, X: Any, statistic: str = "spe") -> pd.DataFrame:
        """Return each column's part of "spe" or "t2". A row's parts add up to its statistic."""
        check.choice("statistic", statistic, ("spe", "t2"))
        table = self._table(X)
        with table.naming_cells():
            scores, residuals = self._plane().parts(Block(table.dense()))
        parts = residuals if statistic == "spe" else scores @ Held(self.pca_).decomposition.axes
        names = names_after(self._steps, self._columns) or table.column_labels
        return pd.DataFrame(parts**2, table.row_labels(len(parts)), names)

    def _plane(self) -> Plane:
        least_change = (_CHANGE_OVER_LIMIT * self.spe_limit_) ** 0.5
        return Plane(Held(self.pca_).decomposition, Held(self.pca_).filler, least_change)

    def _bounds(self) -> dict[str, float]:
        return {"t2_limit": self.t2_limit_, "spe_limit": self.spe_limit_}

    def _alarms(self, X: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the check of every row, and the causes of the alarms."""
        table = self._table(X)
        checked = self.check(table)
        flagged = outliers.flagged_rows(checked, self._bounds())
        named = replace(table, columns=names_after(self._steps, self._columns) or table.columns)
        return checked, outliers.outlier_table(self._plane(), named, checked, flagged)

    def _apply(self, X: Any) -> pd.DataFrame:
        checked, causes = self._alarms(X)
        return checked.join(causes.drop(columns=["t2", "spe"]))

    def _describe(self, study: Study) -> Description:
        found = Held(self.pca_).describe(study)
        found.title = "PCA process monitoring"
        found.tables["diagnostics"], found.tables["outliers"] = self._alarms(study.table)
        found.tables["control_chart"] = found.tables["diagnostics"]
        if study.extra_rows is not None:
            checked, causes = self._alarms(study.extra_rows)
            found.tables |= {"new_row_diagnostics": checked, "new_row_alarms": causes}
            found.findings.append(
                f"{len(causes):,} of {plural(len(checked), 'new row')} raised an alarm."
            )
        found.statistics |= self._bounds()
        found.findings.append(
            f"The limits are {self.t2_limit_:.4g} for T² and {self.spe_limit_:.4g} for SPE. "
            f"About {100 * self.alpha:g}% of good rows exceed each by chance."
        )
        origin = "a scaled chi-square fitted to cross-validated residuals"
        origin = "Jackson and Mudholkar's formula" if self.limits == "classical" else origin
        found.methods += (
            f" The T² limit came from the F distribution, and the SPE limit from {origin}."
        )
        return found


def _held_out_spe(pca: PCA, table: Table, completed: Table) -> Array:
    """Return each row's SPE under a model fitted without it."""
    values, n = table.dense(), table.source.count_rows()
    seen = np.empty(n)
    folds, spe = (n if n <= _LEAVE_ONE_OUT_ROWS else _FOLDS), np.empty(n)
    for fold in range(folds):
        is_held = np.arange(n) % folds == fold
        if (own := for_fold(table, ~is_held)) is not table:
            values, completed = own.dense(), own
        pca.fit(completed.source, sample_weight=~is_held)
        plane = Plane(Held(pca).decomposition, Held(pca).filler)
        spe[is_held] = outliers.distances(plane, as_table(values[is_held]))[1]
        seen[is_held] = 1 - np.isnan(values[is_held]).mean(axis=1)
    # Complete rows will have residuals in the cells that were blank here.
    return np.asarray(spe / seen)
