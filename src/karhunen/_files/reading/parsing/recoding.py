"""What the user has said of some columns' cells, applied to a table in any format."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing.numbers import blank_codes
from karhunen._files.reading.parsing.spellings import is_missing
from karhunen._messages import Option, listing, quoted
from karhunen._tables.attached import KEEPS_ROWS, MEASURED, attach
from karhunen._tables.categories import folded
from karhunen._tables.kinds import kind_of
from karhunen._tables.names import selected, split_names
from karhunen.errors import DataError, FileError, ParameterError


def blanked_column(values: pd.Series, options: ReadOptions) -> pd.Series:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf":
        return pd.Series(blank_codes(values.to_numpy(), options), values.index)
    return values.mask(values.isin(options.na))


def own_options(names: Sequence[Hashable], options: ReadOptions) -> dict[Hashable, ReadOptions]:
    """Return the options of each column that has spellings of "missing" of its own."""
    known = options.known.column_na
    found = {
        name: (*options.na, *known[name]) for name in (names if known else ()) if name in known
    }
    for columns, spelling in options.own_na:
        try:
            chosen = selected(split_names([columns], names), names)
        except DataError as error:
            raise ParameterError(f"In {Option('na', f'{columns}={spelling}')}: {error}") from None
        found |= {name: (*found.get(name, options.na), spelling) for name in chosen}
    made = {na: replace(options, na=na) for na in set(found.values())}
    return {name: made[na] for name, na in found.items()}


def recoded(frame: pd.DataFrame, name: str, options: ReadOptions) -> pd.DataFrame:
    for column, own in own_options(list(frame.columns), options).items():
        frame[column] = blanked_column(frame[column], own)
    words = (
        [x for x in frame if not options.is_text(x) and kind_of(frame[x]) == "text"]
        if options.levels
        else []
    )
    scales = {column: _scale_of(frame[column], options.scales) for column in words}
    for scale in options.scales:
        if scale not in scales.values():
            seen = dict.fromkeys(word for x in words for word in frame[x].dropna().unique()[:9])
            raise ParameterError(
                f"No column of {name} holds the levels {listing(scale, 9)}. "
                + (f"Its words include {listing(seen, 12)}." if seen else "It has no words.")
            )
    for column, found in scales.items():
        if found:
            frame[column] = _ordered(frame[column], found, name)
    for column in (x for x in frame if options.kind_of(x) == "answers" and not scales.get(x)):
        blanks = [x for x in frame[column].dropna().unique() if is_missing(str(x))]
        frame[column] = frame[column].mask(frame[column].isin(blanks))
    attach(
        frame,
        MEASURED,
        dict.fromkeys(
            [*filter(options.is_numeric, frame.columns), *filter(scales.get, scales)], True
        ),
    )
    if options.keep_rows:
        frame.attrs[KEEPS_ROWS] = True
    return frame


def _scale_of(column: pd.Series, scales: list[list[str]]) -> list[str] | None:
    """Return the scale that has most of a column's answers, if any has half."""
    counts = column.dropna().astype(str).map(folded).value_counts()
    shared = [counts.reindex(list(map(folded, scale))).sum() for scale in scales]
    given = counts[[not is_missing(word) for word in counts.index]].sum()
    return scales[int(np.argmax(shared))] if 2 * max(shared) >= max(given, 1) else None


def _ordered(column: pd.Series, scale: list[str], name: str) -> pd.Categorical:
    (codes, found), places = pd.factorize(column), {folded(x): i for i, x in enumerate(scale)}
    if strays := [x for x in found if folded(x) not in places and not is_missing(str(x))]:
        raise FileError(
            f"{name}, column {quoted(column.name)}, has {listing(strays)} beside the levels. Add "
            f"it to them, or treat it as missing with {Option('na', strays[0])}; or, if the column "
            f"is on another scale, give that too or pass {Option('text', column.name)}."
        )
    ranks = np.array([*(places.get(folded(word), -1) for word in found), -1])
    return pd.Categorical.from_codes(ranks[codes], scale, ordered=True)
