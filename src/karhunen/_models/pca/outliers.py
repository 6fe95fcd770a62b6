"""Rows that stand out from a PCA, and the cell most to blame in each."""

from dataclasses import replace

import numpy as np
import pandas as pd

from karhunen._linalg.basics.eigenproblem import Settings
from karhunen._linalg.blanks.filler import UNSHRUNK, Filler
from karhunen._linalg.fitted import second_look
from karhunen._linalg.fitted.call_scores import distances_of_calls, suits_calls
from karhunen._linalg.fitted.residuals import Plane
from karhunen._linalg.routes.decompose import decompose
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._messages import listing
from karhunen._roles.advice import skewed_columns
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array, epsilon, reciprocal
from karhunen._sources.device import on_host
from karhunen._sources.source import Block, DenseSource
from karhunen._statistics import limits
from karhunen._tables.preprocessing.recipe import Preprocessed
from karhunen._tables.preprocessing.steps import series_steps
from karhunen._tables.table import Table

FALSE_ALARMS = 0.05
"""The chance of flagging any row at all of a normal table."""
_SECOND_ALARMS = 0.02
_SAMPLED_ROWS = 2000
_BLAMED_CELLS = 10**7


def distances(plane: Plane, table: Table) -> Array:
    """Return each row's T², SPE and squared distance from the centre, as three rows."""
    fitted, signal, calls = plane.fitted, plane.filler.signal, table.source.calls
    if calls and suits_calls(calls, len(fitted.axes)) and 4 * fitted.rest > fitted.total:
        is_by_least_squares = signal is not None and np.all(signal == UNSHRUNK)
        if is_by_least_squares and not (fitted.is_null.any() or plane.least_change):
            return distances_of_calls(calls, fitted)
    with table.naming_cells():
        measures: Array = on_host(table.source.map_rows(plane.distances, 3, np.dtype(float)))
    return measures.T


def rounding_spe(fitted: Decomposition) -> float:
    """Return the SPE below which a residual is only rounding."""
    levels = fitted.levels * (fitted.spread > 0)
    return float((100 * epsilon(fitted.dtype) * (fitted.total + np.linalg.norm(levels))) ** 2)


def alarm_table(t2: Array, spe: Array, bounds: dict[str, float], index: pd.Index) -> pd.DataFrame:
    alarms = {"t2_alarm": t2 > bounds["t2_limit"], "spe_alarm": spe > bounds["spe_limit"]}
    return pd.DataFrame({"t2": t2, "spe": spe, **alarms}, index)


def residual_eigenvalues(fitted: Decomposition, whole: Decomposition) -> Array:
    """Return the eigenvalues left out. Any that were not computed are taken to be equal."""
    unknown = max(whole.rank - len(whole.axes), 0)
    known = whole.deviations[len(fitted.axes) :] ** 2
    return np.concatenate([known, np.full(unknown, whole.rest**2 / max(unknown, 1))])


def training_limits(
    fitted: Decomposition, whole: Decomposition, spe: Array, n: float
) -> dict[str, float]:
    """Return the limits for T² and SPE that the rows of the fit are judged by."""
    alpha, k = FALSE_ALARMS / (2 * len(spe)), max(int(np.sum(~fitted.is_null)), 1)
    spe_limit = limits.spe_among_outliers(spe, residual_eigenvalues(fitted, whole), alpha)
    # Where rows count as less than one each, some have had next to no part in the fit.
    t2_limit = limits.t2_for_new_rows if k + 1 < n < len(spe) - 1 else limits.t2_for_training_rows
    return {
        "t2_limit": t2_limit(n, k, alpha) * fitted.divisor / (fitted.moments.weight - 1),
        "spe_limit": max(spe_limit, rounding_spe(fitted)),
    }


def flagged_rows(diagnostics: pd.DataFrame, bounds: dict[str, float]) -> Array:
    """Return the positions of the rows with an alarm, the worst first."""
    flagged = np.flatnonzero(diagnostics["t2_alarm"] | diagnostics["spe_alarm"])
    excess = [
        diagnostics[name].to_numpy()[flagged] / (bounds[f"{name}_limit"] or 1)
        for name in ("t2", "spe")
    ]
    return np.asarray(flagged[np.argsort(-np.fmax(*excess), kind="stable")])


def _can_look_again(completed: Table, study: Study) -> bool:
    source = completed.source
    is_plain = source.storage == "memory" and source.dtype.kind != "c" and study.weights is None
    return is_plain and second_look.is_within_reach(study.n_rows, source.n_columns)


def methods(completed: Table, study: Study) -> str:
    """Return the Methods sentence on how rows were checked."""
    again = ", and then by a robust fit" * _can_look_again(completed, study)
    return (
        "Rows were checked by Hotelling's T² and the squared prediction error, against limits "
        f"that flag some row of a normal table with a chance of {FALSE_ALARMS:.0%}{again}."
    )


