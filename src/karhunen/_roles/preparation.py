"""From whatever the user has, and the roles given, to a study."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from karhunen._linalg.summaries.constancy import is_constant
from karhunen._roles.clear_codes import clear_codes, code_notes, ranges_of
from karhunen._roles.columns import Columns, assign_columns, label_column
from karhunen._roles.doubtful_codes import code_doubts
from karhunen._roles.lookalikes import matrix_doubt
from karhunen._roles.patterns import spelled_out
from karhunen._roles.stored_study import about_rows, stored_study
from karhunen._roles.study import Doubt, Needs, Roles, Study, Treatment
from karhunen._roles.times import times_in
from karhunen._roles.totals import COLUMNS_SUMMED, labelled_totals, total_rows
from karhunen._roles.transposing import orientation_doubt
from karhunen._sources.arrays import Array
from karhunen._tables.attached import KEEPS_ROWS, LABELS, attached, conventions_of
from karhunen._tables.conventions import Conventions
from karhunen._tables.frames import as_pandas
from karhunen._tables.joining import aligned, check_same_order
from karhunen._tables.kinds import constant_columns, distinct_labels, kind_of
from karhunen._tables.levels import scored
from karhunen._tables.missing_codes import unused_codes, without_codes
from karhunen._tables.names import as_names, listing, plural, positions, quoted
from karhunen._tables.selection import names_columns, selected
from karhunen._tables.table import Table, as_frame, as_table, labels_only
from karhunen.errors import DataError, ParameterError

_FEWEST_SAME = 5


def prepare(data: Any, roles: Roles, needs: Needs) -> Study:
    if needs.response and roles.y is None:
        raise ParameterError("This method needs a response. Name its column, or pass it, as y.")
    if roles.y is not None and not needs.response:
        raise ParameterError(
            "This method takes no y. To relate a column to the axes, make it supplementary."
        )
    check_same_order(roles.y, data, "y")
    check_same_order(roles.weights, data, "weights")
    frame = as_frame(data) if needs.takes_text else as_pandas(data)
    if frame is None:
        table, about = as_table(data), about_rows(data) if roles.samples is None else roles.samples
        if about is not None or table.source.storage not in ("memory", "device"):
            return stored_study(table, about, roles)
        frame = pd.DataFrame(table.whole().exact(), copy=False)
    return _from_frame(frame, spelled_out(roles, frame, needs.takes_text), needs)


def _timed(
    frame: pd.DataFrame, roles: Roles
) -> tuple[pd.DataFrame, Roles, pd.Series | None, list[str]]:
    """Take out the columns that give the time, which labels the rows if nothing else does."""
    times, names = times_in(frame, roles.columns)
    if not names or any(name in (*roles.exclude, *roles.supplementary) for name in names):
        return frame, roles, None if names else times, []
    assert times is not None
    rest = frame.drop(columns=[name for name in names if name != roles.labels])
    is_numbered = frame.index.name is None and frame.index.dtype.kind in "iu"
    numbers = {*map(str, frame.index), "True", "False"} if roles.supplementary_rows else set()
    is_picked_by_number = any(str(row) in numbers for row in roles.supplementary_rows)
    if is_numbered and not is_picked_by_number and label_column(rest, roles.labels) is None:
        rest = rest.set_axis(pd.Index(times))
    return rest, roles, times, [f"The rows were put in order of {listing(names)}."]


def labelled_by(frame: pd.DataFrame, column: Hashable | None) -> pd.DataFrame:
    """Return new rows, labelled by the column that labelled a model's rows if they have it."""
    if column is None or column not in frame.columns:
        return frame
    return frame.set_axis(distinct_labels(pd.Index(frame[column])))


def _joined(label: Hashable) -> Hashable:
    return " ".join(map(str, label)) if isinstance(label, tuple) else label


