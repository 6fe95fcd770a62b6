"""The first stage of `analyze`: from the user's data, and the roles given, to a study."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from karhunen._messages import Option, listed, listing, plural
from karhunen._roles.answers import unordered_answers
from karhunen._roles.codes import clear_codes, code_doubts, code_notes, ranges_of
from karhunen._roles.draft import Draft
from karhunen._roles.guesses import (
    assign_roles,
    blank_cells,
    is_numbered,
    label_column,
    unusable_columns,
)
from karhunen._roles.known_effects import Design, about_rows, split_protected
from karhunen._roles.lookalikes import matrix_doubt
from karhunen._roles.stored_study import stored_study
from karhunen._roles.study import (
    Needs,
    Roles,
    Study,
    Treatment,
    expand_roles,
    response_frame,
    weights_as_repeats,
)
from karhunen._roles.time_column import times_in
from karhunen._roles.totals import COLUMNS_SUMMED, labelled_totals, total_rows
from karhunen._roles.transposing import orientation_doubt
from karhunen._roles.verdicts import Doubt, Verdict, doubts_on, notes_on
from karhunen._roles.wild_cells import wild_cells
from karhunen._sources.arrays import Array
from karhunen._tables.attached import KEEPS_ROWS, LABELS, attached, conventions_of, notes_of
from karhunen._tables.categories import score_answers, scoring_notes
from karhunen._tables.conventions import Conventions
from karhunen._tables.frames import as_pandas, take_columns
from karhunen._tables.joining import align_rows, check_same_order
from karhunen._tables.kinds import as_categories, distinct_labels
from karhunen._tables.missing_codes import unused_codes, without_codes
from karhunen._tables.names import as_names, is_given_by_name, positions, select_columns
from karhunen._tables.table import Table, as_frame, as_table, labels_only
from karhunen.errors import DataError, ParameterError

_MOSTLY_BLANK = 0.5


def prepare_study(data: Any, roles: Roles, needs: Needs) -> Study:
    """Sort the data into a study: the cells to analyse, and what only helps to read the result.

    `roles` is what the user said of the rows and columns, and `needs` is what the method takes.
    """
    if needs.response and roles.y is None:
        raise ParameterError("This method needs a response. Name its column, or pass it, as y.")
    if roles.y is not None and not needs.response:
        raise ParameterError(
            "This method takes no y. To relate a column to the axes, make it supplementary."
        )
    check_same_order(roles.y, data, "y")
    check_same_order(roles.weights, data, "weights")
    check_same_order(roles.conditions, data, "conditions")
    roles = split_protected(roles)
    frame = as_frame(data) if needs.takes_text else as_pandas(data)
    if frame is None:
        table = as_table(data)
        about = about_rows(data) if roles.samples is None else roles.samples
        if about is not None or table.source.storage not in ("memory", "device"):
            return stored_study(table, about, roles)
        frame = pd.DataFrame(table.whole().exact(), copy=False)
    return _study_of_frame(frame, expand_roles(roles, frame, needs.takes_text), needs)


def answered_study(data: Any, roles: Roles, needs: Needs) -> Study:
    """Return the study in which rows that have no `y` at all are supplementary."""
    study = prepare_study(data, roles, needs)
    unknown = study.index[pd.DataFrame(study.y).isna().all(axis=1).to_numpy()]
    if not len(unknown) or len(unknown) == study.n_rows:
        return study
    extra = (*roles.supplementary_rows, *unknown)
    study = prepare_study(data, replace(roles, supplementary_rows=extra), needs)
    rows = plural(len(unknown), "row has", "rows have")
    note = f"{rows} no y, and took no part in the fit: {listing(unknown)}."
    return study.noted(Treatment(note))


def _study_of_frame(frame: pd.DataFrame, roles: Roles, needs: Needs) -> Study:
    """Give a frame's columns their roles, choose its rows, and return the study with its notes."""
    is_timed = needs.is_timed or roles.is_timed
    rest, times, on_times = _split_off_times(frame, roles) if is_timed else (frame, None, [])
    if is_given_by_name(roles.fold_groups) and len(as_names(roles.fold_groups)) == 1:
        name = select_columns(as_names(roles.fold_groups), list(rest.columns))[0]
        folds = pd.Series(rest[name].to_numpy(), name=name)
        roles = replace(roles, fold_groups=folds, passive=(*roles.passive, name))
    draft = assign_roles(rest, roles, needs)
    builder = _StudyBuilder(draft)
    is_active, is_extra = builder.choose_rows_and_columns()
    study = builder.design.attach(builder.build(is_active, is_extra, times), is_active, is_extra)
    study = _inspect_cells(study, roles, needs)
    verdicts = (*on_times, *draft.verdicts.values())
    role_notes = [*notes_on(verdicts), *_count_note(draft)]
    notes = (*notes_of(frame), *role_notes, *builder.notes, *study.notes)
    doubts = (*doubts_on(verdicts), *_answers_doubt(draft), *study.doubts)
    return replace(
        study, given_columns=frame.columns, verdicts=verdicts, notes=notes, doubts=doubts
    )


