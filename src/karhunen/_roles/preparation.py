"""From whatever the user has, and the roles given, to a study."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from karhunen._messages import Option, listed, listing, plural
from karhunen._roles.answers import unordered_answers
from karhunen._roles.codes import clear_codes, code_doubts, code_notes, ranges_of
from karhunen._roles.draft import Draft
from karhunen._roles.guesses import assign_roles, is_numbered, label_column
from karhunen._roles.lookalikes import matrix_doubt
from karhunen._roles.stored_study import about_rows, stored_study
from karhunen._roles.study import (
    Needs,
    Roles,
    Study,
    response_frame,
    spelled_out,
    weights_as_repeats,
)
from karhunen._roles.time_column import times_in
from karhunen._roles.totals import COLUMNS_SUMMED, labelled_totals, total_rows
from karhunen._roles.transposing import orientation_doubt
from karhunen._roles.unusable import blank_cells, unusable_columns
from karhunen._roles.verdicts import Doubt, Verdict, doubts_on, notes_on
from karhunen._roles.wild_cells import wild_cells
from karhunen._sources.arrays import Array
from karhunen._tables.attached import KEEPS_ROWS, LABELS, attached, conventions_of
from karhunen._tables.categories import scored, scoring_notes
from karhunen._tables.conventions import Conventions
from karhunen._tables.frames import as_pandas
from karhunen._tables.joining import aligned, check_same_order
from karhunen._tables.kinds import as_categories, distinct_labels
from karhunen._tables.missing_codes import unused_codes, without_codes
from karhunen._tables.names import as_names, names_columns, positions, selected
from karhunen._tables.table import Table, as_frame, as_table, labels_only
from karhunen.errors import DataError, ParameterError

_MOSTLY = 0.5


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
) -> tuple[pd.DataFrame, pd.Series | None, list[Verdict]]:
    """Take out the columns that give the time, which labels the rows if nothing else does."""
    times, names = times_in(frame, roles.columns)
    if not names or any(name in (*roles.exclude, *roles.supplementary) for name in names):
        return frame, None if names else times, []
    assert times is not None
    rest = frame.drop(columns=[name for name in names if name != roles.labels])
    numbers = {*map(str, frame.index), "True", "False"} if roles.supplementary_rows else set()
    is_picked_by_number = any(str(row) in numbers for row in roles.supplementary_rows)
    if is_numbered(frame) and not is_picked_by_number and label_column(rest, roles.labels) is None:
        rest = rest.set_axis(pd.Index(times))
    return rest, times, [Verdict(x, "time", "dates or times", Option("exclude", x)) for x in names]


def labelled_by(frame: pd.DataFrame, column: Hashable | None) -> pd.DataFrame:
    """Return new rows, labelled by the column that labelled a model's rows if they have it."""
    if column is None or column not in frame.columns:
        return frame
    return frame.set_axis(distinct_labels(pd.Index(frame[column])))


def _joined(label: Hashable) -> Hashable:
    return " ".join(map(str, label)) if isinstance(label, tuple) else label


def _labelled(frame: pd.DataFrame, column: Hashable | None) -> pd.DataFrame:
    if column is not None:
        return frame.set_axis(pd.Index(frame[column]))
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


def _from_frame(given: pd.DataFrame, roles: Roles, needs: Needs) -> Study:
    """Give the columns their roles, read their cells, choose the rows, and gather the study."""
    original, times, timing = _timed(given, roles) if needs.is_timed else (given, None, [])
    if names_columns(roles.fold_groups) and len(as_names(roles.fold_groups)) == 1:
        name = selected(as_names(roles.fold_groups), list(original.columns))[0]
        folds = pd.Series(original[name].to_numpy(), name=name)
        roles = replace(roles, fold_groups=folds, passive=(*roles.passive, name))
    draft = assign_roles(original, roles, needs)
    sheet = _Sheet.of(draft)
    is_active, is_extra = sheet.choose_rows_and_columns()
    study = sheet.study(is_active, is_extra, sheet.beside_rows() | {"times": times})
    verdicts = (*timing, *draft.verdicts.values())
    return replace(
        study,
        given_columns=given.columns,
        verdicts=verdicts,
        notes=(
            *given.attrs.get("notes", ()),
            *notes_on(verdicts),
            *_count_note(draft),
            *sheet.notes,
            *study.notes,
        ),
        doubts=(*doubts_on(verdicts), *_answers_doubt(draft), *study.doubts),
    )


