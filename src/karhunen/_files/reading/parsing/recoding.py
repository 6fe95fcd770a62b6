"""What the user has said of some columns' cells, applied to a table in any format."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing.spellings import is_missing, rough_value
from karhunen._messages import Option, listing, quoted
from karhunen._sources.arrays import Array
from karhunen._tables.attached import KEEPS_ROWS, MEASURED, attach
from karhunen._tables.categories import fold_text
from karhunen._tables.kinds import kind_of
from karhunen._tables.names import select_columns, split_names
from karhunen.errors import DataError, FileError, ParameterError


def blank_codes(values: Array, options: ReadOptions) -> Array:
    """Blank the numbers that `--na` names, however they are written: -999 is also -999.0."""
    codes = [code for code in map(rough_value, options.na) if not np.isnan(code)]
    if codes and values.dtype.kind == "f":
        codes = list(np.array(codes, values.dtype))
    if codes and (coded := np.isin(values, codes)).any():
        return np.where(coded, np.nan, values)
    return values


def blank_column(values: pd.Series, options: ReadOptions) -> pd.Series:
    """Return a column of any type with NaN in the cells that `na` names."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf":
        return pd.Series(blank_codes(values.to_numpy(), options), values.index)
    return values.mask(values.isin(options.na))


def options_by_column(
    names: Sequence[Hashable], options: ReadOptions
) -> dict[Hashable, ReadOptions]:
    """Return the options of each column that has spellings of "missing" of its own."""
    if not options.has_column_na:
        return {}
    known = options.known.column_na
    codes = {name: (*options.na, *known[name]) for name in names if name in known}
    for columns, spelling in options.column_na:
        try:
            chosen = select_columns(split_names([columns], names), names)
        except DataError as error:
            raise ParameterError(f"In {Option('na', f'{columns}={spelling}')}: {error}") from None
        codes |= {name: (*codes.get(name, options.na), spelling) for name in chosen}
    shared = {na: replace(options, na=na) for na in set(codes.values())}
    return {name: shared[na] for name, na in codes.items()}


def recode_columns(frame: pd.DataFrame, name: str, options: ReadOptions) -> None:
    """Apply the codes and levels in place, and record the measured columns and kept rows."""
    for column, its_options in options_by_column(list(frame.columns), options).items():
        frame[column] = blank_column(frame[column], its_options)
    searched = frame.columns if options.levels else ()
    words = [x for x in searched if not options.is_text(x) and kind_of(frame[x]) == "text"]
    scales = {column: _scale_of(frame[column], options.scales) for column in words}
    for scale in options.scales:
        if scale not in scales.values():
            seen = dict.fromkeys(word for x in words for word in frame[x].dropna().unique()[:9])
            raise ParameterError(
                f"No column of {name} holds the levels {listing(scale, 9)}. "
                + (f"Its words include {listing(seen, 12)}." if seen else "It has no words.")
            )
    for column, levels in scales.items():
        if levels:
            frame[column] = _order_answers(frame[column], levels, name)
    for column in (x for x in frame if options.kind_of(x) == "answers" and not scales.get(x)):
        blanks = [x for x in frame[column].dropna().unique() if is_missing(str(x))]
        frame[column] = frame[column].mask(frame[column].isin(blanks))
    measured = [*filter(options.is_numeric, frame.columns), *filter(scales.get, scales)]
    attach(frame, MEASURED, dict.fromkeys(measured, True))
    if options.keep_rows:
        frame.attrs[KEEPS_ROWS] = True


def _scale_of(column: pd.Series, scales: list[list[str]]) -> list[str] | None:
    """Return the scale that has most of a column's answers, if any has half."""
    counts = column.dropna().astype(str).map(fold_text).value_counts()
    shared = [counts.reindex(list(map(fold_text, scale))).sum() for scale in scales]
    n_answered = counts[[not is_missing(word) for word in counts.index]].sum()
    return scales[int(np.argmax(shared))] if 2 * max(shared) >= max(n_answered, 1) else None


def _order_answers(column: pd.Series, scale: list[str], name: str) -> pd.Categorical:
    """Return answers as categories in the order of their scale, and refuse any that are off it."""
    codes, answers = pd.factorize(column)
    places = {fold_text(x): i for i, x in enumerate(scale)}
    if strays := [x for x in answers if fold_text(x) not in places and not is_missing(str(x))]:
        raise FileError(
            f"{name}, column {quoted(column.name)}, has {listing(strays)} beside the levels. Add "
            f"it to them, or treat it as missing with {Option('na', strays[0])}; or, if the column "
            f"is on another scale, give that too or pass {Option('text', column.name)}."
        )
    ranks = np.array([*(places.get(fold_text(word), -1) for word in answers), -1])
    return pd.Categorical.from_codes(ranks[codes], scale, ordered=True)
