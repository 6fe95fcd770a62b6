"""PLINK's .bed, .bim and .fam, through bed-reader. A cell counts the .bim's first allele."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from karhunen._files.file_source import FileSource, watch_files
from karhunen._files.reading.options import ReadOptions
from karhunen._messages import Option, listing, plural
from karhunen._sources import stream
from karhunen._sources.arrays import Array
from karhunen._sources.calls import SIGNATURE, Calls
from karhunen._sources.extras import require
from karhunen._sources.source import Block
from karhunen._sources.threads import runs
from karhunen._tables.annotated import gene_names
from karhunen._tables.conventions import Conventions
from karhunen._tables.genotypes import FAMILY_AND_MEMBER, NOWHERE
from karhunen.errors import FileError

FAM_COLUMNS = ["FID", "IID", "PAT", "MAT", "SEX", "PHENO1"]
VARIANT_COLUMNS = ["chromosome", "position", "name", "counted", "other"]
_NO_TRAIT = ("NA", "NAN", "NONE", ".")
_MISSING = -127
_NOT_AUTOSOMES = ("X", "Y", "Z", "W", "M", "MT")
_HUMAN_AUTOSOMES, _FEWEST_AUTOSOMES = 22, 18
"""The fewest are those of pigs and cats."""
_HUMAN_CODES = ("23", "24", "26")
"""X, Y and MT. The pseudo-autosomal XY, or 25, counts as an autosome."""
_TRAILING = 4
"""So many codes may follow a species' last autosome: X, Y, XY and MT."""
_SAMPLED_VARIANTS = 1000

_Reader = Callable[[Array], Array]
"""Returns the calls of the variants at these places, with NaN for the missing."""