@dataclass
class _Sheet:
    """The frame on its way to a study, once its columns have their roles."""

    draft: Draft
    frame: pd.DataFrame
    """Labelled, with answers scored and clear codes blank."""
    conventions: Conventions
    notes: list[str]

    @classmethod
    def of(cls, draft: Draft) -> Self:
        if not (active := set(draft.having("active"))):
            kind = "column of categories" if draft.needs.takes_text else "numeric column"
            only = f"The table has no {kind} to analyse, only {listing(draft.frame.columns)}."
            raise DataError(" ".join([only, *(doubt.text for doubt in _answers_doubt(draft))]))
        levels = {name: own for name, own in draft.levels.items() if name in active}
        frame = scored(_labelled(draft.frame, next(iter(draft.having("labels")), None)), levels)
        sheet = cls(draft, frame, unused_codes(conventions_of(frame), frame), scoring_notes(levels))
        sheet.blank_clear_codes()
        return sheet

    def blank_clear_codes(self) -> None:
        draft, needs = self.draft, self.draft.needs
        # Among categories a code is one more of them, and coordinates may lie anywhere.
        if draft.roles.keeps_codes or needs.cells in ("categories", "coordinates"):
            return
        names = draft.having("active", "supplementary")
        names += draft.having("response") if needs.response != "labels" else []
        if not (codes := clear_codes(*_real_columns(self.frame, names))):
            return
        self.notes += code_notes(self.frame, codes)
        self.frame = without_codes(self.frame, Conventions(column_na=codes))
        self.conventions = self.conventions.with_codes(codes)
        for name in (name for name in codes if name not in draft.verdicts):
            evidence, undo = (
                f"numbers with {listed(codes[name])} for missing",
                Option("keep_codes", True),
            )
            draft.verdicts[name] = Verdict(name, "active", evidence, undo, "known")

    @cached_property
    def labels(self) -> pd.Index:
        if (labels := distinct_labels(self.frame.index)) is not self.frame.index:
            self.notes.append("Some row labels were blank or repeated, and have been numbered.")
        return labels

    @cached_property
    def cells(self) -> pd.DataFrame:
        """The columns that were active before their cells were judged, in any order asked for."""
        names = self.draft.having("active")
        if self.draft.roles.columns:
            names = [x for x, verdict in self.draft.verdicts.items() if verdict.role == "active"]
        return self._columns(names)

    def _columns(self, names: list[Hashable]) -> pd.DataFrame:
        frame = self.frame if names == list(self.frame.columns) else self.frame[names]
        return frame if self.labels is self.frame.index else frame.set_axis(self.labels)

    @cached_property
    def values(self) -> Array:
        is_text = self.draft.needs.takes_text
        return _codes(self.cells) if is_text else as_table(self.cells).whole().exact()

    def choose_rows_and_columns(self) -> tuple[Array, Array]:
        """Set aside what holds nothing to analyse. Return the active and supplementary rows."""
        draft, labels, values = self.draft, self.labels, self.values
        is_extra = np.zeros(len(labels), bool)
        if draft.roles.supplementary_rows:
            is_extra[positions(map(_joined, draft.roles.supplementary_rows), labels, "row")] = True
        self._note_rows("Supplementary rows, which do not shape the axes", is_extra)
        self._check_holds_rows()
        is_active = ~is_extra & ~labels.isin(draft.roles.left_out_rows)
        is_total = self._total_rows(is_active)
        self._note_rows("Rows set aside as totals of the others", is_total)
        if (count := int((is_active := is_active & ~is_total).sum())) < 2:
            raise DataError(f"The table has {plural(count, 'active row')}, and needs 2.")
        rows = (
            (self.cells, values) if is_active.all() else (self.cells[is_active], values[is_active])
        )
        draft.verdicts |= {x.column: x for x in unusable_columns(draft, *rows)}
        if not self.is_kept.any():
            raise DataError("No column varies from row to row, so there is nothing to analyse.")
        kept = self._kept(np.ones(len(labels), bool))
        is_empty = is_active & blank_cells(kept, draft.needs).all(axis=1)
        self._note_rows("Rows set aside as empty", is_empty)
        is_extra[is_extra] = draft.needs.is_timed | ~np.isnan(kept[is_extra]).all(axis=1)
        return is_active & ~is_empty, is_extra

    @cached_property
    def is_kept(self) -> Array:
        """Which of the `cells` are still active."""
        return np.array([self.draft.role_of(name) == "active" for name in self.cells.columns])

    def _kept(self, rows: Array) -> Array:
        chosen = self.values if rows.all() else self.values[rows]
        return chosen if self.is_kept.all() else chosen[:, self.is_kept]

    def _note_rows(self, what: str, rows: Array) -> None:
        self.notes += [f"{what}: {listing(self.labels[rows])}."] if rows.any() else []

    def _check_holds_rows(self) -> None:
        """Refuse a matrix of correlations or distances, unless its columns were asked for."""
        if self.draft.needs.takes_rows and (doubt := matrix_doubt(self.values)):
            if not self.draft.roles.columns:
                everything = Option("columns", "*")
                raise DataError(f"{doubt} If they are observations after all, pass {everything}.")
            self.notes.append(doubt)

    def _total_rows(self, is_active: Array) -> Array:
        """Return which rows sum the others. The rows of an array are all meant."""
        needs, is_total = self.draft.needs, np.zeros(len(is_active), bool)
        is_summed = (needs.takes_rows or needs.cells == "counts") and not self.frame.attrs.get(
            KEEPS_ROWS
        )
        if is_summed and isinstance(self.cells.columns[0], str):
            columns = self.values[:, :COLUMNS_SUMMED]
            columns = columns if is_active.all() else columns[is_active]
            found = total_rows(list(columns.T), labelled_totals(self.labels[is_active]))
            is_total[np.flatnonzero(is_active)[found]] = True
        return is_total

    def beside_rows(self) -> dict[str, Any]:
        """Return each row's response, weight and fold, from its columns or from the arguments."""
        draft, roles, frame = self.draft, self.draft.roles, self.frame

        def argument(given: Any, what: str) -> Any:
            return None if given is None else _beside(given, draft.frame.index, frame.index, what)

        if names := [x for x, verdict in draft.verdicts.items() if verdict.role == "response"]:
            y = frame[names if len(names) > 1 else names[0]]
        elif (y := argument(roles.y, "y")) is not None and draft.needs.response != "labels":
            y, notes = response_without_codes(y, roles)
            self.notes += notes
        names = draft.having("weights")
        weights = frame[names[0]] if names else argument(roles.weights, "weights")
        return {"y": y, "weights": weights, "folds": argument(roles.fold_groups, "groups")}

    def study(self, is_active: Array, is_extra: Array, beside: dict[str, Any]) -> Study:
        draft, needs = self.draft, self.draft.needs

        def of(name: str, rows: Array = is_active) -> Any:
            given = beside[name]
            return None if given is None else given.set_axis(self.labels)[rows]

        names, weights = list(self.cells.columns[self.is_kept]), None
        if beside["weights"] is not None:
            weights, note = weights_as_repeats(of("weights"), draft.roles.weight_kind)
            self.notes.append(note)
        levels = {name: draft.levels[name] for name in names if name in draft.levels}
        table = replace(self._table(is_active, names), levels=levels or None)
        blank = np.isnan(self._kept(is_active) if needs.takes_text else table.dense())
        has_extra, has_text = bool(is_extra.any()), needs.takes_text
        study = Study(
            table=table,
            n_rows=int(is_active.sum()),
            blank=blank if blank.any() else None,
            weights=weights,
            y=of("y"),
            extra_y=of("y", is_extra) if has_extra else None,
            extra_rows=self._table(is_extra, names) if has_extra else None,
            extra_numbers=self._columns(draft.having("supplementary"))[is_active].astype(float),
            groups=as_categories(self._columns(draft.having("group"))[is_active]),
            subjects=as_categories(self._subjects()[is_active]),
            data=self.cells.loc[is_active, self.is_kept] if has_text else None,
            extra_data=self.cells.loc[is_extra, self.is_kept] if has_text and has_extra else None,
            label_column=next(iter(draft.having("labels")), None),
            times=of("times"),
            extra_times=of("times", is_extra),
            fold_groups=of("folds"),
            descriptions=attached(draft.frame, LABELS),
            positions=np.flatnonzero(is_active),
            conventions=self.conventions,
            measured=frozenset(draft.measured),
        )
        return _with_readings_judged(study, draft.roles, needs)

    def _subjects(self) -> pd.DataFrame:
        """Labels that mostly repeat name subjects too."""
        subjects, labels = self._columns(self.draft.having("subjects")), self.frame.index
        if (
            self.labels is labels
            or labels.dtype.kind in "mM"
            or not 1 < labels.nunique() <= len(labels) / 2
        ):
            return subjects
        if labels.name is None and labels.dtype.kind in "iu":  # As when frames have been stacked.
            return subjects
        return subjects.assign(**{str(labels.name or "row label"): labels.to_numpy()})

    def _table(self, rows: Array, names: list[Hashable]) -> Table:
        if self.draft.needs.takes_text:
            return labels_only(self.labels[rows], names)
        return replace(as_table(self._kept(rows)), columns=names, index=self.labels[rows])


