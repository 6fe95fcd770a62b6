"""What a reader attaches to a frame, in `attrs`, besides its notes."""

from collections.abc import Hashable, Mapping
from typing import Any, Self

import pandas as pd

FILE = "file"
"""The name of the file, folder or pattern that was read, without the folders above it."""
LABELS = "labels"
"""What the file says of each column, such as the wording of a question."""
MEASURED = "measured"
"""The columns that the user has called measurements, which no rule then overrules."""
KEEPS_ROWS = "keeps_rows"
"""True if the user has called a row an observation although it looks like a total."""


class Shared(dict[Hashable, Any]):
    """pandas makes a deep copy of `attrs` for every column that is looked at."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


def attach(frame: pd.DataFrame, key: str, entries: Mapping[Any, Any]) -> None:
    if entries:
        frame.attrs[key] = Shared({**frame.attrs.get(key, {}), **entries})


def attached(frame: pd.DataFrame, key: str) -> Mapping[Hashable, Any]:
    found = frame.attrs.get(key)
    return found if isinstance(found, Mapping) else {}


def with_notes(frame: pd.DataFrame, like: pd.DataFrame, *notes: str) -> pd.DataFrame:
    """Return a frame that was made from another, with what was attached to that and more notes."""
    frame = frame.copy(deep=False)
    frame.attrs = {**like.attrs, "notes": [*like.attrs.get("notes", ()), *notes]}
    return frame
