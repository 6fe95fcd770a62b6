"""A user's table, sorted into what is analysed and what only helps to read the result."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from karhunen._messages import Option, listing, plural, quoted
from karhunen._roles.headings import words_of
from karhunen._roles.verdicts import Doubt, Verdict
from karhunen._sources.arrays import Array
from karhunen._tables.categories import can_be_scored
from karhunen._tables.conventions import NO_CONVENTIONS, Conventions
from karhunen._tables.names import as_names, expansion, is_given_by_name, places_of, select_columns
from karhunen._tables.table import Table, labels_only
from karhunen.errors import DataError, ParameterError

_COUNTS = set("n count counts freq frequency frequencies repeats times cases".split())
_RAREST, _TYPICAL = 3, 20
"""The most that the least of some repeats, and their mean, are likely to be."""
_RAREST_COUNTED = 100
_SURVEYS = set("sampling sample survey design expansion raking pw pweight pwgt wgt".split())
_PRECEDENCE = ("exclude", "supplementary", "y", "include", "columns")


@dataclass(frozen=True)
class Needs:
    """What a method takes from a table."""

    cells: Literal["measurements", "counts", "categories", "mixed", "coordinates"] = "measurements"
    """Only measurements have their blanks estimated."""
    response: Literal["numbers", "labels", "table"] | None = None
    """What `y` must hold, if there must be one."""
    watches_constants: bool = False
    """Whether a constant column stays, since it may change in new rows."""
    is_timed: bool = False
    """Whether a date or time column orders the rows."""
    estimates_blanks: bool = True
    """False where a blank among measurements is an absence."""
    takes_matrix: bool = False
    """Whether the table is meant to be symmetric."""

    @property
    def takes_rows(self) -> bool:
        """Whether the table holds measurements, with a row for each observation."""
        return self.cells == "measurements" and not self.takes_matrix

    @property
    def takes_text(self) -> bool:
        return self.cells in ("categories", "mixed")


@dataclass(frozen=True)
class Roles:
    """The roles that the user has given, by name."""

    labels: Hashable | None = None
    columns: tuple[Hashable, ...] = ()
    include: tuple[Hashable, ...] = ()
    """Columns to analyse besides those that would be, which leaves the others to the guesses."""
    exclude: tuple[Hashable, ...] = ()
    supplementary: tuple[Hashable, ...] = ()
    supplementary_rows: tuple[Hashable, ...] = ()
    numeric: tuple[Hashable, ...] = ()
    """Columns that are measurements, whatever they look like."""
    weights: Any = None
    weight_kind: str | None = None
    """Either "repeats" or "sampling". By default the weights have to show which."""
    y: Any = None
    new_rows: Any = None
    """A second frame of supplementary rows."""
    fold_groups: Any = None
    """The column, or the labels, of rows that cross-validation holds out together."""
    conditions: Any = None
    """The columns, by name or as values, whose effects are taken out."""
    protect: Any = None
    """Likewise those whose effects must stay."""
    strata: Any = None
    """The column, or the labels, within which tests shuffle the rows."""
    samples: Any = None
    """A frame that describes the rows, until it has been joined to them."""
    passive: tuple[Hashable, ...] = ()
    """The columns of `samples`, which shape the axes only if they are named for that."""
    n_samples: int | None = None
    """The number of rows behind the table, if that is a matrix of correlations or covariances."""
    left_out_rows: tuple[Hashable, ...] = ()
    """The labels of rows that a method has found it cannot use."""
    only_doubts: bool = False
    """Whether the model's parameters count on every column, so that no rule may set one aside."""
    keeps_constants: bool = False
    """Whether a constant column stays for now, as a part of each row's total or curve."""
    needs_whole_rows: bool = False
    """Whether a step reads whole rows, as one that divides by a library's size does."""
    is_timed: bool = False
    """Whether any dates are to put the rows in order, whatever the method."""
    keeps_codes: bool = False
    """Whether numbers such as -999 are readings, however much they look like codes for missing."""

    def __post_init__(self) -> None:
        if self.weight_kind not in (None, "repeats", "sampling"):
            raise ParameterError(
                f'weight_kind is {self.weight_kind!r}. Give "repeats" or "sampling".'
            )
        if self.weight_kind is not None and self.weights is None:
            raise ParameterError(f"{Option('weight_kind').label} needs {Option('weights').label}.")

    @property
    def named_columns(self) -> list[Hashable]:
        return [*self.columns, *self.include, *self.exclude, *self.supplementary]

    def active_among(self, names: list[Hashable]) -> list[Hashable]:
        """Return those that are asked for, of columns that are all measurements; by default all."""
        asked = select_columns(self.columns, names) or names
        return list(dict.fromkeys([*asked, *select_columns(self.include, names)]))

    @property
    def names_any(self) -> bool:
        return bool(self.named_columns or self.supplementary_rows) or self.labels is not None


class Treatment(str):
    """A note on what was done to the cells, which the Methods paragraph must give too."""


