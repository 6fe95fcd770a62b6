"""Multivariate process monitoring."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._linalg.fitted.residuals import Plane
from karhunen._messages import Caution, Headline, parameter, plural, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import check_real
from karhunen._models.base.estimator import LinearMap, Transformer
from karhunen._models.base.method import GENERAL, Command, Figure, Method
from karhunen._models.base.protocol import clone
from karhunen._models.linear import episodes, good_rows
from karhunen._models.linear.episodes import BLANK, Episode, SensorHabits
from karhunen._models.linear.history import History, run_lengths, spans_of
from karhunen._models.pca import outliers
from karhunen._models.pca.component_count import parallel_analysis, whole_spectrum
from karhunen._models.pca.fitting import options_of
from karhunen._models.pca.pca import PCA, Held
from karhunen._results.captions import ALARMS, Caption
from karhunen._results.description import Description
from karhunen._roles.study import Blanks, Needs, Study
from karhunen._roles.time_column import times_in
from karhunen._sources.arrays import Array
from karhunen._sources.device import on_host
from karhunen._sources.source import Block
from karhunen._sources.sparse import with_entries
from karhunen._statistics import limits
from karhunen._stored import stored
from karhunen._tables.preprocessing.recipe import names_after
from karhunen._tables.preprocessing.steps import series_steps
from karhunen._tables.table import Table
from karhunen._tables.times import in_one_zone, usual_step
from karhunen.errors import KarhunenWarning, ParameterError

_TITLE = "PCA process monitoring"
_CHART = "control_chart"
_MOSTLY = 0.5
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
    lags : int
        Put so many earlier rows beside each, for a process with dynamics.
    consecutive : int
        Raise an alarm only when so many rows in a row are beyond a limit.
    preprocess : list of str or None
        As in `PCA`.

    Attributes
    ----------
    t2_limit_, spe_limit_ : float
    autocorrelation_ : float
        Of successive rows; zero if it could be chance. Otherwise blocks of time set both limits.
    classical_limits_ : dict
        T² limits for new rows, training rows and a known mean, and the classical SPE limit.
    pca_ : PCA
    n_components_ : int

    Notes
    -----
    With k components and n rows, the limit for T² is k(n² - 1) / (n(n - k)) times the F quantile.
    That for SPE is a scaled chi-square, fitted to rows left out one at a time, or in ten folds
    above 100 rows. With lags or autocorrelated rows, both are scaled chi-squares, fitted to ten
    blocks of time that are held out with a gap on each side (Racine 2000). The classical limits
    give too many alarms on such rows.

    The good rows drift if a column, or its residual, has a trend beyond chance with a tenth of its
    variance; or if a fit to the first two thirds flags far too many of the rest. `fit` warns of
    that if the rows have times.

    A change in a column that was constant adds at least ten times the limit to SPE. A blank is
    estimated for T² and adds nothing to SPE, so its row is a little less likely to raise an alarm.
    It ends no run of `consecutive` rows, and neither does the time between them.

    A dead or frozen run must last ten rows, and three times that sensor's longest among the good
    rows. A sensor that is blank in four fifths of the new rows is dead in them all. One that rested
    for a tenth of the good rows, as a valve does, is never frozen. In finding the column that began
    an episode, no row outweighs a few others, so a stray reading cannot take the blame.

    A gap in time is five steps or more, or ten in an irregular record. A weekend is no gap in a
    daily record of weekdays. Where day and month could be swapped, they are read in the way that
    gives the shorter record. Hours that a change of the clocks repeats or leaves out are put right.
    With lags, the past that is missing at the start or after a skipped row counts as blank, and new
    rows that come more often are paired with those one interval back.

    Examples
    --------
    >>> import numpy as np, karhunen as kh
    >>> rng = np.random.default_rng(0)
    >>> good = rng.normal(size=(200, 1)) + 0.1 * rng.normal(size=(200, 3))
    >>> kh.PCAMonitor().fit(good).check([[1, 1, 1], [1, 1, 0]])["spe_alarm"].tolist()
    [False, True]
    """

    _method = Method(
        command=Command(
            "monitor",
            question="Are new rows like the good ones?",
            is_common=True,
            main=["alpha"],
            flags=["n_components", "scale", "alpha", "limits", "lags", "consecutive"],
            prints={
                "new_row_alarms": "Alarms among the new rows",
                "episodes": "Episodes of alarms",
            },
            reads="checked",
        ),
        needs=Needs(watches_constants=True, is_timed=True),
        tags=("allow_nan", "sparse"),
        captions={
            _CHART: Caption("Control chart", ALARMS, keep="alarms", repeats="diagnostics"),
            "episodes": Caption(
                "Episodes of alarms",
                "Each run beyond a limit, with its peak as a multiple of that and the column that "
                "began it; and each dead or frozen sensor, and outage.",
                keep="largest",
                is_main=True,
                leads=True,
            ),
            "episode_contributions": Caption(
                "Contributions to the episodes",
                "Each column's share in beginning it (reconstruction-based contributions).",
                "percent",
                has_users_columns=True,
            ),
        },
        figures=(
            Figure(_CHART, "Control chart", [_CHART], is_wide=True),
            Figure(_CHART, "Control chart of T²", [_CHART], 0, {"statistic": "t2"}, is_wide=True),
            Figure(_CHART, "Control chart of SPE", [_CHART], 0, {"statistic": "spe"}, is_wide=True),
            Figure("episode_causes", "What began the main episode", ["episodes"]),
            *GENERAL,
        ),
    )
    pca_: PCA
    autocorrelation_: float = 0.0
    t2_limit_: float
    spe_limit_: float
    classical_limits_: dict[str, float]
    _lags: int = 0
    _habits: SensorHabits | None = None
    _drifting: Sequence[Hashable] = ()

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        scale: bool | str = True,
        alpha: float = 0.05,
        limits: str = "cross_validated",
        lags: int = 0,
        consecutive: int = 1,
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.alpha = alpha
        self.limits = limits
        self.lags = lags
        self.consecutive = consecutive
        self.preprocess = preprocess

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the model and its limits from rows known to be good. They may have blanks.

        A column or index of dates or times orders the rows, here and in `check`.
        """
        alpha = check.fraction("alpha", self.alpha)
        check.choice("limits", self.limits, ("cross_validated", "classical"))
        check.whole("consecutive", self.consecutive)
        lags = check.whole("lags", self.lags, at_least=0)
        if series_steps(self._asked_steps()):
            raise ParameterError(
                f"A monitor takes no changes from row to row. Use {parameter('lags', 1)}."
            )
        times, readings, subjects = None, None, None
        if isinstance(X, History):
            X, times, readings, subjects = X.table, X.times, X.readings, X.subjects
        elif isinstance(X, pd.DataFrame):
            times, names = times_in(X)
            X = X.drop(columns=names) if names else X
        rows = check_real(self._training(X)[0])
        history = replace(History(rows, times).sorted().without_empty_rows(), subjects=subjects)
        interval = usual_step(times) if lags else None
        if lags and np.count_nonzero(history.depth > lags) < 4:
            raise ParameterError(
                f"{parameter('lags', lags)} leaves too few rows with a whole past. Take fewer."
            )
        table = history.training(lags)
        pca = PCA(self.n_components, scale=self.scale, missing="impute")
        settings = options_of(pca, table).settings
        if self.n_components is None:
            count = parallel_analysis(table, None, settings).count
            # Replicates make the noise of each sample look like a component.
            most = count if subjects is None else int(subjects.max()) // 2
            pca.n_components = max(min(count, most), 1)
        fitted = Held(pca.fit(table)).decomposition
        n, k = pca.n_samples_, pca.n_components_
        if not 0 < k <= n - 3:
            raise ParameterError(
                f"Limits for {plural(k, 'component')} need at least 1 component and 3 more rows "
                f"than components, and there are {n:,}. Add good rows, or change "
                f"{parameter('n_components')}."
            )
        completed = Held(pca).completed(table)
        spectrum = whole_spectrum(completed.source, settings, fitted)
        residual = outliers.residual_eigenvalues(fitted, spectrum)
        classical = {
            "t2_new": limits.t2_for_new_rows(n, k, alpha),
            "t2_training": limits.t2_for_training_rows(n, k, alpha),
            "t2_known_mean": limits.t2_about_known_mean(n, k, alpha),
            "spe": limits.jackson_mudholkar(residual, alpha),
        }
        t2_limit, spe_limit = classical["t2_new"], classical["spe"]
        plane = Held(pca).plane
        memory = good_rows.autocorrelation(plane, completed) if subjects is None else 0.0
        drifting = good_rows.drifting_columns(plane, completed)
        if self.limits == "cross_validated":
            trial = clone(pca).set_params(n_components=k)
            t2, spe = good_rows.held_out_distances(trial, history, completed, memory, lags)
            if memory or lags or subjects is not None:
                t2_limit = limits.scaled_chi_square(t2.mean(), t2.var(ddof=1), alpha)
            spe_limit = limits.scaled_chi_square(spe.mean(), spe.var(ddof=1), alpha)
            if memory and not len(drifting):
                bounds = t2_limit, spe_limit
                drifting = good_rows.wandering_columns(clone(trial), completed, bounds, alpha)
        state = {
            "pca_": pca,
            "n_components_": k,
            "t2_limit_": t2_limit,
            "autocorrelation_": memory,
            "spe_limit_": max(spe_limit, outliers.rounding_spe(fitted)),
            "classical_limits_": classical,
            "_lags": lags,
            "_habits": SensorHabits.of(History(rows, times, readings=readings)),
            "_drifting": rows.column_labels[pd.unique(drifting % rows.source.n_columns)].tolist(),
        }
        self._adopt(rows, state, interval=interval)
        if self._drifting and times is not None:  # Otherwise the rows may just have been sorted.
            warn(good_rows.drift_sentence(self._drifting, alpha), KarhunenWarning)
        return self

    def _fit_study(self, study: Study) -> None:
        super()._fit_study(replace(study, data=_histories(study)[0]))

    def _history(self, X: Any) -> History:
        """Return new rows, matched to the model's columns and prepared, with their times."""
        if isinstance(X, History):
            return replace(X, interval=self._schema.interval)
        self._check_fitted()
        schema, table, readings = self._schema, X, None
        if not isinstance(X, Table):
            raw = self._matched(X)
            readings = schema.blank_codes(replace(raw, columns=schema.columns or raw.columns))
            table = schema.prepare(readings)
        table = replace(table, columns=names_after(schema.steps, schema.columns) or table.columns)
        is_frame = isinstance(X, pd.DataFrame) and schema.columns is not None
        times = times_in(X, schema.columns)[0] if is_frame else None
        return History(table, times, schema.interval, readings)

    def _rows(self, history: History) -> Table:
        """Return each row beside its past. One without any reading stands at the centre."""
        table = history.lagged(self._lags)
        if table.source.storage != "memory":
            return table
        is_empty = np.isnan(cells := table.dense()).all(axis=1, keepdims=True)
        centre = Held(self.pca_).centre.value
        return table.with_values(np.where(is_empty, centre, cells)) if is_empty.any() else table

    def transform(self, X: Any) -> Any:
        """Return the scores of rows."""
        table = self._history(X).lagged(self._lags)  # It checks that there is a fit.
        return Held(self.pca_).scores(table)

    def check(self, X: Any) -> pd.DataFrame:
        """Return `t2`, `spe`, `t2_alarm` and `spe_alarm` for each row.

        A blank adds no SPE. That alarm is also raised by a row that is mostly blank, and so has no
        SPE, and by the rows in which a sensor has died or frozen.
        """
        return self._checked(self._history(X)).table

    def _checked(self, history: History) -> "_Checked":
        t2, spe, _ = outliers.distances(self._plane(), self._rows(history))
        table = outliers.alarm_table(t2, spe, self._bounds(), history.table.row_labels(len(t2)))
        habits = self._habits or SensorHabits.unknown(self.n_features_in_)
        share = partial(_blank_share, habits.is_usually_read)
        blank = on_host(history.sensors.source.map_rows(share, 1, np.dtype(float)))[:, 0]
        is_outage = blank > _MOSTLY
        table.loc[is_outage, ["spe", "spe_alarm"]] = np.nan, False
        table.loc[blank == 1, ["t2", "t2_alarm"]] = np.nan, False
        needed = check.whole("consecutive", self.consecutive)
        faults = list(habits.faults(history, is_outage, needed))
        is_faulty = np.zeros(len(table), bool)
        for fault in faults:
            is_faulty[fault.rows] = True
        # A row that lacks a reading may look sound for that reason, and so ends no run. But while
        # a sensor is dead, that would join alarms that are hours apart.
        is_partial = (blank > 0) & ~is_faulty
        is_telling = ~is_partial | table["t2_alarm"] | table["spe_alarm"]
        telling = history.order[is_telling.to_numpy()[history.order]]
        for name in ("t2_alarm", "spe_alarm"):
            lengths = np.zeros(len(table), int)
            lengths[telling] = run_lengths(table[name].to_numpy()[telling])
            table[name] = lengths >= needed
        is_beyond = (table["t2_alarm"] | table["spe_alarm"]).to_numpy()
        table["spe_alarm"] |= is_outage | is_faulty
        return _Checked(history, table, is_beyond, is_outage, is_partial, faults)

    def _excess(self, table: Table) -> Array:
        """Return the larger of each prepared row's T² and SPE, as a multiple of its limit.

        It is NaN for a row that is mostly blank.
        """
        t2, spe, _ = outliers.distances(self._plane(), self._rows(History(table, None)))
        share = partial(_blank_share, np.ones(table.source.n_columns, bool))
        blank = on_host(table.source.map_rows(share, 1, np.dtype(float)))[:, 0]
        excess = np.maximum(t2 / self.t2_limit_, spe / max(self.spe_limit_, 1e-300))
        return np.where(blank > _MOSTLY, np.nan, excess)

    def contributions(self, X: Any, statistic: str = "spe") -> pd.DataFrame:
        """Return each column's part of "spe" or "t2". A row's parts add up to its statistic."""
        check.choice("statistic", statistic, ("spe", "t2"))
        history = self._history(X)
        with (table := self._rows(history)).naming_cells():
            scores, residuals = self._plane().parts(Block(table.dense()))
        parts = residuals if statistic == "spe" else scores @ Held(self.pca_).decomposition.axes
        squares = np.sum(parts.reshape(len(parts), self._lags + 1, -1) ** 2, axis=1)
        return pd.DataFrame(squares, table.row_labels(len(parts)), history.table.column_labels)

    def episodes(self, X: Any) -> pd.DataFrame:
        """Return each run of alarms: its `start`, `end`, `length`, `peak`, `column` and `kind`.

        That column began it, `other_columns` could nearly as well have, and `later_columns` went
        wrong at the times given. `peak` is a multiple of the limit. The kind is "limit", or
        "dead" or "frozen" for a sensor, or "outage".
        """
        checked = self._checked(self._history(X))
        return episodes.as_tables(*self._episodes(checked), checked.history.table.column_labels)[0]

    def _episodes(self, checked: "_Checked") -> tuple[list[Episode], pd.Index, Array]:
        """Return the episodes in the order of time, and each row's label and excess."""
        history, order = checked.history, checked.history.order
        bounds = self.t2_limit_, self.spe_limit_
        excess = (checked.table[["t2", "spe"]].to_numpy() / np.maximum(bounds, 1e-300)).max(axis=1)
        is_over = excess[order] > 1
        telling = np.flatnonzero(is_over | ~(checked.is_partial & ~checked.is_outage)[order])
        breaks = np.diff(np.cumsum(history.follows_gap)[telling], prepend=0) > 0
        spans = spans_of(is_over[telling], breaks)
        runs = [order[telling[x.start] : telling[x.stop - 1] + 1] for x in spans]
        events = [*checked.faults, *episodes.of_outages(history, checked.is_outage)]
        if runs := [run for run in runs if checked.is_beyond[run].any()]:
            failed = {(name, row) for x in events for name in x.columns for row in x.rows}
            corrections = episodes.Corrections(self._plane(), bounds, self._lags)
            for alarm in episodes.of_limits(history, runs, corrections, self._rows(history)):
                # A frozen reading soon lies beyond the limits too, which is no second episode.
                ends = {(alarm.columns[0], alarm.rows[j]) for j in (0, -1)}
                if alarm.later or not ends <= failed:
                    events.append(alarm)
        labels = checked.table.index if history.times is None else pd.Index(history.times)
        places = np.argsort(order)
        return sorted(events, key=lambda episode: places[episode.rows[0]]), labels, excess

    def _plane(self) -> Plane:
        least_change = (_CHANGE_OVER_LIMIT * self.spe_limit_) ** 0.5
        return replace(Held(self.pca_).plane, least_change=least_change)

    def _bounds(self) -> dict[str, float]:
        return {"t2_limit": self.t2_limit_, "spe_limit": self.spe_limit_}

    def _causes(self, checked: "_Checked") -> pd.DataFrame:
        """Return the rows that raised an alarm, the worst first, each with the cell to blame."""
        flagged = outliers.flagged_rows(checked.table, self._bounds())
        rows = self._rows(checked.history)
        causes = outliers.outlier_table(self._plane(), rows, checked.table, flagged)
        if "column" not in causes:
            return causes
        blamed = np.full(len(checked.table), None)
        blamed[checked.is_outage] = BLANK
        for fault in checked.faults:
            blamed[fault.rows[~checked.is_beyond[fault.rows]]] = fault.columns[0]
        is_unsound = pd.notna(blamed[flagged])
        if is_unsound.any():
            causes["column"] = np.where(is_unsound, blamed[flagged], causes["column"])
            causes.loc[is_unsound, ["value", "predicted"]] = np.nan
        return causes

    def _apply(self, X: Any) -> pd.DataFrame:
        checked = self._checked(self._history(X))
        table = checked.table.join(self._causes(checked).drop(columns=["t2", "spe"]))
        table.attrs["notes"] = self._episode_description(checked).findings
        table.attrs["verdict"] = checked.verdict("row")
        return table

    def _linear_map(self) -> LinearMap | None:
        return None if self._lags else Held(self.pca_).linear_map()

    def _describe_new(self, X: Any) -> Description:
        """Return what a report says of new rows alone."""
        checked = self._checked(self._history(X))
        description = self._episode_description(checked)
        opening = "The rows were checked against a saved model of good rows."
        description.methods = f"{opening} {self._methods()}"
        description.tables |= checked.chart_tables()
        description.findings.insert(0, checked.verdict("row"))
        return description

    def _episode_description(self, checked: "_Checked") -> Description:
        events, history = self._episodes(checked), checked.history
        table, shares = episodes.as_tables(*events, history.table.column_labels)
        findings = episodes.as_findings(*events, self.alpha, self.consecutive)
        findings += map(
            Caution, episodes.record_findings(history, self._habits.step if self._habits else None)
        )
        findings += [good_rows.drift_sentence(self._drifting, self.alpha)] if self._drifting else []
        tables = {"episodes": table, "episode_contributions": shares}
        return Description(_TITLE, "", tables, self._bounds(), findings=findings)

    def _describe(self, study: Study) -> Description:
        good, new = _histories(study)
        held = Held(self.pca_)
        if new is not None:
            new = self._history(new)
            study = replace(study, extra_rows=self._rows(new))
        if self._lags:
            wide = held.completed(self._rows(good), always=True)
            extra = study.extra_rows and held.completed(study.extra_rows, always=True)
            study = replace(study, table=wide, extra_rows=extra, blank=None)
        description = held.describe(study)
        tables, findings = description.tables, description.findings
        if self._lags and description.cells:  # At the start and after a gap, the past is estimated.
            blanks = Blanks.of(good.lagged(self._lags), new.lagged(self._lags) if new else None)
            description.cells = replace(description.cells, blanks=blanks)
        checked = self._checked(good)
        tables |= {"diagnostics": checked.table, "outliers": self._causes(checked)}
        tables |= checked.chart_tables()
        if new is not None:
            checked = self._checked(new)
            alarms = self._episode_description(checked)
            tables |= alarms.tables | _times(new, "new_row_times")
            tables["new_row_diagnostics"] = checked.table.iloc[new.order]
            tables["new_row_alarms"] = self._causes(checked)
            findings += [checked.verdict("new row"), *alarms.findings]
        elif self._drifting:
            findings.append(good_rows.drift_sentence(self._drifting, self.alpha))
        bounds = f"The limits are {self.t2_limit_:.4g} for T² and {self.spe_limit_:.4g} for SPE."
        rate = f" About {100 * self.alpha:g}% of good rows exceed each by chance."
        findings.append(bounds + rate * (not self._drifting))
        if memory := self.autocorrelation_:
            effect = "Alarms will come in runs."
            if self.limits == "classical":
                effect = "Classical limits assume that they are not, and will give too many alarms."
            findings.append(f"Successive rows are autocorrelated ({memory:.2f}). {effect}")
        description.statistics |= self._bounds()
        description.methods += f" {self._methods()}"
        return replace(description, title=_TITLE)

    def _methods(self) -> str:
        text = (
            "Rows were checked by Hotelling's T² and the squared prediction error (SPE), each "
            f"against a limit that {100 * self.alpha:g}% of good rows exceed. "
        ) + self._origin_of_limits()
        if self._lags:
            earlier = plural(self._lags, "row")
            text += f" Each row was joined with the {earlier} before it (Ku and others 1995)."
        if self.consecutive > 1:
            text += f" An alarm took {self.consecutive} rows in a row beyond a limit."
        return text

    def _origin_of_limits(self) -> str:
        if self.limits == "classical":
            origin = "Jackson and Mudholkar's formula"
        elif self.autocorrelation_ or self._lags:
            return (
                "Both limits came from scaled chi-squares fitted to blocks of time that were held "
                "out, with a gap on each side (Racine 2000)."
            )
        else:
            origin = "a scaled chi-square fitted to cross-validated residuals"
        return f"The T² limit came from the F distribution, and the SPE limit from {origin}."


