"""Columns of dates. PCA uses them only as labels, so a doubtful one stays text, with a note."""

import re
from collections.abc import Iterator
from datetime import datetime

import numpy as np
import pandas as pd

from karhunen._files.reading.options import ReadOptions
from karhunen._option import Option
from karhunen._sources.arrays import Array

_DATE_NAME = re.compile(
    r"(?:^|[\W_])(?:date|datum|fecha)(?:$|[\W_])|날짜|일자|日付|日期|дата", re.I
)
_TIME = r"(?P<time> \d\d?:\d\d(?P<seconds>:\d\d)?(?P<half> [AP]M)?)?"
_FORMS = {
    r"\d{4}(?P<mark>[-/.])\d\d?(?P=mark)\d\d?": ["%Y-%m-%d"],
    r"\d\d?(?P<mark>\.)\d\d?\.\d{4}": ["%d-%m-%Y"],
    r"\d\d?(?P<mark>[-/])\d\d?(?P=mark)\d{4}": ["%d-%m-%Y", "%m-%d-%Y"],
    r"\d\d?(?P<mark>/)\d\d?/\d\d": ["%d-%m-%y", "%m-%d-%y"],
    r"\d\d?(?P<mark>[- ])[A-Za-z]{3,9}(?P=mark)\d{4}": ["%d-%b-%Y", "%d-%B-%Y"],
    r"\d\d?(?P<mark>-)[A-Za-z]{3}-\d\d": ["%d-%b-%y"],
    r"[A-Za-z]{3,9}(?P<mark> )\d\d?, \d{4}": ["%b %d, %Y", "%B %d, %Y"],
}
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[:.\d]*(?P<zone> ?(Z|[+-]\d\d:?\d\d))?)?")


def _formats(cell: str) -> Iterator[str]:
    if _ISO.fullmatch(cell):
        yield "ISO8601"
        return
    for pattern, formats in _FORMS.items():
        if match := re.fullmatch(pattern + _TIME, cell):
            time = (" %I:%M" if match["half"] else " %H:%M") * bool(match["time"])
            time += ":%S" * bool(match["seconds"]) + " %p" * bool(match["half"])
            yield from (each.replace("-", match["mark"]) + time for each in formats)


def _parsed(text: pd.Series, form: str, zoned: bool) -> pd.Series | None:
    try:
        dates = pd.to_datetime(text, format=form, utc=zoned)
    except (ValueError, OverflowError):
        return None
    return _in_own_zones(dates, text) if zoned else dates


def _in_own_zones(instants: pd.Series, text: pd.Series) -> pd.Series:
    """Give each time the offset that it was written with."""
    offsets = text.str.extract(r"(Z|[+-]\d\d:?\d\d)$")[0].fillna("Z").where(instants.notna())
    parts = [
        instants[offsets == each].dt.tz_convert(datetime.strptime(each, "%z").tzinfo)
        for each in offsets.dropna().unique()
    ]
    parts = parts if len(parts) == 1 else [part.astype(object) for part in parts]
    return pd.concat(parts).reindex(text.index)


def read_dates(
    text: pd.Series, options: ReadOptions, remarks: list[str]
) -> tuple[pd.Series, str | None] | None:
    """Return the dates and their format, unless it is ISO's, if every cell is one or is missing."""
    first = text.first_valid_index()
    if first is None:
        return None
    if (form := options.date_format) and (dates := _parsed(text, form, "%z" in form)) is not None:
        return dates, form
    iso = _ISO.fullmatch(text[first])
    forms = list(_formats(text[first]))
    readings = {form: _parsed(text, form, bool(iso and iso["zone"])) for form in forms}
    fitting = [(form, dates) for form, dates in readings.items() if dates is not None]
    if not fitting:
        if forms:
            remarks.append(
                f"only some cells are dates, so all are kept as text ({Option('date_format')})"
            )
        return None
    form, dates = fitting[0]
    if not dates.equals(fitting[-1][1]):
        remarks.append(
            "the day or the month may come first, so the dates are kept as text; pass "
            f"{Option('date_format', form)} or {Option('date_format', fitting[-1][0])}"
        )
        return None
    if not iso:
        remarks.append(f"dates are written as {form} ({Option('date_format')})")
    return dates, None if iso else form


def dates_from_numbers(name: str, values: Array, remarks: list[str]) -> pd.Series | None:
    """Return the dates, if a column called "date" holds day numbers or numbers like 20240131."""
    if not _DATE_NAME.search(name) or not len(known := values[~np.isnan(values)]):
        return None
    if known.min() >= 20_000 and known.max() < 80_000:
        remarks.append(f"the numbers are a spreadsheet's dates ({Option('numeric')})")
        return pd.Series(pd.to_datetime(values, unit="D", origin="1899-12-30")).dt.round("s")
    if known.min() >= 1800_00_00 and known.max() < 2200_00_00 and (known % 1 == 0).all():
        dates = _parsed(pd.Series(values).astype("Int64").astype("string"), "%Y%m%d", False)
        if dates is not None:
            remarks.append(f"the numbers are dates written as %Y%m%d ({Option('numeric')})")
        return dates
    return None