def look_again(
    flagged: Array, completed: Table, study: Study, fitted: Decomposition, settings: Settings
) -> tuple[Array, Array, list[str]]:
    """Return the outliers after a robust second look, the rows in skewed tails, and any findings.

    Skewed columns are judged by their logarithms, and a row with a wild cell stands out anyhow.
    """
    wild = wild_rows(study)
    if not _can_look_again(completed, study):
        return pd.unique(np.r_[wild, flagged]), flagged[:0], []
    values = completed.dense().astype(float, copy=False)
    skewed = skewed_columns(values[:: 1 + len(values) // _SAMPLED_ROWS])
    scale, rounding = bool(skewed.any()) or settings.scale, epsilon(fitted.dtype)
    excess = second_look.outlying(_unskewed(values, skewed), scale, _SECOND_ALARMS, rounding)
    robust, sentences = np.flatnonzero(excess > 1), []
    robust = robust[np.argsort(-excess[robust], kind="stable")]
    sizes = np.abs(values[flagged] - fitted.moments.centre.value) * reciprocal(fitted.spread)
    in_tail = skewed[np.argmax(sizes, axis=1)] & ~np.isin(flagged, np.r_[wild, robust])
    if len(hidden := robust[~np.isin(robust, np.r_[wild, flagged])]):
        sentences.append(
            f"T² and SPE alone would miss {listing(study.index[hidden])}, which a robust second "
            "look found."
        )
    return pd.unique(np.r_[wild, flagged[~in_tail], hidden]), flagged[in_tail], sentences


def tail_table(rows: Array, completed: Table, study: Study, fitted: Decomposition) -> pd.DataFrame:
    """Return the cell of each of these rows that is furthest from its column's mean."""
    values, names = completed.dense()[rows], study.table.column_labels
    sizes = np.abs(values - fitted.moments.centre.value) * reciprocal(fitted.spread)
    furthest = np.argmax(sizes, axis=1)
    cells = values[np.arange(len(rows)), furthest]
    if isinstance(study.table, Preprocessed):
        cells = _in_own_units(study.table, rows, names[furthest], cells, cells)[0]
    return pd.DataFrame({"column": names[furthest], "value": cells}, study.index[rows])


def wild_rows(study: Study) -> Array:
    """Return the positions of the rows that have a wild cell, the wildest first."""
    cells = study.wild_cells
    cells = cells[~cells["column"].isin(study.extra_numbers.columns)] if len(cells) else cells
    return np.asarray(study.index.get_indexer(cells.index.unique()))


def _unskewed(values: Array, skewed: Array) -> Array:
    """Take logarithms of amounts from their own zero, and of others from just below their least."""
    if not skewed.any():
        return values
    values, tails = values.copy(), values[:, skewed]
    least, middle = tails.min(axis=0), np.median(tails, axis=0)
    margin = np.maximum(middle - least, tails.std(axis=0) / 10) / 5
    is_amount = (least > 0) & (least < middle / 2)
    values[:, skewed] = np.log(tails - np.where(is_amount, 0, least - margin))
    return values


def outlier_table(
    plane: Plane,
    table: Table,
    diagnostics: pd.DataFrame,
    flagged: Array,
    wild: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Return the flagged rows' statistics and, if they are in memory, their worst cells.

    A cell that is known to be `wild` is its row's worst.
    """
    statistics = diagnostics.iloc[flagged][["t2", "spe"]]
    if not isinstance(table.source, DenseSource) or not table.source.device.is_host:
        return statistics
    rows = flagged[: max(_BLAMED_CELLS // table.source.n_columns, 1)]
    values, names = Block(table.source.block.values[rows]).dense(), table.column_labels
    chosen = None
    if wild is not None and len(wild):
        first = wild["column"][~wild.index.duplicated()].reindex(statistics.index[: len(rows)])
        chosen = names.get_indexer(pd.Index(first, tupleize_cols=False))
    worst, predicted = plane.blame(Block(values), chosen)
    value = values[np.arange(len(rows)), worst]
    if isinstance(table, Preprocessed):
        value, predicted = _in_own_units(table, rows, names[worst], value, predicted)
    cells = {"column": names[worst], "value": value, "predicted": predicted}
    causes = pd.DataFrame(cells).reindex(range(len(statistics)))
    return pd.concat([statistics, causes.set_axis(statistics.index)], axis=1)


def _in_own_units(
    table: Preprocessed, rows: Array, names: pd.Index, values: Array, predicted: Array
) -> tuple[Array, Array]:
    """Return cells as the user's table has them, and their predictions if those can be too."""
    if table.raw.source.storage not in ("memory", "sparse"):
        return values, predicted
    places = table.raw.column_labels.get_indexer(names)
    given = Block(table.raw.source.collect().values[rows]).dense()[np.arange(len(rows)), places]
    for step in table.steps[len(series_steps(table.steps)) :][::-1]:
        if step.rule.learns != "columns":
            predicted = step.rule.undo(predicted) if step.rule.undo else predicted * np.nan
    return given, predicted


def plane_without(
    flagged: Array, plane: Plane, completed: Table, study: Study, settings: Settings
) -> Plane:
    """Return the plane of the rows that are not flagged: a wild cell bends one towards itself."""
    weights = np.ones(study.n_rows) if study.weights is None else study.weights.copy()
    weights[flagged] = 0
    # With as many components as the rows allow, every cell would predict itself.
    left, k = min(np.count_nonzero(weights), weights.sum()), len(plane.fitted.axes)
    k = k if k + 2 < left and k < plane.fitted.rank else min(k // 2 or k, int(left) // 4, 10)
    if not (len(flagged) and k > 0 and isinstance(completed.source, DenseSource)):
        return plane
    settings = replace(settings, n_components=k, solver="auto")
    fitted = decompose(completed.weighted(weights).source, settings)
    return Plane(fitted, Filler.of(fitted))