def _with_readings_judged(study: Study, roles: Roles, needs: Needs) -> Study:
    """Return the study with its doubts about codes and orientation, its ranges and wild cells."""
    if needs.takes_rows or needs.cells == "counts":
        table = study.table
    elif needs.cells == "mixed" and (numbers := study.data.select_dtypes("number")).shape[1]:
        table = as_table(numbers)
    else:
        return study
    values, names = table.dense(), table.column_labels
    doubts = [] if roles.keeps_codes else list(code_doubts(values, names))
    if (
        needs.takes_rows
        and needs.estimates_blanks
        and study.blank is not None
        and (is_thin := study.blank.mean(axis=1) > _MOSTLY).any()
    ):
        rows = plural(int(is_thin.sum()), "row is", "rows are")
        study = study.noted(
            f"{rows} mostly blank, and so placed mostly by estimates: "
            f"{listing(study.index[is_thin])}."
        )
    if turned := orientation_doubt(values, study.index, names[0]):
        doubts.append(Doubt(turned))
    judged = [] if needs.cells == "counts" else [(values, names)]
    if needs.response in ("numbers", "table") and study.y is not None:
        y = response_frame(study.y)
        judged.insert(0, _real_columns(y, list(y.columns)))
    judged += [(study.extra_numbers.to_numpy(), study.extra_numbers.columns)]
    is_counted = slice(None) if study.weights is None else study.weights > 0
    wild = [wild_cells(x[is_counted], study.index[is_counted], own) for x, own in judged if x.size]
    return replace(
        study,
        doubts=tuple(doubts),
        ranges=None if roles.keeps_codes else ranges_of(table.whole().exact(), names),
        wild_cells=pd.concat([x for x in wild if len(x)] or [pd.DataFrame()]),
    )


def _count_note(draft: Draft) -> list[str]:
    """Say what is left to analyse, if a guess has taken away any of the table's numbers."""
    guessed = [x for x in draft.verdicts.values() if x.certainty == "guess" and x.role != "active"]
    if not draft.own(x.column for x in guessed if x.undo and x.undo.name == "numeric"):
        return []
    active = draft.having("active")
    return [f"That leaves {plural(len(active), 'column')} to analyse: {listing(active, 8)}."]


def _answers_doubt(draft: Draft) -> list[Doubt]:
    if draft.needs.takes_text or draft.roles.columns:
        return []
    words = [name for name in draft.own(draft.having("group")) if draft.kinds[name] == "text"]
    words = [name for name in words if draft.verdicts[name].certainty == "guess"]
    return [Doubt(text)] if (text := unordered_answers(draft.frame, words)) else []


def response_without_codes(y: pd.DataFrame | pd.Series, roles: Roles) -> tuple[Any, list[str]]:
    """Return responses that came apart from the table with their clear codes blank, and notes."""
    frame = response_frame(y)
    if roles.keeps_codes or not (codes := clear_codes(*_real_columns(frame, list(frame.columns)))):
        return y, []
    notes = code_notes(frame, codes)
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
