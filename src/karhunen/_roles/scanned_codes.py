"""Clear codes for missing in a table that passes by in blocks."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from karhunen._roles.clear_codes import clear_codes, code_notes, ranges_of
from karhunen._sources.source import Block
from karhunen._sources.stream import StreamSource
from karhunen._tables.conventions import NO_CONVENTIONS, Conventions
from karhunen._tables.missing_codes import is_usual_code
from karhunen._text import quoted


@dataclass
class CodeSearch:
    """What the blocks so far have shown."""

    names: pd.Index
    found: Conventions = NO_CONVENTIONS
    ranges: pd.DataFrame | None = None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, source: StreamSource) -> "CodeSearch | None":
        """Cells and genotypes need none, as they have their own marks for missing."""
        names = source.columns or [f"V{j + 1}" for j in range(source.n_columns)]
        return cls(pd.Index(names)) if source.about_rows is None else None

    def add(self, block: Block) -> None:
        values = block.values
        if not isinstance(values, np.ndarray) or values.dtype.kind not in "iuf" or not values.size:
            return
        if self.ranges is None:
            self.ranges = ranges_of(values, self.names)
        assert self.ranges is not None
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        self.ranges = self.ranges.assign(
            low=np.fmin(self.ranges["low"], low), high=np.fmax(self.ranges["high"], high)
        )
        is_suspect = is_usual_code(np.r_[low, high]).any()
        if is_suspect and (codes := clear_codes(values, self.names)):
            self.found = self.found.with_codes(codes)
            self.notes += code_notes(pd.DataFrame(values, columns=self.names), codes, counts=False)

    @property
    def verdict(self) -> str:
        """The start of a sentence on the first code that was found."""
        name, (code, *_) = next(iter(self.found.column_na.items()))
        return f"{code} in column {quoted(name)} is clearly a code for missing"
