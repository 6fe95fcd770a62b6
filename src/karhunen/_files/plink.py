"""PLINK's .bed, .bim and .fam, through bed-reader. A cell counts the .bim's first allele."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from karhunen._files.chromosomes import chosen_variants
from karhunen._files.file_source import FileSource, watcher_of
from karhunen._files.reading.options import ReadOptions
from karhunen._option import Option
from karhunen._sources import stream
from karhunen._sources.arrays import Array
from karhunen._sources.extras import require
from karhunen._sources.source import Block
from karhunen._sources.threads import runs
from karhunen._tables.annotated import gene_names
from karhunen._tables.conventions import Conventions
from karhunen._tables.genotypes import FAMILY_AND_MEMBER
from karhunen._tables.names import plural
from karhunen.errors import FileError

_SIGNATURE = b"\x6c\x1b\x01"
_MISSING = -127


@dataclass(frozen=True)
class Variants:
    path: Path
    samples: pd.DataFrame
    members: Array
    """The samples' IIDs."""
    n_stored: int
    places: Array
    """In the file; -1 for a variant that it lacks."""
    is_flipped: Array
    names: list[str]
    alleles: Array
    check_unchanged: Callable[[], None]
    whole: "Variants | None" = None
    """Those of every chromosome, if these are only some."""

    def _read(self, rows: slice, columns: slice, dtype: str) -> Array:
        places, is_flipped = self.places[columns], self.is_flipped[columns]
        blank, opened = (
            _MISSING if dtype == "int8" else np.nan,
            require("bed_reader", "plink").open_bed,
        )
        try:
            with opened(self.path, len(self.samples), self.n_stored) as file:
                values: Array = file.read((rows, np.maximum(places, 0)), dtype, "F")
        except (ValueError, OSError) as error:
            raise FileError(f"{self.path} cannot be read ({error}). Copy it again.") from None
        values[:, is_flipped] = np.where(
            (cells := values[:, is_flipped]) == blank, cells, 2 - cells
        )
        values[:, places < 0] = blank
        return values

    def _bands(self) -> Iterator[Array]:
        step = max(stream.BLOCK_BYTES // (8 * len(self.samples)), 1)
        for columns in runs(len(self.places), step - step % 512 or step):
            yield self._read(slice(None), columns, "float32")

    def _blocks(self) -> Iterator[Block]:
        """Any rows take reading the whole file, so many are read at once, as bytes."""
        step = max(stream.BLOCK_BYTES // (8 * len(self.places)), 1)
        for rows in runs(len(self.samples), 16 * step):
            codes = self._read(rows, slice(None), "int8")
            for some in runs(len(codes), step):
                values = (own := np.ascontiguousarray(codes[some])).astype(np.float32)
                values[own == _MISSING] = np.nan
                yield Block(values, start=rows.start + some.start)

    def rearranged(
        self, places: Array, is_flipped: Array, names: list[str], alleles: Array
    ) -> FileSource:
        flips, stored = (
            self.is_flipped[places] ^ is_flipped,
            np.where(places < 0, -1, self.places[places]),
        )
        return replace(self, places=stored, is_flipped=flips, names=names, alleles=alleles).source()

    def unfiltered(self) -> FileSource:
        return (self.whole or self).source()

    def _calls(self, positions: Array) -> Array:
        return self._subset(positions.tolist()).variants._read(slice(None), slice(None), "float32")  # type: ignore[no-any-return]

    def _subset(self, positions: Sequence[int]) -> FileSource:
        kept, names = np.asarray(positions), [self.names[each] for each in positions]
        return self.rearranged(kept, np.zeros(len(kept), bool), names, self.alleles[kept])

    def source(self) -> FileSource:
        labels = {"FID": self.samples["FID"].to_numpy(), "IID": self.members}
        return FileSource(
            self._blocks,
            len(self.places),
            np.dtype(np.float32),
            len(self.samples),
            self.names,
            about_rows=self.samples,
            read_columns=self._bands,
            subset=self._subset,
            paths=[self.path],
            read_labels=lambda: [pa.table(labels)],
            check_unchanged=self.check_unchanged,
            alleles=np.asarray(self.alleles),
            variants=self,
        )


def _companion(path: Path, suffix: str) -> Any:
    if not (own := path.with_suffix(suffix)).is_file():
        raise FileError(f"{path} needs {own.name} beside it. Copy all three of PLINK's files.")
    try:
        table = partial(pd.read_csv, sep=r"\s+", header=None, dtype=object, keep_default_na=False)(
            own
        )
    except ValueError as error:
        raise FileError(
            f"{own} is empty or damaged ({str(error).strip()}). Copy it again."
        ) from None
    if table.shape[1] != 6 or (table[5] == "").any():
        raise FileError(f"{own} does not have PLINK's six columns in each line. Export it again.")
    return table


def plink_files(path: Path) -> list[Path]:
    return [path, path.with_suffix(".bim"), path.with_suffix(".fam")]


def open_plink(path: Path, options: ReadOptions) -> FileSource:
    """Open the variants that plink2 would analyse: on autosomes, and not at negative positions."""
    require("bed_reader", "plink")
    watcher = watcher_of(plink_files(path))
    with path.open("rb") as file:
        if file.read(3) != _SIGNATURE:
            raise FileError(
                f"{path} is not a PLINK 1 file of genotypes, stored by variant. Make one with "
                f"`plink2 --make-bed`; or, if it is delimited text, pass {Option('format', 'tsv')}."
            )
    fam, bim = _companion(path, ".fam"), _companion(path, ".bim")
    if (size := path.stat().st_size) != (needed := 3 + len(bim) * -(-len(fam) // 4)):
        raise FileError(
            f"{path} has {size:,} bytes, and its {len(fam):,} samples and {len(bim):,} variants "
            f"need {needed:,}. It is truncated, or its .fam or .bim is of another file."
        )
    names, alleles = bim[1].to_numpy(copy=True), bim[[4, 5]].to_numpy()
    for i in np.flatnonzero((names == ".") | bim[1].duplicated(keep=False)).tolist():
        names[i] = ":".join([bim[0][i], bim[3][i], *sorted(alleles[i])])
    traits = pd.to_numeric(fam[5], errors="coerce").replace(-9, np.nan)
    samples = pd.DataFrame(
        {
            "FID": fam[0],
            "sex": fam[4].map({"1": "male", "2": "female"}),
            "phenotype": traits.map({1: "control", 2: "case"})
            if traits.dropna().isin([0, 1, 2]).all()
            else traits,
        }
    )
    if fam[1].is_unique:
        samples.index = pd.Index(fam[1], name="IID")
    else:
        samples.index = pd.Index(fam[0] + "_" + fam[1], name=FAMILY_AND_MEMBER)
    places = np.flatnonzero(~bim[3].str.startswith("-"))
    if not len(places):
        raise FileError(f"Every variant of {path} has a negative position, which excludes it.")
    distinct = gene_names(pd.Index(names[places]))
    whole = Variants(
        path,
        samples,
        fam[1].to_numpy(),
        len(bim),
        places,
        places < 0,
        distinct,
        alleles[places],
        watcher,
    )
    asked = options.chromosomes or options.known.chromosomes
    is_kept, notes = chosen_variants(bim[0].iloc[places], asked, whole._calls)
    if count := len(bim) - len(places):
        notes.append(
            f"Left out {plural(count, 'variant')} with a negative position, as PLINK does."
        )
    source = replace(whole, whole=whole)._subset(np.flatnonzero(is_kept).tolist())
    return replace(source, notes=notes, conventions=Conventions(chromosomes=asked))