class CodeNote(Treatment):
    """A note that a code for missing was made blank, which explains any error about that blank."""

    code = ""


@dataclass(frozen=True)
class Blanks:
    """Which cells were missing, of the active rows and of any supplementary ones."""

    names: pd.Index
    masks: tuple[Array | None, ...]

    @classmethod
    def of(cls, *parts: Table | pd.DataFrame | None) -> Self:
        first = next(part for part in parts if part is not None)
        names = first.column_labels if isinstance(first, Table) else first.columns
        cells = (part.dense() if isinstance(part, Table) else part for part in parts)
        return cls(names, tuple(None if x is None else np.asarray(pd.isna(x)) for x in cells))

    def among(self, part: int, rows: Array, names: pd.Index) -> Array:
        """Return which cells were missing in some rows and columns of one of the `masks`."""
        is_blank = np.zeros((len(rows), len(names)), bool)
        places = self.names.get_indexer(names)
        if (mask := self.masks[part]) is not None:
            is_blank[:, places >= 0] = mask[rows][:, places[places >= 0]]
        return is_blank


@dataclass(frozen=True)
class Study:
    """A table sorted by its roles. All but the `extra_` fields describe the active rows."""

    table: Table
    """The active cells. Where there is `data`, only its labels count."""
    n_rows: int
    blank: Array | None = None
    """Which active cells are missing; None if none is."""
    weights: Array | None = None
    """How many rows each counts as. Sampling weights sum to the effective number of rows."""
    y: pd.DataFrame | pd.Series | None = None
    extra_rows: Table | None = None
    extra_numbers: pd.DataFrame = field(default_factory=pd.DataFrame)
    groups: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Supplementary columns of categories."""
    data: Any = None
    """What to fit, where that is not `table`: a frame with categories, or a tensor."""
    extra_data: Any = None
    """The supplementary rows, in the form of `data`."""
    label_column: Hashable | None = None
    notes: tuple[str, ...] = ()
    extra_y: pd.DataFrame | pd.Series | None = None
    """The supplementary rows of `y`."""
    n_samples: int | None = None
    """The number of rows behind a matrix, where `table` only stands in for them."""
    fold_groups: pd.Series | None = None
    strata: pd.Series | None = None
    times: pd.Series | None = None
    extra_times: pd.Series | None = None
    doubts: tuple[Doubt, ...] = ()
    given_columns: pd.Index | None = None
    """All the columns of the user's table, if the data is one."""
    verdicts: tuple[Verdict, ...] = ()
    """On the columns that are not plain measurements."""
    subjects: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Columns of identifiers that repeat, as a patient's does at each visit."""
    measured: frozenset[Hashable] = frozenset()
    """The columns that the user has called measurements, which no guess overrules."""
    wild_cells: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Of the active and response columns, in the table's own units."""
    descriptions: Mapping[Hashable, str] = field(default_factory=dict)
    """What the file says of its columns."""
    estimated: Blanks | None = None
    """The cells that were filled in before the fit."""
    has_new_rows: bool = False
    """Whether the supplementary rows came from a file of their own."""
    positions: Array | None = None
    """Where the active rows stand in the frame that was given."""
    extra_positions: Array | None = None
    conventions: Conventions = NO_CONVENTIONS
    """How the file was read, with any codes for missing that were found."""
    ranges: pd.DataFrame | None = None
    """The range of each column's readings, beyond which a usual code in a new row is missing."""
    blank_estimator: Any = None
    """The PCA that estimated the blanks before the fit."""
    fills_zeros: bool = False
    """Whether a blank is an absence, and so a zero."""
    chosen: Array | None = None
    """The only columns to keep, once the steps that need whole rows have been taken."""
    follows_response: bool = False
    """Whether the columns were chosen or made with an eye on `y`, which voids any test of it."""

    @classmethod
    def of_data(cls, data: Any, index: Sequence[Any], columns: Sequence[Any], roles: Roles) -> Self:
        """Return the study of data that is not a table of rows and columns."""
        if roles.names_any or roles.weights is not None:
            raise ParameterError("This method takes its data whole, with no roles or weights.")
        return cls(labels_only(pd.Index(index), columns), len(index), y=roles.y, data=data)

    def noted(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def of_rows(self, table: Table, rows: Array) -> Self:
        """Return the study of only some active rows, whose cells are now these."""
        by_row = ("weights", "y", "extra_numbers", "groups", "subjects", "fold_groups", "strata")
        changes = {
            name: getattr(value, "iloc", value)[rows]
            for name in (*by_row, "times", "positions", "blank")
            if (value := getattr(self, name)) is not None and len(value)
        }
        wild = self.wild_cells[self.wild_cells.index.isin(table.index)]
        return replace(
            self, table=table, n_rows=len(rows), wild_cells=wild, estimated=None, **changes
        )

    def with_blanks_as_zeros(self, meaning: str) -> Self:
        """Return the study with zeros in the blanks, which a note says to have this meaning."""
        tables, count = [self.table, self.extra_rows], 0
        for place, table in enumerate(tables):
            if table is None or table.source.storage != "memory":
                continue
            if (blank := np.isnan(table.dense())).any():
                tables[place] = table.with_values(np.where(blank, 0, table.dense()))
                count += int(blank.sum())
        active = tables[0] or self.table
        study = replace(self, table=active, extra_rows=tables[1], blank=None, fills_zeros=True)
        cells = plural(count, "blank cell was", "blank cells were")
        return study.noted(Treatment(f"{cells} {meaning}.")) if count else study

    @property
    def index(self) -> pd.Index:
        return self.table.row_labels(self.n_rows)

    @property
    def masses(self) -> Array:
        """The row weights, as shares that sum to one."""
        weights = np.ones(self.n_rows) if self.weights is None else self.weights
        return np.asarray(weights / weights.sum())

    @property
    def sample_size(self) -> float:
        """The n of statistical tests."""
        return self.n_rows if self.weights is None else float(self.weights.sum())

    @property
    def replicates(self) -> pd.Series | None:
        """The labels of rows that must be held out together: as given, or else their subjects."""
        if self.fold_groups is not None or not self.subjects.shape[1]:
            return self.fold_groups
        return self.subjects[self.subjects.nunique().idxmin()]


def response_frame(y: Any) -> pd.DataFrame:
    """Return one response or several as a frame."""
    return y if isinstance(y, pd.DataFrame) else y.to_frame("y" if y.name is None else y.name)


def weights_as_repeats(column: pd.Series, kind: str | None) -> tuple[Array, Treatment]:
    """Return how many rows each counts as, in a fit and in its tests, and a note on that.

    Sampling weights add no evidence. They are scaled to sum to the effective number of rows,
    (Σw)² / Σw² (Kish 1965).
    """
    weights = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise DataError(
            f"The weight of row {quoted(column.index[bad[0]])} is {quoted(column.iloc[bad[0]])}. "
            "A weight must be a number that is not negative; use 0 to leave a row out."
        )
    if not weights.any() or (kind or _weight_kind(weights[weights > 0], column.name)) == "repeats":
        note = f"A row's weight counts as repeats of it: {weights.sum():,.6g} in all."
        return weights, Treatment(note)
    shares = weights / weights.max()
    shares /= shares.sum()
    effective = 1 / float(shares @ shares)
    return shares * effective, Treatment(
        f"The weights were taken as sampling weights, and the tests count Kish's effective number "
        f"of rows: {effective:,.1f} of {np.count_nonzero(weights):,}."
    )


def _weight_kind(weights: Array, heading: object) -> str:
    """Return "repeats" or "sampling", or refuse weights that could be either."""
    if np.any(weights % 1):
        return "sampling"
    words = words_of(heading)
    is_small = weights.min() <= _RAREST and weights.mean() <= _TYPICAL
    is_headed_as_count = weights.min() <= _RAREST_COUNTED and not _COUNTS.isdisjoint(words)
    if (is_small and _SURVEYS.isdisjoint(words)) or is_headed_as_count:
        return "repeats"
    raise DataError(
        f"The weights are whole numbers from {weights.min():,.0f} to {weights.max():,.0f}, which "
        f"would make {weights.sum():,.0f} rows of {len(weights):,}. If each row was observed so "
        f"many times, pass {Option('weight_kind', 'repeats')}. If it stands for so many others, as "
        f"in a survey, pass {Option('weight_kind', 'sampling')}."
    )


def expand_roles(roles: Roles, frame: pd.DataFrame, takes_text: bool) -> Roles:
    """Return the roles with each range or pattern, such as Q*, replaced by its columns.

    A column that is named outright keeps that role; otherwise leaving out wins over analysing.
    """
    asked = {role: as_names(getattr(roles, role)) for role in _PRECEDENCE if role != "y"}
    is_named = is_given_by_name(roles.y) and len(as_names(roles.y)) != len(frame)
    asked["y"] = as_names(roles.y) if is_named else []
    texts = [x for names in asked.values() for x in names if isinstance(x, str)]
    if not any(set(text) & set("*?[:") for text in texts):
        return roles
    known = list(frame.columns)
    places = places_of(known)
    changed = {}
    taken = {*texts, str(roles.labels), roles.weights if isinstance(roles.weights, str) else None}
    for role in _PRECEDENCE:
        names: list[Hashable] = []
        for name in asked[role]:
            matches = expansion(name, known, places)
            names += [] if matches else [name]
            matches = [x for x in matches if str(x) not in taken]
            if (
                role in ("columns", "include") and not takes_text
            ):  # Q* is not meant to take in Q7_TEXT.
                matches = [x for x in matches if can_be_scored(frame[x])]
            names += matches
            taken.update(map(str, matches))
        if asked[role] and not names and role in ("columns", "y"):
            raise DataError(f"No column of numbers is left among {listing(asked[role])}.")
        if names != asked[role]:
            changed[role] = names if role == "y" else tuple(names)
    return replace(roles, **changed)  # type: ignore[arg-type]