@dataclass(frozen=True)
class _Checked:
    history: History
    table: pd.DataFrame
    is_beyond: Array
    """Which rows raised an alarm by their T² or SPE."""
    is_outage: Array
    is_partial: Array
    """Which lack a reading of a sensor that still works."""
    faults: list[Episode]
    """The dead and frozen sensors."""

    def chart_tables(self) -> dict[str, pd.DataFrame]:
        return {_CHART: self.table.iloc[self.history.order], **_times(self.history, "times")}

    def verdict(self, noun: str) -> str:
        count = int((self.table["t2_alarm"] | self.table["spe_alarm"]).sum())
        return Headline(f"{count:,} of {plural(len(self.table), noun)} raised an alarm.")


def _histories(study: Study) -> tuple[History, History | None]:
    """Return a study's good rows and any new ones, with the blanks that their sensors left."""

    def history(part: int, table: Table, times: pd.Series | None) -> History:
        raw = table.original
        mask = study.estimated.masks[part] if study.estimated else None
        readings = None if mask is None else raw.with_values(np.where(mask, np.nan, raw.dense()))
        return History(table, times, readings=readings)

    new = history(1, study.extra_rows, study.extra_times) if study.extra_rows else None
    return history(0, study.table, study.times), new


def _times(history: History, name: str) -> dict[str, pd.DataFrame]:
    if history.times is None:
        return {}
    times = in_one_zone(history.times).set_axis(history.table.row_labels(len(history.times)))
    return {name: times.iloc[history.order].to_frame("time")}


def _blank_share(is_counted: Array, block: Block, out: Any) -> None:
    """Fill `out` with the share of each row's counted cells that are blank."""
    if sparse.issparse(block.values):
        blank = with_entries(block.values, np.isnan(block.values.data).astype(float))
    else:
        blank = np.isnan(block.dense())
    out[:, :] = block.device.put((blank @ is_counted.astype(float) / is_counted.sum())[:, None])