def _split_off_times(
    frame: pd.DataFrame, roles: Roles
) -> tuple[pd.DataFrame, pd.Series | None, list[Verdict]]:
    """Return the frame without its columns of times, each row's time, and verdicts on those."""
    times, names = times_in(frame, (*roles.columns, *roles.include))
    if not names or any(name in (*roles.exclude, *roles.supplementary) for name in names):
        return frame, None if names else times, []
    rest = frame.drop(columns=[name for name in names if name != roles.labels])
    numbers = {*map(str, frame.index), "True", "False"} if roles.supplementary_rows else set()
    is_picked_by_number = any(str(row) in numbers for row in roles.supplementary_rows)
    if is_numbered(frame) and not is_picked_by_number and label_column(rest, roles.labels) is None:
        rest = rest.set_axis(pd.Index(times))  # Nothing else labels the rows.
    return rest, times, [Verdict(x, "time", "dates or times", Option("exclude", x)) for x in names]


def set_labels(frame: pd.DataFrame, column: Hashable | None) -> pd.DataFrame:
    """Return new rows, labelled by the column that labelled a model's rows if they have it."""
    if column is None or column not in frame.columns:
        return frame
    return frame.set_axis(distinct_labels(pd.Index(frame[column])))


def _flat_label(label: Hashable) -> Hashable:
    return " ".join(map(str, label)) if isinstance(label, tuple) else label