def _labelled(frame: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    if columns.labels is not None:
        return frame.set_axis(pd.Index(frame[columns.labels]))
    if isinstance(frame.index, pd.MultiIndex):
        return frame.set_axis(list(map(_joined, frame.index)))
    return frame


def _beside(given: Any, original: pd.Index, labels: pd.Index, what: str) -> Any:
    """Values given apart from the table may carry either its index or its new labels."""
    index = getattr(given, "index", None)
    by_original = isinstance(index, pd.Index) and index.isin(original).all()
    if by_original and labels.name is not None and given.index.name == labels.name:
        by_original = False  # Identifiers that happen to be among the row numbers.
    return aligned(given, original if by_original else labels, what)


def _from_frame(original: pd.DataFrame, roles: Roles, needs: Needs) -> Study:
    times, timing = None, list[str]()
    if needs.is_timed:
        original, roles, times, timing = _timed(original, roles)
    folds = roles.fold_groups
    if names_columns(folds) and len(as_names(folds)) == 1:
        folds = original[selected(as_names(folds), list(original.columns))[0]]
        roles = replace(roles, passive=(*roles.passive, folds.name))
        folds = folds.to_numpy()
    columns = assign_columns(original, roles, needs)
    notes = [*original.attrs.get("notes", ()), *timing, *columns.notes]
    if not columns.active:
        kind = "column of categories" if needs.takes_text else "numeric column"
        only = f"The table has no {kind} to analyse, only {listing(original.columns)}."
        raise DataError(" ".join([only, *(doubt.text for doubt in columns.doubts)]))
    frame = scored(_labelled(original, columns), columns.levels)
    frame, conventions = _blank_clear_codes(frame, columns, roles, needs, notes)
    y = weights = None
    if columns.response:
        y = frame[columns.response if len(columns.response) > 1 else columns.response[0]]
    elif roles.y is not None:
        y = _beside(roles.y, original.index, frame.index, "y")
        if needs.response != "labels":
            y, blanked = response_without_codes(y, roles)
            notes += blanked
    if columns.weights is not None:
        weights = frame[columns.weights]
    elif roles.weights is not None:
        weights = _beside(roles.weights, original.index, frame.index, "weights")
    if folds is not None:
        folds = _beside(folds, original.index, frame.index, "groups")
    if (labels := distinct_labels(frame.index)) is not frame.index:
        notes.append("Some row labels were blank or repeated, and have been numbered.")
        frame = frame.set_axis(labels)

    cells = frame if columns.active == list(frame.columns) else frame[columns.active]
    values = _codes(cells) if needs.takes_text else as_table(cells).whole().exact()
    is_extra = np.zeros(len(frame), bool)
    if roles.supplementary_rows:
        is_extra[positions(map(_joined, roles.supplementary_rows), labels, "row")] = True
    if is_extra.any():
        notes.append(
            f"Supplementary rows, which do not shape the axes: {listing(labels[is_extra])}."
        )
    takes_rows = needs.cells == "measurements" and not needs.takes_matrix
    if takes_rows and (doubt := matrix_doubt(values)):
        if not roles.columns:
            raise DataError(f'{doubt} If they are observations after all, pass --columns "*".')
        notes.append(doubt)
    rows, is_summed = (
        ~is_extra,
        (takes_rows or needs.cells == "counts") and not original.attrs.get(KEEPS_ROWS),
    )
    if is_summed and isinstance(cells.columns[0], str):  # The rows of an array are all meant.
        rows &= ~_totals(values, labels, rows, notes)
    kept_rows, kept_columns = _usable(cells, values, rows, roles, needs, notes)
    is_extra[is_extra] = ~np.isnan(values[is_extra][:, kept_columns]).all(axis=1)
    names = list(cells.columns[kept_columns])

    def kept(rows: Array) -> Array:
        chosen = values if rows.all() else values[rows]
        return chosen if kept_columns.all() else chosen[:, kept_columns]

    def table_of(rows: Array) -> Table:
        if needs.takes_text:
            return labels_only(labels[rows], names)
        return replace(as_table(kept(rows)), columns=names, index=labels[rows])

    active = replace(table_of(kept_rows), levels=columns.levels or None)
    blank = np.isnan(kept(kept_rows) if needs.takes_text else active.dense())
    doubts, readings, ranges = columns.doubts, None, None
    if takes_rows or needs.cells == "counts":
        readings = active
    elif needs.cells == "mixed" and (numbers := cells.select_dtypes("number")).shape[1]:
        readings = as_table(numbers)
    if readings is not None:
        doubts += _doubts(readings, roles)
        ranges = (
            None
            if roles.keeps_codes
            else ranges_of(readings.whole().exact(), readings.column_labels)
        )
    return Study(
        table=active,
        n_rows=int(kept_rows.sum()),
        blank=blank if blank.any() else None,
        weights=None if weights is None else _weights(weights.set_axis(labels)[kept_rows], notes),
        y=None if y is None else y.set_axis(labels)[kept_rows],
        extra_y=y.set_axis(labels)[is_extra] if y is not None and is_extra.any() else None,
        extra_rows=table_of(is_extra) if is_extra.any() else None,
        extra_numbers=frame[columns.numbers][kept_rows].astype(float),
        groups=frame[columns.groups][kept_rows].astype("category"),
        data=cells.loc[kept_rows, kept_columns] if needs.takes_text else None,
        extra_data=cells.loc[is_extra, kept_columns]
        if needs.takes_text and is_extra.any()
        else None,
        label_column=columns.labels,
        notes=tuple(notes),
        doubts=tuple(doubts),
        times=None if times is None else times.set_axis(labels)[kept_rows],
        extra_times=None if times is None else times.set_axis(labels)[is_extra],
        fold_groups=None if folds is None else folds.set_axis(labels)[kept_rows],
        descriptions=attached(original, LABELS),
        positions=np.flatnonzero(kept_rows),
        conventions=conventions,
        ranges=ranges,
    )


def _blank_clear_codes(
    frame: pd.DataFrame, columns: Columns, roles: Roles, needs: Needs, notes: list[str]
) -> tuple[pd.DataFrame, Conventions]:
    """Return the frame without its clear codes for missing, and conventions that include them."""
    conventions = unused_codes(conventions_of(frame), frame)
    # Among categories a code is one more of them, and coordinates may lie anywhere.
    if roles.keeps_codes or needs.cells in ("categories", "coordinates"):
        return frame, conventions
    responses = columns.response * (needs.response != "labels")
    numbers = _real_columns(frame, [*columns.active, *columns.numbers, *responses])
    if not (codes := clear_codes(*numbers)):
        return frame, conventions
    notes += map(Treatment, code_notes(frame, codes))
    return without_codes(frame, Conventions(column_na=codes)), conventions.with_codes(codes)


def response_without_codes(y: pd.DataFrame | pd.Series, roles: Roles) -> tuple[Any, list[str]]:
    """Return responses that came apart from the table with their clear codes blank, and notes."""
    frame = y if isinstance(y, pd.DataFrame) else y.to_frame("y" if y.name is None else y.name)
    if roles.keeps_codes or not (codes := clear_codes(*_real_columns(frame, list(frame.columns)))):
        return y, []
    notes: list[str] = list(map(Treatment, code_notes(frame, codes)))
    frame = without_codes(frame, Conventions(column_na=codes))
    return frame if isinstance(y, pd.DataFrame) else frame.iloc[:, 0].rename(y.name), notes


def _real_columns(frame: pd.DataFrame, names: list[Hashable]) -> tuple[Array, pd.Index]:
    """Return the cells and the names of those of these columns that hold real numbers."""
    is_real = np.array([dtype.kind in "iuf" for dtype in frame.dtypes]) & frame.columns.isin(names)
    cells = frame if is_real.all() else frame.loc[:, is_real]
    return as_table(cells).whole().exact() if is_real.any() else np.empty(0), cells.columns


def _codes(cells: pd.DataFrame) -> Array:
    """Return numbers that are equal where the cells are, and NaN where they are blank."""
    codes = np.empty(cells.shape, np.float32, order="F")
    for position, (_, column) in enumerate(cells.items()):
        codes[:, position] = pd.factorize(column)[0]
    codes[codes < 0] = np.nan
    return codes


def _usable(
    cells: pd.DataFrame, values: Array, rows: Array, roles: Roles, needs: Needs, notes: list[str]
) -> tuple[Array, Array]:
    """Return which of these rows, and which columns, hold anything to analyse."""
    if rows.sum() < 2:
        raise DataError(f"The table has {plural(int(rows.sum()), 'active row')}, and needs 2.")
    values = values if rows.all() else values[rows]
    blank = np.isnan(values) | (values == 0) if needs.cells == "counts" else np.isnan(values)
    empty = constant = blank.all(axis=0)
    if needs.cells == "counts":
        constant = empty | _bookkeeping(cells.columns, values[~blank.all(axis=1)], roles, notes)
    elif needs.takes_text:  # A blank is a category, as in a box that is ticked or not.
        constant = is_constant(values, np.dtype(int))
        is_number = [kind_of(column) == "number" for _, column in cells.items()]
        is_measured = np.array(is_number) & (needs.cells == "mixed")
        constant &= empty | ~(blank.any(axis=0) & ~is_measured)
        if is_measured.any():
            numbers = cells.loc[rows, is_measured]
            constant[is_measured] = constant_columns(
                as_table(numbers).dense(), list(numbers.dtypes)
            )
    elif needs.cells != "coordinates":
        constant = constant_columns(values, list(cells.dtypes))
    if constant.all():
        raise DataError("No column varies from row to row, so there is nothing to analyse.")
    if needs.watches_constants and (watched := constant & ~empty).any():
        notes.append(f"Constant, so any change is an alarm: {listing(cells.columns[watched])}.")
        constant = empty
    elif roles.keeps_constants:
        constant = empty
    for why, which in (("empty", empty), ("constant", constant & ~empty)):
        if which.any():
            notes.append(f"Set aside as {why}: {listing(cells.columns[which])}.")
    kept = rows.copy()
    kept[rows] = ~(blank[:, ~constant] if constant.any() else blank).all(axis=1)
    if (dropped := rows & ~kept).any():
        notes.append(f"Rows set aside as empty: {listing(cells.index[dropped])}.")
    return kept, np.asarray(~constant)


def _bookkeeping(names: pd.Index, counts: Array, roles: Roles, notes: list[str]) -> Array:
    """Return the columns that have one value in every row, such as a sample's size.

    Counts may agree by chance in a few rows, and a species may be present at every site.
    """
    same = np.all(counts == counts[:1], axis=0) & np.any(counts != 0, axis=0)
    is_clear = len(counts) >= _FEWEST_SAME and not (same.all() or roles.columns)
    aside = same & is_clear & ~np.isin(counts, (0, 1)).all()
    if (doubtful := same & ~aside).any() and not roles.columns:
        notes.append(
            f"The same in every row, and yet analysed as counts: {listing(names[doubtful])}. "
            "Exclude any that is not a count."
        )
    return np.asarray(aside)


def _doubts(table: Table, roles: Roles) -> list[Doubt]:
    values = table.dense()
    turned = orientation_doubt(values, table.row_labels(len(values)), table.column_labels[0])
    codes = () if roles.keeps_codes else code_doubts(values, table.column_labels)
    return [*codes, *([Doubt(turned)] if turned else [])]


def _totals(values: Array, labels: pd.Index, rows: Array, notes: list[str]) -> Array:
    """Return which of these rows sum the others."""
    places = np.flatnonzero(rows)
    is_total = np.zeros(len(rows), bool)
    cells = values[:, :COLUMNS_SUMMED] if rows.all() else values[rows, :COLUMNS_SUMMED]
    is_total[places[total_rows(list(cells.T), labelled_totals(labels[rows]))]] = True
    if is_total.any():
        notes.append(f"Rows set aside as totals of the others: {listing(labels[is_total])}.")
    return is_total


def _weights(given: pd.Series, notes: list[str]) -> Array:
    weights = pd.to_numeric(given, errors="coerce").to_numpy(float, na_value=np.nan)
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise DataError(
            f"The weight of row {quoted(given.index[bad[0]])} is {quoted(given.iloc[bad[0]])}. "
            "A weight must be a number that is not negative; use 0 to leave a row out."
        )
    # So little weight in all cannot be repeats, and n - 1 would be far from n.
    if 0 < weights.sum() < max(1.01, np.count_nonzero(weights) / 4):
        notes.append("The weights are shares, and were scaled to sum to the number of rows.")
        return np.asarray(weights * (np.count_nonzero(weights) / weights.sum()))
    notes.append(f"A row's weight counts as repeats of it: {weights.sum():,.6g} in all.")
    return np.asarray(weights)
