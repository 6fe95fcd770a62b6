"""Genotypes of other formats, packed once as a .bed's are, so that every pass is as fast as its.

A cell counts the ALT allele, as in the .bed that plink2 would make.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from karhunen._files.file_source import FileSource
from karhunen._files.plink import VARIANT_COLUMNS, genotype_source
from karhunen._files.reading.options import ReadOptions
from karhunen._files.working_copy import WorkingCopy
from karhunen._sources.arrays import Array
from karhunen._sources.calls import BLANK, SIGNATURE
from karhunen._sources.memory import reserve
from karhunen.errors import FileError

CALLS_AT_ONCE = 2**19
_CODES = np.array([3, 2, 0, *[BLANK] * 253], np.uint8)
"""For none, one and two copies; any other byte is a blank."""
_UNSPECIFIED = ("<NON_REF>", "<*>", ".")
"""What a file lists as an ALT allele where none, or no further one, has been seen."""
_VARIANT_BYTES = 700
"""Of one variant's name, locus and alleles, in all the copies that opening a file makes."""


def count_alleles(pairs: Array, allele: int = 1) -> Array:
    """Return the copies of an ALT allele in pairs of alleles, which lie along the last axis.

    A call that is missing in either half, or that has a third allele, gives -1.
    """
    first, second = (np.ascontiguousarray(pairs[..., j]) for j in (0, 1))
    counts = (first == allele).view(np.int8) + (second == allele).view(np.int8)
    known = counts + (first == 0).view(np.int8) + (second == 0).view(np.int8)
    return np.asarray(counts | -(known < 2).view(np.int8))


def _trimmed(alt: str, ref: str) -> tuple[str, str]:
    """Return two alleles without the bases at the end that only a third allele called for."""
    while min(len(alt), len(ref)) > 1 and alt[-1] == ref[-1]:
        alt, ref = alt[:-1], ref[:-1]
    return alt, ref


class Packer:
    """Takes the sites of a file and their calls, each in the file's order."""

    def __init__(self, path: Path, scratch: WorkingCopy, fam: pd.DataFrame) -> None:
        self._path, self._scratch, self._fam = path, scratch, fam
        self._packed = scratch.folder / "calls.bed"
        self._variants: list[tuple[str, ...]] = []
        self._is_split = bytearray()
        self._packed.write_bytes(SIGNATURE)

    def add_site(
        self, chromosome: str, position: int, name: str, ref: str, alts: Sequence[str]
    ) -> list[int]:
        """Note a site as a variant for each ALT allele, and return those alleles' numbers."""
        seen = {j: alt for j, alt in enumerate(alts, 1) if alt not in _UNSPECIFIED}
        numbers = list(seen) or [len(alts) + 1]
        for number in numbers:
            pair = _trimmed(seen[number], ref) if len(seen) > 1 else (seen.get(number, "."), ref)
            self._variants.append((sys.intern(chromosome), str(position), name, *pair))
            self._is_split.append(len(seen) > 1)
        return numbers

    def add_calls(self, counts: Array) -> None:
        """Write variants' copies of their ALT alleles, as int8 with a negative number for blank."""
        reserve(
            _VARIANT_BYTES * len(self._variants),
            f"Listing the first {len(self._variants):,} variants of {self._path}",
            "Keep fewer, as with plink2 --maf and --indep-pairwise, or --extract for a model's.",
        )
        codes = np.zeros((len(counts), -(-counts.shape[1] // 4) * 4), np.uint8)
        codes[:, : counts.shape[1]] = _CODES.take(counts.view(np.uint8))
        # The product gathers the low two bits of four bytes in the top byte.
        packed = codes.view("<u4") * np.uint32(0x01041040) >> 24
        with self._packed.open("ab") as file:
            file.write(packed.astype(np.uint8).tobytes())

    def source(self, options: ReadOptions) -> FileSource:
        """Return all that was added, as a .bed of the same calls would be opened."""
        if not self._variants:
            raise FileError(f"{self._path} has no variants. Check that it was saved whole.")
        variants = pd.DataFrame(self._variants, columns=VARIANT_COLUMNS, dtype=object)
        self._variants.clear()
        watcher, is_split = self._scratch.check_unchanged, np.frombuffer(self._is_split, bool)
        return genotype_source(
            self._path, self._packed, self._fam, variants, options, watcher, is_split
        )