class _StudyBuilder:
    """Makes the study of a frame whose columns have been given their roles."""

    def __init__(self, draft: Draft) -> None:
        """Label the rows, score answers in words, and blank the clear codes for missing."""
        if not (active := set(draft.having("active"))):
            kind = "column of categories" if draft.needs.takes_text else "numeric column"
            only = f"The table has no {kind} to analyse, only {listing(draft.frame.columns)}."
            raise DataError(" ".join([only, *(doubt.text for doubt in _answers_doubt(draft))]))
        self.draft, frame = draft, draft.frame
        self.label_column = next(iter(draft.having("labels")), None)
        if self.label_column is not None:
            frame = frame.set_axis(pd.Index(frame[self.label_column]))
        elif isinstance(frame.index, pd.MultiIndex):
            frame = frame.set_axis(list(map(_flat_label, frame.index)))
        levels = {name: answers for name, answers in draft.levels.items() if name in active}
        self.frame = score_answers(frame, levels)
        self.conventions = unused_codes(conventions_of(self.frame), self.frame)
        self.notes = scoring_notes(levels)
        self._blank_clear_codes()
        self.labels = distinct_labels(self.frame.index)
        if self.labels is not self.frame.index:
            self.notes.append("Some row labels were blank or repeated, and have been numbered.")
        names = draft.having("active")
        if draft.roles.columns:  # They keep the order in which they were asked for.
            names = draft.given_role("active")
        self.cells = self._columns(names)
        """The active columns, with any that will prove to be unusable."""
        has_text = draft.needs.takes_text
        self.values = _factorised(self.cells) if has_text else as_table(self.cells).whole().exact()
        self.is_kept = np.ones(len(names), bool)
        self.design = Design.of(draft.roles, self.frame, self._align)

    def _blank_clear_codes(self) -> None:
        """Make missing any number, such as -999, that cannot be a reading."""
        draft, needs = self.draft, self.draft.needs
        # Among categories a code is one more of them, and coordinates may lie anywhere.
        if draft.roles.keeps_codes or needs.cells in ("categories", "coordinates"):
            return
        names = draft.having("active", "supplementary", "condition")
        names += draft.having("response") if needs.response != "labels" else []
        if not (codes := clear_codes(*_real_columns(self.frame, names))):
            return
        self.notes += code_notes(self.frame, codes)
        self.frame = without_codes(self.frame, Conventions(column_na=codes))
        self.conventions = self.conventions.with_codes(codes)
        undo = Option("keep_codes", True)
        for name in codes:
            evidence = f"numbers with {listed(codes[name])} for missing"
            draft.verdicts.setdefault(name, Verdict(name, "active", evidence, undo, "known"))

    def choose_rows_and_columns(self) -> tuple[Array, Array]:
        """Set aside what holds nothing to analyse; return masks of the active and extra rows."""
        draft, labels = self.draft, self.labels
        is_extra = np.zeros(len(labels), bool)
        if extra := draft.roles.supplementary_rows:
            is_extra[positions(map(_flat_label, extra), labels, "row")] = True
        self._note_rows("Supplementary rows, which do not shape the axes", is_extra)
        self._check_holds_observations()
        is_active = ~is_extra & ~labels.isin(draft.roles.left_out_rows)
        is_unknown = ~self.design.is_known(len(labels))
        self._note_rows("Rows set aside for a blank among their conditions", is_unknown)
        is_active, is_extra = is_active & ~is_unknown, is_extra & ~is_unknown
        is_total = self._total_rows(is_active)
        self._note_rows("Rows set aside as totals of the others", is_total)
        is_active &= ~is_total
        if (count := int(is_active.sum())) < 2:
            raise DataError(f"The table has {plural(count, 'active row')}, and needs 2.")
        cells = self.cells if is_active.all() else self.cells[is_active]
        unusable = unusable_columns(draft, cells, self._kept_values(is_active))
        draft.verdicts |= {verdict.column: verdict for verdict in unusable}
        self.is_kept = np.array([draft.role_of(name) == "active" for name in cells.columns])
        if not self.is_kept.any():
            raise DataError("No column varies from row to row, so there is nothing to analyse.")
        values = self._kept_values(np.ones(len(labels), bool))
        is_empty = is_active & blank_cells(values, draft.needs).all(axis=1)
        self._note_rows("Rows set aside as empty", is_empty)
        is_extra[is_extra] = draft.needs.is_timed | ~np.isnan(values[is_extra]).all(axis=1)
        return is_active & ~is_empty, is_extra

    def _note_rows(self, what: str, rows: Array) -> None:
        self.notes += [f"{what}: {listing(self.labels[rows])}."] if rows.any() else []

    def _check_holds_observations(self) -> None:
        """Refuse a matrix of correlations or distances, unless its columns were asked for."""
        if self.draft.needs.takes_rows and (doubt := matrix_doubt(self.values)):
            if not self.draft.roles.columns:
                everything = Option("columns", "*")
                raise DataError(f"{doubt} If they are observations after all, pass {everything}.")
            self.notes.append(doubt)

    def _total_rows(self, is_active: Array) -> Array:
        """Return which active rows are totals of the others. A bare array is taken to have none."""
        needs = self.draft.needs
        is_total = np.zeros(len(is_active), bool)
        is_summed = needs.takes_rows or needs.cells == "counts"
        has_headings = isinstance(self.cells.columns[0], str)
        if is_summed and has_headings and not self.frame.attrs.get(KEEPS_ROWS):
            columns = self.values[:, :COLUMNS_SUMMED]
            columns = columns if is_active.all() else columns[is_active]
            places = total_rows(list(columns.T), labelled_totals(self.labels[is_active]))
            is_total[np.flatnonzero(is_active)[places]] = True
        return is_total

    def build(self, is_active: Array, is_extra: Array, times: pd.Series | None) -> Study:
        """Return the study of these active and supplementary rows."""
        draft, roles, has_text = self.draft, self.draft.roles, self.draft.needs.takes_text

        def of_rows(column: Any, rows: Array = is_active) -> Any:
            return None if column is None else column.set_axis(self.labels)[rows]

        y = self._response()
        weighing = draft.having("weights")
        weights = self.frame[weighing[0]] if weighing else self._align(roles.weights, "weights")
        folds = self._align(roles.fold_groups, "groups")
        if weights is not None:
            weights, note = weights_as_repeats(of_rows(weights), roles.weight_kind)
            self.notes.append(note)
        names = list(self.cells.columns[self.is_kept])
        levels = {name: draft.levels[name] for name in names if name in draft.levels}
        table = replace(self._table(is_active, names), levels=levels or None)
        blank = np.isnan(self._kept_values(is_active) if has_text else table.dense())
        has_extra = bool(is_extra.any())
        return Study(
            table=table,
            n_rows=int(is_active.sum()),
            blank=blank if blank.any() else None,
            weights=weights,
            y=of_rows(y),
            extra_y=of_rows(y, is_extra) if has_extra else None,
            extra_rows=self._table(is_extra, names) if has_extra else None,
            extra_numbers=self._columns(draft.having("supplementary"))[is_active].astype(float),
            groups=as_categories(self._columns(draft.having("group"))[is_active]),
            subjects=as_categories(self._subjects()[is_active]),
            data=self.cells.loc[is_active, self.is_kept] if has_text else None,
            extra_data=self.cells.loc[is_extra, self.is_kept] if has_text and has_extra else None,
            label_column=self.label_column,
            times=of_rows(times),
            extra_times=of_rows(times, is_extra),
            fold_groups=of_rows(folds),
            descriptions=attached(draft.frame, LABELS),
            positions=np.flatnonzero(is_active),
            extra_positions=np.flatnonzero(is_extra),
            conventions=self.conventions,
            measured=frozenset(draft.measured),
        )

    def _response(self) -> Any:
        """Return every row's response, from the table's columns or else from the argument `y`."""
        if names := self.draft.given_role("response"):
            return self.frame[names if len(names) > 1 else names[0]]
        y = self._align(self.draft.roles.y, "y")
        if y is not None and self.draft.needs.response != "labels":
            y, notes = response_without_codes(y, self.draft.roles)
            self.notes += notes
        return y

    def _align(self, values: Any, what: str) -> Any:
        """Put values given apart from the table in its order, by its old index or its labels."""
        if values is None:
            return None
        original, labels = self.draft.frame.index, self.frame.index
        index = getattr(values, "index", None)
        by_original = isinstance(index, pd.Index) and index.isin(original).all()
        if by_original and labels.name is not None and values.index.name == labels.name:
            by_original = False  # Identifiers that happen to be among the row numbers.
        return align_rows(values, original if by_original else labels, what)

    def _subjects(self) -> pd.DataFrame:
        """Return the columns that name subjects, with the row labels if those mostly repeat."""
        subjects = self._columns(self.draft.having("subjects"))
        labels = self.frame.index
        # Row numbers repeat when frames have been stacked.
        may_name = labels.dtype.kind not in "mM" and not is_numbered(self.frame)
        if self.labels is not labels and may_name and 1 < labels.nunique() <= len(labels) / 2:
            return subjects.assign(**{str(labels.name or "row label"): labels.to_numpy()})
        return subjects

    def _columns(self, names: list[Hashable]) -> pd.DataFrame:
        frame = take_columns(self.frame, names)
        return frame if self.labels is self.frame.index else frame.set_axis(self.labels)

    def _kept_values(self, rows: Array) -> Array:
        values = self.values if rows.all() else self.values[rows]
        return values if self.is_kept.all() else values[:, self.is_kept]

    def _table(self, rows: Array, names: list[Hashable]) -> Table:
        if self.draft.needs.takes_text:
            return labels_only(self.labels[rows], names)
        return replace(as_table(self._kept_values(rows)), columns=names, index=self.labels[rows])