@dataclass(frozen=True)
class _Variants:
    path: Path
    packed: Path
    """Where the calls lie, at two bits each: a .bed itself, or a copy of another format's."""
    samples: pd.DataFrame
    members: Array
    """The samples' IIDs."""
    n_stored: int
    places: Array
    """In the file; -1 for a variant that it lacks."""
    is_flipped: Array
    names: list[str]
    alleles: Array
    loci: Array
    """Chromosomes and positions, such as 1:752566."""
    check_unchanged: Callable[[], None]
    whole: "_Variants | None" = None
    """The variants of every chromosome, if these are only some."""

    def _read(self, rows: slice, columns: slice, dtype: str) -> Array:
        places, is_flipped = self.places[columns], self.is_flipped[columns]
        blank = _MISSING if dtype == "int8" else np.nan
        open_bed = require("bed_reader", "plink").open_bed
        try:
            with open_bed(self.packed, len(self.samples), self.n_stored) as file:
                values: Array = file.read((rows, np.maximum(places, 0)), dtype, "F")
        except (ValueError, OSError) as error:
            raise FileError(f"{self.path} cannot be read ({error}). Copy it again.") from None
        cells = values[:, is_flipped]
        values[:, is_flipped] = np.where(cells == blank, cells, 2 - cells)
        values[:, places < 0] = blank
        return values

    def _blocks(self) -> Iterator[Block]:
        """Yield blocks of samples, read many at once as bytes, since any need the whole file."""
        step = max(stream.BLOCK_BYTES // (8 * len(self.places)), 1)
        for rows in runs(len(self.samples), 16 * step):
            codes = self._read(rows, slice(None), "int8")
            for some in runs(len(codes), step):
                calls = np.ascontiguousarray(codes[some])
                values = calls.astype(np.float32)
                values[calls == _MISSING] = np.nan
                yield Block(values, start=rows.start + some.start)

    def rearranged(
        self, places: Array, is_flipped: Array, names: list[str], alleles: Array
    ) -> FileSource:
        flips = self.is_flipped[places] ^ is_flipped
        stored = np.where(places < 0, -1, self.places[places])
        moved = replace(self, places=stored, is_flipped=flips, names=names, alleles=alleles)
        return replace(moved, loci=np.where(places < 0, NOWHERE, self.loci[places])).source()

    def unfiltered(self) -> FileSource:
        return (self.whole or self).source()

    def _calls(self, positions: Array) -> Array:
        return self._subset(positions.tolist()).variants._read(slice(None), slice(None), "float32")  # type: ignore[no-any-return]

    def _subset(self, positions: Sequence[int]) -> FileSource:
        places, names = np.asarray(positions), [self.names[each] for each in positions]
        return self.rearranged(places, np.zeros(len(places), bool), names, self.alleles[places])

    def source(self) -> FileSource:
        labels = {"FID": self.samples["FID"].to_numpy(), "IID": self.members}
        return FileSource(
            self._blocks,
            len(self.places),
            np.dtype(np.float32),
            len(self.samples),
            self.names,
            about_rows=self.samples,
            packed=Calls(
                self.packed, len(self.samples), self.places, self.is_flipped, self.check_unchanged
            ),
            subset=self._subset,
            paths=[self.path],
            read_labels=lambda: [pa.table(labels)],
            check_unchanged=self.check_unchanged,
            alleles=np.asarray(self.alleles),
            variants=self,
        )


def _companion(path: Path, suffix: str) -> Any:
    """Return the six columns of the .bim or .fam beside a .bed."""
    if not (file := path.with_suffix(suffix)).is_file():
        raise FileError(f"{path} needs {file.name} beside it. Copy all three of PLINK's files.")
    try:
        table = pd.read_csv(file, sep=r"\s+", header=None, dtype=object, keep_default_na=False)
    except ValueError as error:
        detail = str(error).strip()
        raise FileError(f"{file} is empty or damaged ({detail}). Copy it again.") from None
    if table.shape[1] != 6 or (table[5] == "").any():
        raise FileError(f"{file} does not have PLINK's six columns in each line. Export it again.")
    return table


def plink_files(path: Path) -> list[Path]:
    return [path, path.with_suffix(".bim"), path.with_suffix(".fam")]


def open_plink(path: Path, options: ReadOptions) -> FileSource:
    """Open the variants that plink2 would analyse: on autosomes, and not at negative positions."""
    require("bed_reader", "plink")
    watcher = watch_files(plink_files(path))
    with path.open("rb") as file:
        if file.read(3) != SIGNATURE:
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
    variants = bim[[0, 3, 1, 4, 5]].set_axis(VARIANT_COLUMNS, axis=1)
    return genotype_source(
        path, path, fam.set_axis(FAM_COLUMNS, axis=1), variants, options, watcher
    )


def _about_samples(fam: pd.DataFrame) -> pd.DataFrame:
    """Return the samples' families, sexes and traits, under their names."""
    sexes = fam["SEX"].str.upper().map({"1": "male", "M": "male", "2": "female", "F": "female"})
    samples = pd.DataFrame({"FID": fam["FID"], "sex": sexes})
    for name in fam.columns.drop(FAM_COLUMNS[:-1], errors="ignore"):
        cells = fam[name].mask(fam[name].str.upper().isin(_NO_TRAIT))
        traits = pd.to_numeric(cells, errors="coerce")
        if traits.isna().all() and cells.notna().any():
            traits = cells
        elif traits.dropna().isin([0, 1, 2]).all():
            traits = traits.map({1: "control", 2: "case"})
        samples["phenotype" if name == FAM_COLUMNS[-1] else name] = traits.replace(-9, np.nan)
    if fam["IID"].is_unique:
        return samples.set_axis(pd.Index(fam["IID"], name="IID"))
    return samples.set_axis(pd.Index(fam["FID"] + "_" + fam["IID"], name=FAMILY_AND_MEMBER))


def genotype_source(
    path: Path,
    packed: Path,
    fam: pd.DataFrame,
    variants: pd.DataFrame,
    options: ReadOptions,
    watcher: Callable[[], None],
    is_split: Array | None = None,
) -> FileSource:
    """Return the genotypes of `path`, whose calls lie in `packed` as those of a .bed do.

    `is_split` marks the variants that are each one allele of a site with several. They serve only
    to place samples by a model that has them.
    """
    written, positions, names = (variants[x].to_numpy(copy=True) for x in VARIANT_COLUMNS[:3])
    alleles = variants[VARIANT_COLUMNS[3:]].to_numpy()
    for i in np.flatnonzero((names == ".") | variants["name"].duplicated(keep=False)).tolist():
        names[i] = ":".join([written[i], positions[i], *sorted(alleles[i])])
    places = np.flatnonzero(positions.astype("U1") != "-")
    if not len(places):
        raise FileError(f"Every variant of {path} has a negative position, which excludes it.")
    codes, spellings = pd.factorize(written[places])
    loci = np.array([f"{_plain_name(x)}:" for x in spellings], object)[codes] + positions[places]
    whole = _Variants(
        path=path,
        packed=packed,
        samples=_about_samples(fam),
        members=fam["IID"].to_numpy(),
        n_stored=len(variants),
        places=places,
        is_flipped=places < 0,
        names=gene_names(pd.Index(names[places])),
        alleles=alleles[places],
        loci=loci,
        check_unchanged=watcher,
    )
    asked = options.chromosomes or options.known.chromosomes
    is_kept, notes = _choose_variants(
        path, variants["chromosome"].iloc[places], asked, whole._calls
    )
    if count := len(variants) - len(places):
        notes.append(
            f"Left out {plural(count, 'variant')} with a negative position, as PLINK does."
        )
    if is_split is not None and (count := len(set(loci[is_kept & is_split[places]]))):
        if not (is_kept := is_kept & ~is_split[places]).any():
            raise FileError(
                f"Every site of {path} has over two alleles. Split them with `bcftools norm -m-`."
            )
        notes.append(
            f"Left out {plural(count, 'site')} with over two alleles, unless a saved model has "
            "two of those."
        )
    source = replace(whole, whole=whole)._subset(np.flatnonzero(is_kept).tolist())
    return replace(source, notes=notes, conventions=Conventions(chromosomes=asked))


# Which variants of a PLINK file are on autosomes, in any species. Sex chromosomes and mitochondria
# would give axes of sex and of lineage, so plink2 leaves them out.


def _choose_variants(
    path: Path, written: pd.Series, asked: str | None, read: _Reader
) -> tuple[Array, list[str]]:
    """Return which variants are on the chromosomes asked for, or else on autosomes; and a note."""
    places, spellings = pd.factorize(written)
    names = [_plain_name(name) for name in spellings]
    chromosomes = pd.Categorical(names)[places]
    if asked is not None:
        wanted = names if asked.lower() == "all" else _parse_chromosomes(asked)
        is_kept = chromosomes.isin(wanted)
    else:
        is_kept = ~chromosomes.isin([*_NOT_AUTOSOMES, *_numbered_others(chromosomes, read)])
    if not is_kept.any():
        what = "an autosome" if asked is None else str(Option("chromosomes", asked))
        raise FileError(
            f"No variant is on {what} in {path}: the chromosomes are {listing(spellings, 30)}. "
            f"To analyse those, pass {Option('chromosomes', 'all')}."
        )
    if is_kept.all() or asked is not None:
        return is_kept, []
    others = f"{plural(int(np.sum(~is_kept)), 'variant')} on {listing(written[~is_kept].unique())}"
    return is_kept, [f"Left out {others}, as not on autosomes ({Option('chromosomes')})."]


def _plain_name(name: str) -> str:
    name = name.strip().upper().removeprefix("CHR")
    return str(int(name)) if name.isdecimal() else name


def _parse_chromosomes(asked: str) -> list[str]:
    names: list[str] = []
    for part in map(_plain_name, asked.split(",")):
        ends = re.fullmatch(r"(\d{1,4})-(?:CHR)?(\d{1,4})", part)
        names += map(str, range(int(ends[1]), int(ends[2]) + 1)) if ends else [part]
    return names


def _numbered_others(chromosomes: pd.Categorical, read: _Reader) -> list[str]:
    """Return the numbers that stand for sex chromosomes or mitochondria.

    They are those of humans, unless the file shows another species: by a number past 26, by having
    letters for them too, or by a 24 or 26 of which everyone has two copies. In any species, one
    of the last few is among them if many samples have a single copy.
    """
    names = set(chromosomes.categories)
    numbers = sorted(int(name) for name in names if name.isdecimal())
    later = [str(number) for number in numbers if number > _HUMAN_AUTOSOMES]
    is_first = chromosomes.isin(list(map(str, range(1, _HUMAN_AUTOSOMES + 1))))
    is_whole = set(range(1, _HUMAN_AUTOSOMES + 1)) <= set(numbers)

    def is_single(name: str) -> bool:
        is_autosome = is_first if is_first.any() else chromosomes != name
        return _has_single_copies(read, chromosomes == name, is_autosome)

    if is_whole and "X" in names:
        return []
    is_short = "X" not in names and max(numbers, default=0) <= _HUMAN_AUTOSOMES + 1
    if is_short and set(range(1, _FEWEST_AUTOSOMES + 1)) <= set(numbers):  # A mouse's X is 20.
        last = [str(x) for x in numbers[-_TRAILING:] if _FEWEST_AUTOSOMES < x <= _HUMAN_AUTOSOMES]
        is_usual = is_first & ~chromosomes.isin(last)
        return [*later, *(x for x in last if _has_single_copies(read, chromosomes == x, is_usual))]
    if not later:
        return []
    if numbers[-1] > 26 or (is_whole and any(not is_single(x) for x in ("24", "26") if x in names)):
        return [name for name in later[-_TRAILING:] if len(names) > 1 and is_single(name)]
    return list(_HUMAN_CODES)


def _has_single_copies(read: _Reader, is_tested: Array, is_autosome: Array) -> bool:
    """Whether a fifth of the samples have hardly a mixed call here, though they do elsewhere."""
    here, usual = (_mixed_shares(read, np.flatnonzero(each)) for each in (is_tested, is_autosome))
    expected = usual * min(int(is_tested.sum()), _SAMPLED_VARIANTS)
    is_telling = expected >= 3
    return bool(is_telling.any() and np.mean((here < 0.05 * usual)[is_telling]) >= 0.2)


def _mixed_shares(read: _Reader, places: Array) -> Array:
    """Return the share of these variants at which each sample has one of each allele."""
    return np.asarray(np.mean(read(places[:: len(places) // _SAMPLED_VARIANTS + 1]) == 1, axis=1))
