"""Finding the conditions that a user names or gives, and what kind of column each is."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from karhunen._messages import Option, by_caller, listing, quoted
from karhunen._roles.headings import names_batches, names_units
from karhunen._roles.study import Roles, Study, Treatment
from karhunen._sources.arrays import Array
from karhunen._sources.source import Source
from karhunen._tables.annotated import is_anndata
from karhunen._tables.conditions import Conditions, Terms
from karhunen._tables.frames import as_pandas
from karhunen._tables.joining import align_rows, check_same_order
from karhunen._tables.kinds import kind_of
from karhunen._tables.names import as_names, is_given_by_name, select_columns, split_names
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError, ParameterError


def about_rows(data: Any) -> pd.DataFrame | None:
    """Return what the data's own format says of each row."""
    if isinstance(data, Source):
        return data.about_rows
    return data.obs if is_anndata(data) else None


def named_columns(given: Any, known: Sequence[Hashable], n_rows: int) -> list[Hashable]:
    """Return the columns that an argument names; none if it holds values, or is None."""
    if not is_given_by_name(given):
        return []
    names = as_names(given)
    if len(names) == n_rows and not set(names) <= set(known):  # A label for each row.
        return []
    texts = [name for name in names if isinstance(name, str)]
    return select_columns(split_names(texts, known) if texts else names, list(known))


def as_values(given: Any, index: pd.Index, what: str) -> pd.DataFrame:
    """Return a frame, a column or an array in the order of these rows, as a frame."""
    values = align_rows(given, index, what)
    if isinstance(values, pd.Series):
        values = values.to_frame(what if values.name is None else values.name)
    return values.infer_objects()


def holds_batches(column: pd.Series) -> bool:
    """Whether a column has whole numbers under a heading like "batch", which are then codes."""
    is_headed = names_batches(column.name) or names_units(column.name)
    return is_headed and kind_of(column) == "number" and not (column % 1).any()


