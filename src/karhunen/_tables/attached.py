"""What a reader attaches to a frame, in `attrs`."""

from collections.abc import Hashable, Mapping
from dataclasses import fields
from typing import Any, Self

import pandas as pd

from karhunen._sources.source import Source
from karhunen._tables.conventions import NO_CONVENTIONS, Conventions

FILE = "file"
"""The name of the file or pattern that was read, without its folders."""
LABELS = "labels"
"""What the file says of each column, such as the wording of a question."""
MEASURED = "measured"
"""The columns that the user has called measurements, which no rule then overrules."""
_CONVENTIONS = "conventions"
"""The fields of a `Conventions`: pandas writes `attrs` to Parquet as JSON, so they stay plain."""
ZERO_DASHES = "zero_dashes"
"""By column, the dashes read as missing that plainly mean 0. The file is then read again."""
KEEPS_ROWS = "keeps_rows"
"""True if the user has called a row an observation although it looks like a total."""


class _Shared(dict[Hashable, Any]):
    """A dict that is never copied: pandas deep-copies `attrs` for every column that is read."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


def attach(frame: pd.DataFrame, key: str, entries: Mapping[Any, Any]) -> None:
    if entries:
        frame.attrs[key] = _Shared({**frame.attrs.get(key, {}), **entries})


def attached(frame: pd.DataFrame, key: str) -> Mapping[Hashable, Any]:
    entries = frame.attrs.get(key)
    return entries if isinstance(entries, Mapping) else {}


def with_notes(frame: pd.DataFrame, like: pd.DataFrame, *notes: str) -> pd.DataFrame:
    """Return a frame that was made from another, with what was attached to that and more notes."""
    frame = frame.copy(deep=False)
    frame.attrs = {**like.attrs, "notes": [*like.attrs.get("notes", ()), *notes]}
    return frame


def conventions_of(data: Any) -> Conventions:
    """Return how the file behind a frame or a scan was read. Other data has no conventions."""
    if isinstance(data, pd.DataFrame) and (entries := attached(data, _CONVENTIONS)):
        names = (field.name for field in fields(Conventions))
        return Conventions(**{name: entries[name] for name in names if name in entries})
    return (data.conventions if isinstance(data, Source) else None) or NO_CONVENTIONS


def attach_conventions(frame: pd.DataFrame, conventions: Conventions) -> None:
    frame.attrs[_CONVENTIONS] = _Shared(vars(conventions))


def notes_of(data: Any) -> list[str]:
    """Return what the reader said of the file behind a frame or a scan."""
    if isinstance(data, Source):
        return list(data.notes)
    return list(data.attrs.get("notes", ())) if isinstance(data, pd.DataFrame) else []
