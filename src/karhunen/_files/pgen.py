"""PLINK 2's .pgen, .pvar and .psam, through pgenlib."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from karhunen._files.file_source import FileSource
from karhunen._files.plink import FAM_COLUMNS
from karhunen._files.reading.options import ReadOptions
from karhunen._files.repacking import CALLS_AT_ONCE, Packer, count_alleles
from karhunen._files.working_copy import working_copy
from karhunen._sources.extras import require
from karhunen._sources.threads import runs
from karhunen.errors import FileError

_COMPANIONS = ((".pvar", ".pvar.zst", ".bim"), (".psam", ".fam"))
_MOST_AT_ONCE = 4096


def pgen_files(path: Path) -> list[Path]:
    """Return the .pgen, and each file that could hold its variants or samples."""
    return [path, *(path.with_suffix(suffix) for kind in _COMPANIONS for suffix in kind)]


def _find_companion(path: Path, suffixes: tuple[str, ...]) -> Path:
    files = [path.with_suffix(suffix) for suffix in suffixes]
    if (found := next(filter(Path.is_file, files), None)) is None:
        raise FileError(f"{path} needs {files[0].name} beside it. Copy all three of PLINK's files.")
    return found


@contextmanager
def _reporting_damage(path: Path, remedy: str = "Copy it again.") -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        detail = str(error).strip().removeprefix("Error: ").rstrip(".")
        raise FileError(f"{path} cannot be read ({detail}). {remedy}") from None


def _read_samples(path: Path) -> pd.DataFrame:
    """Return a .psam under its last line of headings. Without any, it has a .fam's columns."""
    with _reporting_damage(path):
        rows = [row for line in path.read_text("utf-8-sig").splitlines() if (row := line.split())]
    comments = next((j for j, row in enumerate(rows) if not row[0].startswith("#")), len(rows))
    headings = [row for row in rows[:comments] if row[0] in ("#FID", "#IID")]
    if not (rows := rows[comments:]):
        raise FileError(f"{path} lists no samples. Copy it again.")
    names = FAM_COLUMNS[: max(len(rows[0]), 5)]
    if headings:
        names = [headings[-1][0][1:], *headings[-1][1:]]
    if "IID" not in names or len(set(names)) < len(names):
        raise FileError(f"{path} lacks the heading IID, or repeats one. Export it again.")
    if uneven := next((row for row in rows if len(row) != len(names)), None):
        raise FileError(
            f"{path} has {len(names)} columns, and the line of {uneven[0]} has {len(uneven)}. "
            "Write NA for what is missing, and no spaces within a cell."
        )
    table = pd.DataFrame(rows, columns=names, dtype=object).drop(columns="SID", errors="ignore")
    table = table.rename(columns={x: "SEX" for x in names if x.upper() == "SEX"})
    return table.assign(**{name: "0" for name in ("FID", "SEX") if name not in table})


def _site(sites: Any, place: int) -> tuple[str, int, str, str, list[str]]:
    """Return a site's chromosome, position, name, REF allele and ALT alleles."""
    count = sites.get_allele_ct(place)
    ref, *alts = (sites.get_allele_code(place, j).decode() for j in range(count))
    chromosome, name = sites.get_variant_chrom(place), sites.get_variant_id(place)
    return chromosome.decode(), sites.get_variant_pos(place), name.decode(), ref, alts


def _copy_calls(reader: Any, sites: Any, n_samples: int, packer: Packer) -> None:
    step = min(CALLS_AT_ONCE // n_samples + 1, _MOST_AT_ONCE)
    pairs = np.empty(2 * n_samples, np.int32)
    for run in runs(sites.get_variant_ct(), step):
        counts = np.empty((run.stop - run.start, n_samples), np.int8)
        reader.read_range(run.start, run.stop, counts)
        rows = []
        for place, row in enumerate(counts, run.start):
            numbers = packer.add_site(*_site(sites, place))
            if sites.get_allele_ct(place) == 2:
                rows.append(row)
            else:
                reader.read_alleles(place, pairs)
                rows += [count_alleles(pairs.reshape(-1, 2), number) for number in numbers]
        packer.add_calls(np.array(rows))


def open_pgen(path: Path, options: ReadOptions) -> FileSource:
    """Unpack the file's hard calls once, and open them as those of a .bed."""
    pgenlib, _ = require("pgenlib", "pgen"), require("bed_reader", "pgen")
    pvar, psam = (_find_companion(path, suffixes) for suffixes in _COMPANIONS)
    with working_copy([path, pvar, psam]) as scratch:
        packer = Packer(path, scratch, fam := _read_samples(psam))
        with _reporting_damage(pvar):
            sites = pgenlib.PvarReader(os.fsencode(pvar))
        remedy = f"It is damaged, or {pvar.name} or {psam.name} is of another file."
        with (
            sites,
            _reporting_damage(path, remedy),
            pgenlib.PgenReader(os.fsencode(path), len(fam), pvar=sites) as reader,
        ):
            _copy_calls(reader, sites, len(fam), packer)
        return packer.source(options)