def code_conditions(removed: pd.DataFrame | None, protected: pd.DataFrame | None) -> Conditions:
    """Return the conditions of the rows of a fit."""
    if removed is None:
        raise ParameterError(f"{Option('protect').label} needs {Option('conditions').label}.")
    if protected is not None and (both := [name for name in protected if name in removed]):
        raise ParameterError(f"{quoted(both[0])} cannot be both a condition and protected.")

    def typed(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.astype({x: "category" for x, column in frame.items() if holds_batches(column)})

    return Conditions.of(typed(removed), None if protected is None else typed(protected))


class Design(NamedTuple):
    """The values of the conditions, the protected effects and the strata, where there are any."""

    removed: pd.DataFrame | None
    protected: pd.DataFrame | None
    strata: pd.DataFrame | None

    @classmethod
    def of(cls, roles: Roles, frame: pd.DataFrame, align: Callable[[Any, str], Any]) -> Self:
        """Find them by name in a frame, or have values put in its order."""

        def find(what: str) -> pd.DataFrame | None:
            if (given := getattr(roles, what)) is None:
                return None
            names = named_columns(given, frame.columns, len(frame))
            values = frame[names] if names else align(given, what)
            return as_values(values.set_axis(frame.index), frame.index, what)

        return cls(find("conditions"), find("protect"), find("strata"))

    def is_known(self, n_rows: int) -> Array:
        """Return which rows have a value for every condition and protected effect."""
        parts = [x.notna().all(axis=1).to_numpy() for x in self[:2] if x is not None]
        return np.asarray(np.logical_and.reduce([np.ones(n_rows, bool), *parts]))

    def attach(self, study: Study, is_active: Any, is_extra: Any = None) -> Study:
        """Return the study with the conditions of its active and its supplementary rows."""
        removed, protected, strata = (None if x is None else x[is_active] for x in self)
        study = study if strata is None else replace(study, strata=strata.iloc[:, 0])
        if removed is None and protected is None:
            return study
        known, extra = code_conditions(removed, protected), study.extra_rows
        if extra is not None and self.removed is not None:
            own = Conditions(known.terms, known.terms.design(self.removed[is_extra]))
            extra = replace(extra, conditions=own)
        kept = known.protected_terms and f", while those of {known.protected_terms.words} were kept"
        note = Treatment(f"The effects of {known.terms.words} were regressed out{kept or ''}.")
        table = replace(study.table, conditions=known)
        return replace(study, table=table, extra_rows=extra).noted(note)


def split_protected(roles: Roles) -> Roles:
    """Return the roles with any protected columns that stand in the frame of conditions apart."""
    frame = as_pandas(roles.conditions) if roles.protect is not None else None
    if frame is None or not is_given_by_name(roles.protect):
        return roles
    if not set(names := as_names(roles.protect)) < set(frame.columns):
        return roles
    return replace(roles, conditions=frame.drop(columns=names), protect=frame[names])


def split_off_conditions(data: Any, conditions: Any, protect: Any) -> tuple[Any, Conditions]:
    """Return data without the columns that are conditions or protected; and those, coded."""
    roles, rows = split_protected(Roles(conditions=conditions, protect=protect)), _Rows(data)
    index = rows.index()
    given = roles.conditions, roles.protect
    for values in given:
        check_same_order(values, data, "conditions")
    frame = rows.take([x for each in given for x in named_columns(each, rows.names, len(index))])
    design = Design.of(roles, frame, lambda values, what: align_rows(values, index, what))
    known = code_conditions(design.removed, design.protected)
    taken = [name for part in design[:2] if part is not None for name in part]
    return rows.without([name for name in taken if isinstance(name, str) or name in frame]), known


def conditions_of_new_rows(terms: Terms, data: Any, table: Table, given: Any) -> Conditions:
    """Return the conditions of new rows: those given, or else their own columns of those names."""
    names = terms.names
    if given is not None and not (is_given_by_name(given) and set(as_names(given)) <= set(names)):
        check_same_order(given, data, "conditions")
        frame = as_values(given, table.row_labels(table.source.count_rows()), "conditions")
        if len(names) == frame.shape[1] == 1:
            frame = frame.set_axis(names, axis=1)
    else:
        rows = _Rows(data)
        frame = rows.take([name for name in names if name in rows.names])
    if absent := [name for name in names if name not in frame]:
        raise DataError(
            f"The model takes out the effects of {listing(names)}, and these rows lack "
            f"{listing(absent)}. Add such columns, or give them as "
            f"{by_caller(command='--samples FILE', python='conditions=')}."
        )
    return Conditions(terms, terms.design(frame))


class _Rows:
    """The named columns of any data: its own, and those that describe its rows."""

    def __init__(self, data: Any) -> None:
        self._data, self._frame = data, about_rows(data)
        self._source = data if isinstance(data, Source) else None
        self._is_frame = self._frame is None and self._source is None
        if self._is_frame:
            self._frame = as_pandas(data)
        elif self._frame is None and self._source and self._source.read_labels:
            parts = [table.to_pandas() for table in self._source.read_labels()]
            self._frame = pd.concat(parts, ignore_index=True)
        self._numbers = list(self._source.columns or ()) if self._source else []
        self.names = [*(() if self._frame is None else self._frame.columns), *self._numbers]

    def index(self) -> pd.Index:
        if self._frame is not None:
            return self._frame.index
        table = as_table(self._data)
        return table.row_labels(table.source.count_rows())

    def take(self, names: list[Hashable]) -> pd.DataFrame:
        frame = pd.DataFrame(index=self.index()) if self._frame is None else self._frame
        columns = frame[[name for name in dict.fromkeys(names) if name in frame]]
        if self._source and (numbers := [name for name in names if name not in frame]):
            cells = self._source.select(list(map(self._numbers.index, numbers))).collect().dense()
            columns = pd.concat([columns, pd.DataFrame(cells, frame.index, numbers)], axis=1)
        return columns

    def without(self, names: list[Hashable]) -> Any:
        if self._is_frame and self._frame is not None:
            return self._frame.drop(columns=names, errors="ignore")
        if self._source and set(names) & set(self._numbers):
            return self._source.select([j for j, x in enumerate(self._numbers) if x not in names])
        return self._data
