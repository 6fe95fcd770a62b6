"""The calls of a VCF or BCF file, through cyvcf2."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from karhunen._files.file_source import FileSource
from karhunen._files.reading.input_file import InputFile
from karhunen._files.reading.options import ReadOptions
from karhunen._files.repacking import CALLS_AT_ONCE, Packer, count_alleles
from karhunen._files.working_copy import working_copy
from karhunen._messages import plural, quoted
from karhunen._sources.arrays import Array
from karhunen._sources.extras import require
from karhunen.errors import FileError

_NO_COPY = -2
"""cyvcf2's number for the alleles past a sample's ploidy. One that was not called is -1."""
_BGZF_START = b"\x1f\x8b\x08\x04"
_BGZF_END = b"BC\x02\x00\x1b\x00\x03" + bytes(9)
"""The close of the empty block that ends a whole file (SAM specification, section 4.1.2)."""
_MOST_AT_ONCE = 4096


def _check_whole(path: Path) -> None:
    """Refuse a bgzip file that was cut between two blocks, which would be read to there."""
    with path.open("rb") as file:
        start = file.read(14)
        file.seek(max(path.stat().st_size - len(_BGZF_END), 0))
        if start.startswith(_BGZF_START) and start.endswith(b"BC") and file.read() != _BGZF_END:
            raise FileError(f"{path} is truncated: it lacks bgzip's last block. Copy it again.")


def _open_reader(path: Path) -> Any:
    cyvcf2 = require("cyvcf2", "vcf")
    require("bed_reader", "vcf")
    cyvcf2.cyvcf2.set_htslib_log_level(0)  # It would print a line for each undeclared contig.
    try:
        _check_whole(path)
        return cyvcf2.VCF(str(path.absolute()))  # htslib takes some relative names for addresses.
    except FileError:
        raise
    except Exception as error:  # cyvcf2 raises nothing more exact.
        raise FileError(
            f"{path} cannot be read as VCF or BCF ({getattr(error, 'strerror', None) or error}). "
            "It must start with ##fileformat, and have a line #CHROM with tabs between its "
            "columns and a different name for each sample."
        ) from None


def _count_records(path: Path) -> int:
    with InputFile(str(path), path).open() as file:
        return sum(not (line.isspace() or line.startswith(b"#")) for line in file)


def _records(path: Path, reader: Any) -> Iterator[tuple[Any, Array | None]]:
    """Yield each record with its samples' alleles, if it has any calls."""
    count, last = 0, None
    try:
        for record in reader:
            if not (fields := record.FORMAT):
                raise ValueError("The line ends before its samples.")
            # The last column is the phase.
            yield (
                record,
                np.asfortranarray(record.genotype.array()[:, :-1]) if "GT" in fields else None,
            )
            count, last = count + 1, record
    except Exception:
        if path.suffix.lower() != ".bcf" and _count_records(path) == count:
            return  # htslib has stumbled on blank lines at the end.
        after = "" if last is None else f", after {last.CHROM}:{last.POS},"
        raise FileError(
            f"{path}: record {count + 1:,}{after} is blank, truncated or damaged. It needs a "
            "position and a call such as 0/1 for each sample, with only tabs between. Copy or "
            "export the file again."
        ) from None


class _Batch:
    """The calls of some variants as pairs of alleles, to be checked and counted together."""

    def __init__(self, path: Path, samples: list[str], packer: Packer) -> None:
        self._path, self._samples, self._packer = path, samples, packer
        length = min(CALLS_AT_ONCE // len(samples) + 1, _MOST_AT_ONCE)
        # All the first alleles lie together, and all the second, which NumPy compares far faster.
        self._pairs = np.empty((2, length, len(samples)), np.int16).transpose(1, 2, 0)
        self._length = self.n_half_calls = 0

    def add(self, record: Any, alleles: Array) -> None:
        alts = record.ALT
        if alleles.shape[1] > 2:
            self._refuse(record, alleles[:, 2] != _NO_COPY, "a call of over two copies")
        if alleles.max() > len(alts):
            self._refuse(record, (alleles > len(alts)).any(axis=1), "an allele that ALT lacks")
        site = record.CHROM, record.POS, record.ID or ".", record.REF, alts
        for number in self._packer.add_site(*site):
            pairs = self._pairs[self._length]
            pairs[:] = alleles[:, :2]
            if number > 1:  # The allele to count changes places with the first.
                pairs[:] = np.select([pairs == number, pairs == 1], [1, number], pairs)
            self._length += 1
            if self._length == len(self._pairs):
                self.flush()

    def _refuse(self, record: Any, is_wrong: Any, what: str) -> None:
        if is_wrong.any():
            raise FileError(
                f"{self._path}, {record.CHROM}:{record.POS}: sample "
                f"{quoted(self._samples[is_wrong.argmax()])} has {what}. A call must be one or two "
                "of the listed alleles. Correct it, or leave the variant out."
            )

    def flush(self) -> None:
        pairs, self._length = self._pairs[: self._length], 0
        first, second = pairs[..., 0], pairs[..., 1]
        np.copyto(second, first, where=second == _NO_COPY)  # PLINK counts a single copy twice.
        self.n_half_calls += int(np.count_nonzero((first < 0) != (second < 0)))
        self._packer.add_calls(count_alleles(pairs))


def open_vcf(path: Path, options: ReadOptions) -> FileSource:
    """Parse the file once, and open its calls as those of a .bed."""
    with working_copy([path]) as scratch, closing(_open_reader(path)) as reader:
        if not (samples := reader.samples):
            raise FileError(f"{path} lists sites, and has no samples. Give a file with genotypes.")
        fam = pd.DataFrame({"FID": "0", "IID": samples, "SEX": "0", "PHENO1": "-9"}, dtype=object)
        batch = _Batch(path, samples, packer := Packer(path, scratch, fam))
        n_called = n_uncalled = 0
        for record, alleles in _records(path, reader):
            if alleles is None:
                n_uncalled += 1
            else:
                n_called += 1
                batch.add(record, alleles)
        if n_uncalled and not n_called:
            raise FileError(
                f"{path} has no calls (GT). Make them from dosages with "
                "`plink2 --vcf FILE dosage=DS --make-pgen`."
            )
        batch.flush()
        source = packer.source(options)
    if n_uncalled:
        source.notes.append(f"Left out {plural(n_uncalled, 'site')} without calls (GT).")
    if batch.n_half_calls:
        halves = plural(batch.n_half_calls, "half-missing call")
        source.notes.append(f"Took {halves}, such as 0/., as blank.")
    return source
