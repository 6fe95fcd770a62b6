"""What `scan` returns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from karhunen._sources.stream import StreamSource


@dataclass
class FileSource(StreamSource):
    """No file is held open between passes."""

    notes: list[str] = field(default_factory=list, repr=False)
    """Each inference, in plain words. A pass may add to them."""
    paths: list[Path] = field(default_factory=list, repr=False)
    read_labels: Callable[[], Iterable[pa.Table]] | None = field(default=None, repr=False)
    """Starts a pass over the columns that are left out, in tables of one schema and any length."""
    pieces: Callable[[], list[StreamSource]] = field(default=list, repr=False)
    """Returns the same rows in parts that can be read apart, as by a cluster's workers."""
    layer: str | None = field(default=None, repr=False)
    """For AnnData, the one that is read; empty for X."""
    variants: Any = field(default=None, repr=False)
    """For genotypes, what the columns are."""
