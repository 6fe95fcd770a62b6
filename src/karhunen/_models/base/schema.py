"""One record of how a model understood its rows, by which it reads every later row alike."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._messages import Option, listing, quoted, warn
from karhunen._roles.codes import code_notes, codes_beyond
from karhunen._roles.known_effects import conditions_of_new_rows
from karhunen._roles.study import Study
from karhunen._roles.time_column import split_off_times
from karhunen._sources.arrays import Array, result_type
from karhunen._sources.mapped import map_blocks
from karhunen._sources.source import Block
from karhunen._sources.stream import StreamSource
from karhunen._stored import stored
from karhunen._tables.annotated import is_anndata
from karhunen._tables.attached import conventions_of
from karhunen._tables.categories import Levels, score_answers
from karhunen._tables.conditions import Terms
from karhunen._tables.conventions import NO_CONVENTIONS, Conventions
from karhunen._tables.frames import as_pandas, with_cells
from karhunen._tables.genotypes import align_variants, alleles_of, loci_of, swapped_alleles
from karhunen._tables.missing_codes import (
    Codes,
    blank_matrix_codes,
    how_to_blank,
    suspect_cells,
    without_codes,
)
from karhunen._tables.names import match_columns
from karhunen._tables.preprocessing.recipe import Preprocessed, apply_steps
from karhunen._tables.preprocessing.steps import Step, Steps, series_steps
from karhunen._tables.table import Table, annotated_table, as_table
from karhunen._tables.units import check_same_unit
from karhunen.errors import DataError, KarhunenWarning, ParameterError


@stored("InputSchema")
@dataclass(frozen=True, kw_only=True)
class InputSchema:
    """How a model understood its rows. It is learnt in the fit and saved with the model."""

    columns: Sequence[Hashable] | None = None
    """None if they had no names."""
    label_column: Hashable | None = None
    """The column that named the rows."""
    conventions: Conventions = NO_CONVENTIONS
    """Codes for missing, number marks, text columns, units, and the layer or list column."""
    ranges: pd.DataFrame | None = None
    """Of the columns' readings. Far beyond them, a usual code such as -999 is missing."""
    levels: Levels | None = None
    """The order of the answers, in each column that held words."""
    alleles: Array | None = None
    """For genotypes: the allele that each column counts, and the other."""
    loci: Array | None = None
    """For genotypes: each column's chromosome and position, such as 1:752566."""
    blank_estimator: Any = None
    """The PCA that estimated the blanks before the fit."""
    fills_zeros: bool = False
    """Whether a blank is an absence, and so a zero."""
    steps: Steps = ()
    """What `preprocess` asked for, as learnt."""
    interval: float | None = None
    """The time from one row to the next, if a model looks back at earlier rows."""
    knows_means: bool = True
    """False after a fit to a matrix of correlations or covariances."""
    conditions: Terms | None = None
    """The columns whose effects are taken out, which new rows need too."""

    @classmethod
    def of_table(cls, table: Table) -> Self:
        """Return what the rows of a fit tell."""
        steps, raw = (table.steps, table.raw) if isinstance(table, Preprocessed) else ((), table)
        return cls(
            columns=raw.columns,
            conventions=raw.conventions,
            levels=dict(raw.levels) if raw.levels else None,
            alleles=raw.source.alleles,
            loci=loci_of(raw.source),
            steps=steps,
            conditions=table.conditions and table.conditions.terms,
        )

    def with_study(self, study: Study) -> Self:
        """Return the record with what `analyze` did to the rows before the fit."""
        return replace(
            self,
            label_column=study.label_column,
            conventions=study.conventions,
            ranges=study.ranges,
            blank_estimator=study.blank_estimator,
            fills_zeros=study.fills_zeros,
        )

    @property
    def changes_cells(self) -> bool:
        """Whether a bare array of numbers may need anything done to it."""
        fills = self.fills_zeros or self.blank_estimator is not None
        return bool(self.steps) or fills or self._blanks_codes or not self.knows_means

    @property
    def _blanks_codes(self) -> bool:
        return self.conventions.has_codes or self.ranges is not None

    def check_knows_means(self) -> None:
        """Refuse rows, if the model was fitted to correlations or covariances."""
        if not self.knows_means:
            raise ParameterError(
                "A model of a correlation or covariance matrix knows no means, so it cannot take "
                "rows. Fit it on the rows, or multiply standardised rows by its axes or weights."
            )

    # New rows: first matched to the model's columns, and then prepared as those of the fit were.

    def match(self, data: Any, conditions: Any = None) -> Table:
        """Return new rows in the model's columns, with their conditions if the model has any."""
        rows, times = split_off_times(data) if series_steps(self.steps) else (data, None)
        table = self._match_columns(rows)
        table = table if times is None else replace(table, times=times)
        if self.conditions is not None:
            return replace(
                table, conditions=conditions_of_new_rows(self.conditions, data, table, conditions)
            )
        if conditions is not None:
            raise ParameterError("The model was fitted without conditions. Leave them out.")
        return table

    def _match_columns(self, data: Any) -> Table:
        """Return new rows in the model's columns, with answers decoded and units checked.

        Genotypes are matched by their variants and alleles.
        """
        self.check_knows_means()
        if self.levels and (frame := as_pandas(data)) is not None:
            data = frame
        if isinstance(data, pd.DataFrame):
            data = self.decode(data)
        if (layer := self.conventions.vector) is not None and is_anndata(data):
            return annotated_table(data, layer, self.columns)
        is_of_cells = isinstance(data, StreamSource) and data.about_rows is not None
        if layer is not None and is_of_cells and conventions_of(data).vector != layer:
            raise DataError(f"The model is of a layer. Scan with vector={quoted(layer)}.")
        if self.alleles is not None and alleles_of(data) is not None:
            data, notes = align_variants(data, self.columns or (), self.alleles, self.loci)
            for note in notes:
                warn(note, KarhunenWarning)
        table = as_table(data, self.columns)
        check_same_unit(
            "The data", table.conventions.units.get(None), self.conventions.units.get(None)
        )
        if isinstance(data, StreamSource):
            self._check_written_alike(
                table.conventions, table.column_labels, partial(_first_cells, table)
            )
        return table

    def prepare(self, table: Table) -> Table:
        """Return matched rows with their codes blank, their blanks filled and their steps taken."""
        if not self.changes_cells:
            return table
        table = self.fill_blanks(self.blank_codes(table))
        if not self.steps:
            return table
        return apply_steps(replace(table, columns=table.columns or self.columns), self.steps)

    def decode(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return a frame with blanks for the codes of the fit, and scores for its answers."""
        self._check_written_alike(conventions_of(frame), frame.columns, frame.__getitem__)
        if self.conventions.has_codes:
            frame = without_codes(frame, self.conventions)
        return score_answers(frame, self.levels) if self.levels else frame

    def blank_frame_codes(self, frame: pd.DataFrame, warns: bool = True) -> pd.DataFrame:
        """Return a frame with blanks for the codes of the fit, and for any other clear one."""
        frame = without_codes(frame, self.conventions) if self.conventions.has_codes else frame
        if self.ranges is None:
            return frame
        is_judged = frame.columns.isin(self.ranges.index) & [x.kind in "iuf" for x in frame.dtypes]
        if not is_judged.any():
            return frame
        numbers = frame.loc[:, is_judged]
        codes = self._new_codes(as_table(numbers).dense(), numbers.columns, warns)
        return without_codes(frame, Conventions(column_na=codes)) if codes else frame

    def fill_frame_blanks(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return a frame that may hold text, with its missing numbers estimated as in the fit."""
        if self.blank_estimator is None:
            return frame
        numbers = as_table(frame, self.blank_estimator._schema.columns)
        return with_cells(frame, numbers.columns, self._estimate_blanks(numbers.dense()))

    def blank_codes(self, table: Table) -> Table:
        """Return matched rows with NaN for the codes of the fit, and for any other clear one."""
        if not self._blanks_codes:
            return table
        source, change = table.source, partial(self._blank_matrix, self._names(table))
        if source.storage == "sparse":  # It stays so, unless it holds a code.
            suspects = suspect_cells(source.collect().values, self.conventions)
            if change(suspects, warns=False) is not suspects:
                table = table.with_values(table.dense())
        return _change_cells(table, change)

    def blank_array(self, values: Array, name: str) -> Array:
        """Return the cells of one variable, in any shape, with NaN for the codes for missing."""
        if not self._blanks_codes:
            return values
        return self._blank_matrix(pd.Index([name]), values.reshape(-1, 1)).reshape(values.shape)

    def _blank_matrix(self, names: pd.Index, values: Array, warns: bool = True) -> Array:
        """Return a matrix with NaN for the codes of the fit, and for any other clear one."""
        new = {} if self.ranges is None else self._new_codes(values, names, warns)
        conventions = self.conventions.with_codes(new)
        return blank_matrix_codes(names, conventions, values) if conventions.has_codes else values

    def fill_blanks(self, table: Table) -> Table:
        """Return matched rows with their blanks filled, if those of the fit were beforehand."""
        if self.fills_zeros:
            return _change_cells(table, _zeros_for_blanks)
        return (
            table if self.blank_estimator is None else _change_cells(table, self._estimate_blanks)
        )

    def _names(self, table: Table) -> pd.Index:
        return replace(table, columns=self.columns or table.columns).column_labels

    def _new_codes(self, values: Array, names: pd.Index, warns: bool = True) -> Codes:
        """Return the clear codes that the fit did not meet, with a warning for each."""
        assert self.ranges is not None
        clear, doubtful = (
            {
                name: unknown
                for name, own in codes.items()
                if (unknown := tuple(x for x in own if x not in self.conventions.codes_of(name)))
            }
            for codes in codes_beyond(values, names, self.ranges)
        )
        notes = code_notes(pd.DataFrame(values, columns=names), clear, is_new=True) if clear else []
        if doubtful:
            code = next(iter(doubtful.values()))[0]
            notes.append(
                f"{code} lies beyond the scale of {listing(doubtful)}, and was scored as a "
                f"reading. If it is a code for missing, {how_to_blank(code)}."
            )
        for note in notes if warns else ():
            warn(note, KarhunenWarning)
        return clear

    def _estimate_blanks(self, values: Array) -> Array:
        """Return a matrix with its blanks estimated. A wholly blank row is left as it is."""
        blank = np.isnan(values)
        if not (rows := blank.any(axis=1) & ~blank.all(axis=1)).any():
            return values
        values = values.astype(result_type(values.dtype))
        values[rows] = np.where(
            blank[rows], self.blank_estimator.impute(values[rows]), values[rows]
        )
        return values

    def _check_written_alike(
        self, given: Conventions, names: pd.Index, cells_of: Callable[[Hashable], pd.Series]
    ) -> None:
        """Refuse numbers from a file that may mean something else by them than the fit's did."""
        if given is NO_CONVENTIONS or self.conventions is NO_CONVENTIONS:
            return
        if given.is_decimal_assumed and self.conventions.decimal == ",":
            raise DataError(
                "The model's file had decimal commas, and in these rows a point may mark decimals "
                "or thousands. Read them with "
                f"{Option('decimal', ',')} or {Option('decimal', '.')}."
            )
        for name in {*given.units, *self.conventions.units} & {*names} & {*(self.columns or ())}:
            own, fitted = given.units.get(name), self.conventions.units.get(name)
            check_same_unit(f"Column {quoted(name)}", own, fitted)
            if own == "%" and not fitted and self.ranges is not None and name in self.ranges.index:
                is_share = self.ranges.loc[name, ["low", "high"]].abs().max() <= 1
            else:
                is_share = fitted == "%" and not own and 0 < cells_of(name).abs().max() <= 1
            if is_share:
                raise DataError(
                    f"Column {quoted(name)} has percentages in one of the model's file and this, "
                    "and what may be fractions in the other. Write it as in the model's file."
                )

    # Two sets of rows in one model

    def check_same_steps(self, steps: Steps, is_in_order: bool = True) -> None:
        """Refuse to add rows that have been preprocessed in another way than the model's."""
        is_same = list(map(_identity, steps)) == list(map(_identity, self.steps))
        goes_by_place = any(step.rule.learns or step.rule.number == "window" for step in steps)
        if not is_same or (goes_by_place and not is_in_order):
            raise ParameterError(
                "The rows were not all preprocessed alike. Give the same steps, which must learn "
                "nothing from the rows, and the columns in one order."
            )

    def merge(self, other: "InputSchema") -> tuple[Self, list[int] | None, Array | None]:
        """Return the record of both models' rows, or refuse if they were not understood alike.

        With it come the places of these columns among the other's, unless they are the same; and
        for genotypes, which of them the other counts by its second allele.
        """
        self.check_knows_means()
        other.check_knows_means()
        order = None if other.columns is None else match_columns(self.columns, other.columns)
        self.check_same_steps(other.steps, order is None)
        ours, theirs = self.conventions, other.conventions
        if self.levels and other.levels and self.levels != other.levels:
            raise DataError("The two models score their answers differently. Give the same levels.")
        if None not in (ours.vector, theirs.vector) and ours.vector != theirs.vector:
            raise DataError(
                f"One model is of {quoted(ours.vector)} and the other of {quoted(theirs.vector)}. "
                "Fit both on the same layer or list column."
            )
        for name, unit in ours.units.items():
            check_same_unit("The other model's data", theirs.units.get(name), unit)
        is_swapped = None
        if self.alleles is not None and other.alleles is not None:
            alleles = other.alleles if order is None else other.alleles[order]
            is_swapped = swapped_alleles(alleles, self.alleles, self.columns or ())
        codes = {name: theirs.codes_of(name) for name in self.columns or ()}
        merged = replace(
            self,
            conventions=ours.with_codes(codes),
            levels=self.levels or other.levels,
            ranges=None,
        )
        return merged, order, is_swapped


def _first_cells(table: Table, name: Hashable) -> pd.Series:
    """Return the cells of a scanned column, as far as its first block goes."""
    source: Any = table.source
    return pd.Series(next(iter(source.read())).dense()[:, table.column_labels.get_loc(name)])


def _identity(step: Step) -> tuple[str, bytes]:
    """Return what must agree for two steps to do the same."""
    return str(step), b"".join(x.tobytes() for x in (step.learnt, step.positions) if x is not None)


def _zeros_for_blanks(values: Array) -> Array:
    return np.where(blank, 0, values) if (blank := np.isnan(values)).any() else values


def _change_cells(table: Table, change: Callable[[Array], Array]) -> Table:
    """Return the rows with their cells changed, block by block. Sparse rows stay as they are."""
    source = table.source
    if source.storage == "sparse":
        return table
    if source.storage != "memory":
        dtype = result_type(source.dtype)
        return replace(
            table,
            source=map_blocks(source, partial(_change_block, change), source.n_columns, dtype),
        )
    values = change(cells := table.whole().exact())
    return table if values is cells else table.with_values(values)


def _change_block(change: Callable[[Array], Array], block: Block) -> Block:
    """Return a dense block with its cells changed, and a sparse one as it is."""
    if sparse.issparse(block.values):
        return block
    values = change(cells := block.dense())
    return block if values is cells else replace(block, values=block.device.put(values))
