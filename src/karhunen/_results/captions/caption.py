"""What can be said of a table: its heading, what it shows, and how its numbers read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Format = Literal[
    "aligned",  # The same decimals throughout, so that small values may show as 0.
    "even",  # The same decimals, unless small values would be lost.
    "significant",  # Four significant digits.
    "datum",  # Up to seven, as a value was typed.
    "percent",  # A fraction, shown as a percentage.
    "p",  # A p-value.
]
Relevance = Literal["first", "largest", "smallest", "alarms"]


@dataclass(frozen=True)
class Caption:
    heading: str
    explanation: str = ""
    format: Format | None = None
    """By default "aligned" under a component, and "significant" elsewhere."""
    formats: Mapping[str, Format] = field(default_factory=dict)
    """Exceptions, by column."""
    keep: Relevance | None = None
    """The rows to show of a long table. By default the largest if it goes by component."""
    is_main: bool = False
    has_users_columns: bool = False
    """Whether the user named the columns, so that `HEADERS` and `FORMATS` do not apply."""
    repeats: str | None = None
    """A table whose first rows often say the same."""