def _inspect_cells(study: Study, roles: Roles, needs: Needs) -> Study:
    """Return the study with its ranges, its wild cells, and doubts about codes and orientation."""
    if needs.takes_rows or needs.cells == "counts":
        table = study.table
    elif needs.cells == "mixed" and (numbers := study.data.select_dtypes("number")).shape[1]:
        table = as_table(numbers)
    else:
        return study
    values, names = table.dense(), table.column_labels
    doubts = [] if roles.keeps_codes else list(code_doubts(values, names))
    if needs.takes_rows and needs.estimates_blanks and study.blank is not None:
        thin = study.index[study.blank.mean(axis=1) > _MOSTLY_BLANK]
        if len(thin):
            rows = plural(len(thin), "row is", "rows are")
            note = f"{rows} mostly blank, and so placed mostly by estimates: {listing(thin)}."
            study = study.noted(note)
    if text := orientation_doubt(values, study.index, names[0]):
        doubts.append(Doubt(text))
    parts = [] if needs.cells == "counts" else [(values, names)]
    if needs.response in ("numbers", "table") and study.y is not None:
        y = response_frame(study.y)
        parts.insert(0, _real_columns(y, list(y.columns)))
    parts.append((study.extra_numbers.to_numpy(), study.extra_numbers.columns))
    counted = slice(None) if study.weights is None else study.weights > 0
    wild = [wild_cells(x[counted], study.index[counted], columns) for x, columns in parts if x.size]
    return replace(
        study,
        doubts=tuple(doubts),
        ranges=None if roles.keeps_codes else ranges_of(table.whole().exact(), names),
        wild_cells=pd.concat([x for x in wild if len(x)] or [pd.DataFrame()]),
    )


