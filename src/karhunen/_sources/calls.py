"""Genotypes as PLINK stores them: variant after variant, with four calls in each byte."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Self, TypeVar

import numpy as np

from karhunen._sources.arrays import Array
from karhunen._sources.tasks import reduce_pieces
from karhunen._sources.threads import even_parts, in_parallel, runs, split

T = TypeVar("T")
SIGNATURE = b"\x6c\x1b\x01"
"""What a file holds before its first variant."""
BLANK = 1
"""The code of a missing call. Codes 0, 2 and 3 have two, one and no copies of the first allele."""
SLACK = 32
"""Bytes after a band that a kernel may read."""
_COPIES = np.array([2, np.nan, 1, 0])
_ALL_BLANK = 0b01010101
_BAND_BYTES, _FEWEST_VARIANTS, _MOST_VARIANTS = 2**24, 1024, 4096

Band = tuple[slice, Array]
"""Where some variants stand among the columns, and their bytes, a row each."""


@dataclass(frozen=True)
class Calls:
    """The columns of a table, as variants of a file. Each pass reads them afresh, in bands."""

    path: Path
    n_samples: int
    places: Array
    """Of the variants in the file; -1 for one that it lacks."""
    is_flipped: Array
    """Which columns count the second allele."""
    check_unchanged: Callable[[], None] = field(repr=False)
    n_tasks: int = 0
    """Among how many of a Dask cluster's tasks a pass is shared. With none, it runs here."""
    watch: Callable[[Iterable[Band], int], Iterable[Band]] | None = field(default=None, repr=False)
    """Passes on so many bands of each pass, to show its progress."""

    @property
    def copies(self) -> Array:
        """What each of the four codes stands for, in each column."""
        return np.where(self.is_flipped[:, None], 2 - _COPIES, _COPIES)

    @property
    def row_bytes(self) -> int:
        return -(-self.n_samples // 4)

    @property
    def _band_length(self) -> int:
        return min(max(_BAND_BYTES // self.row_bytes, _FEWEST_VARIANTS), _MOST_VARIANTS)

    def select(self, columns: Array) -> Self:
        return replace(self, places=self.places[columns], is_flipped=self.is_flipped[columns])

    def bands(self, columns: range) -> Iterator[Band]:
        """Read some columns. Each band is overwritten by the next."""
        width, length = self.row_bytes, min(self._band_length, len(columns))
        room = np.zeros(length * width + SLACK, np.uint8)
        with self.path.open("rb") as file:
            for run in runs(len(columns), length):
                own = slice(columns.start + run.start, columns.start + run.stop)
                places = self.places[own]
                codes = room[: len(places) * width].reshape(-1, width)
                breaks = 1 + np.flatnonzero((np.diff(places) != 1) | (places[:-1] < 0))
                for start, stop in pairwise([0, *breaks.tolist(), len(places)]):
                    if places[start] < 0:
                        codes[start] = _ALL_BLANK
                    else:
                        file.seek(len(SIGNATURE) + int(places[start]) * width)
                        file.readinto(codes[start:stop].data)
                yield own, codes

    def read_samples(self, rows: Array) -> Array:
        """Return the rows of a few samples, with NaN for blanks."""
        copies, cells = self.copies, np.empty((len(rows), len(self.places)))
        for own, codes in self.bands(range(len(self.places))):
            chosen = codes[:, rows // 4] >> 2 * (rows % 4) & 3
            cells[:, own] = np.take_along_axis(copies[own], chosen, axis=1).T
        return cells

    def reduce(self, summarise: Callable[[Iterable[Band]], T], merge: Callable[[T, T], T]) -> T:
        """Make one pass: each thread or task summarises a run of the bands, which are merged."""
        p = len(self.places)
        parts = even_parts(range(p), self.n_tasks or len(split(p, 4 * p * self.row_bytes)), 32)
        self.check_unchanged()
        if self.n_tasks:
            of_part = functools.partial(replace(self, watch=None)._summarise, summarise)
            summary = reduce_pieces(of_part, parts, merge)
        else:
            of_part = functools.partial(self._summarise, summarise)
            summary = functools.reduce(merge, in_parallel(of_part, parts))
        self.check_unchanged()
        return summary

    def _summarise(self, summarise: Callable[[Iterable[Band]], T], columns: range) -> T:
        bands: Iterable[Band] = self.bands(columns)
        if self.watch and not columns.start:  # The threads keep pace, so the first stands for all.
            bands = self.watch(bands, -(-len(columns) // self._band_length))
        return summarise(bands)


def unpack(codes: Array, n_samples: int, levels: Array) -> Array:
    """Return a band's calls as numbers. `levels` has each variant's number for each code."""
    by_byte = levels[:, np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3].reshape(-1, 4)
    cells = by_byte.take(codes + 256 * np.arange(len(codes))[:, None], axis=0)
    return np.asarray(cells.reshape(len(codes), -1)[:, :n_samples])