def _count_note(draft: Draft) -> list[str]:
    """Return a note on what is left to analyse, if a guess has set aside a column of numbers."""
    guessed = [x for x in draft.verdicts.values() if x.certainty == "guess" and x.role != "active"]
    if not draft.in_table(x.column for x in guessed if x.undo and x.undo.name == "numeric"):
        return []
    active = draft.having("active")
    return [f"That leaves {plural(len(active), 'column')} to analyse: {listing(active, 8)}."]


def _answers_doubt(draft: Draft) -> list[Doubt]:
    """Return a doubt if columns taken for groups look like a questionnaire's answers."""
    if draft.needs.takes_text or draft.roles.columns:
        return []
    words = [name for name in draft.in_table(draft.having("group")) if draft.kinds[name] == "text"]
    words = [name for name in words if draft.verdicts[name].certainty == "guess"]
    return [Doubt(text)] if (text := unordered_answers(draft.frame, words)) else []


def response_without_codes(y: pd.DataFrame | pd.Series, roles: Roles) -> tuple[Any, list[str]]:
    """Return a separate `y` with its clear codes for missing made blank, and notes on those."""
    frame = response_frame(y)
    if roles.keeps_codes or not (codes := clear_codes(*_real_columns(frame, list(frame.columns)))):
        return y, []
    notes = code_notes(frame, codes)
    frame = without_codes(frame, Conventions(column_na=codes))
    return frame if isinstance(y, pd.DataFrame) else frame.iloc[:, 0].rename(y.name), notes


def _real_columns(frame: pd.DataFrame, names: list[Hashable]) -> tuple[Array, pd.Index]:
    """Return the cells and the names of the named columns that hold real numbers."""
    is_real = np.array([dtype.kind in "iuf" for dtype in frame.dtypes]) & frame.columns.isin(names)
    cells = take_columns(frame, frame.columns[is_real].tolist())
    return as_table(cells).whole().exact() if is_real.any() else np.empty(0), cells.columns


def _factorised(cells: pd.DataFrame) -> Array:
    """Return numbers that are equal where the cells are, and NaN where they are blank."""
    codes = np.empty(cells.shape, np.float32, order="F")
    for position, (_, column) in enumerate(cells.items()):
        codes[:, position] = pd.factorize(column)[0]
    codes[codes < 0] = np.nan
    return codes
