"""What `reduce` and `apply` share: a file read in blocks, and its scores written in blocks."""

import cmath
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from karhunen._analysis.neighbours import Sample
from karhunen._cli.flags import ScoreFlags
from karhunen._cli.progress import Watch
from karhunen._files.annotated_files import is_annotated
from karhunen._files.atomic import check_suffix
from karhunen._files.file_source import FileSource
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.wording import LeftOutNote
from karhunen._files.scan import scan_files
from karhunen._files.writing.h5ad import Annotations
from karhunen._files.writing.scores import BARE_SUFFIXES, SCORE_SUFFIXES, write_scores
from karhunen._linalg.basics.finite import CellError
from karhunen._roles.codes import CodeSearch
from karhunen._roles.guesses import label_column
from karhunen._sources.arrays import Array
from karhunen._sources.extras import require
from karhunen._sources.sparse import in_memory
from karhunen._tables.names import positions
from karhunen._tables.table import Table
from karhunen.errors import DataError, ParameterError

_NUMBERED = 2**16
_FEW_ROWS = 10


@dataclass(frozen=True)
class Job:
    """A scanned file, and where and how its scores are to be written."""

    files: FileSource
    out: Path
    flags: ScoreFlags
    vector: str | None

    @classmethod
    def of(cls, source: str, out: Path, flags: ScoreFlags, reading: ReadOptions) -> "Job":
        keep = tuple(name for each in flags.keep for name in each.split(","))
        if check_suffix(out, SCORE_SUFFIXES) in BARE_SUFFIXES and keep:
            raise ParameterError(
                f"{out} can hold only numbers. For --keep, write .parquet or .csv."
            )
        if out.suffix.lower() == ".h5ad":
            require("anndata", "anndata")  # Before the fit, which may be long.
        if is_annotated(source):
            job = cls(scan_files(source, reading), out, replace(flags, keep=keep), None)
        else:
            files = scan_files(source, replace(reading, text=(*reading.text, *keep)))
            is_listed = all(path.suffix.lower() == ".parquet" for path in files.paths)
            vector = reading.vector or (reading.known.vector if is_listed else None)
            job = cls(files, out, replace(flags, keep=keep), vector)
        if keep:
            first = next(iter(job.files.read_labels())) if job.files.read_labels else None
            positions(keep, first.column_names if first else [], "column")
        return job

    @property
    def notes(self) -> list[str]:
        """The reader's notes. Those who name the columns to keep know what was left out."""
        return [x for x in self.files.notes if not (self.flags.keep and isinstance(x, LeftOutNote))]

    def labelled_once(self, *choices: Hashable | None) -> "Job":
        """Name the rows by one column, or else by number, as when the file is read whole."""
        first = next(iter(self.files.read_labels())) if self.files.read_labels else pa.table({})
        named = next((name for name in choices if name in first.column_names), None)
        if (column := label_column(first.to_pandas(), named)) is not None:
            return replace(self, flags=replace(self.flags, keep=(str(column),)))

        def numbers() -> Iterator[pa.Table]:
            return (pa.table({"row": np.arange(x, x + _NUMBERED)}) for x in count(1, _NUMBERED))

        return replace(self, files=replace(self.files, read_labels=numbers))

    def write(self, blocks: Iterable[Array], n_rows: int, watch: Watch) -> None:
        labels = self.files.read_labels() if self.files.read_labels else None
        if labels and self.flags.keep:
            labels = (table.select(list(self.flags.keep)) for table in labels)
        blocks = watch.blocks(self._typed(blocks), "Writing", n_rows)
        about = self._annotations() if self.out.suffix.lower() == ".h5ad" else None
        write_scores(blocks, n_rows, labels, self.out, self.vector, about)

    def _annotations(self) -> Annotations:
        """Return what an AnnData of the scores says of its rows and variables."""
        files, keep = self.files, self.flags.keep
        variables = files.columns or range(files.n_columns)
        if (obs := files.about_rows) is not None:
            return Annotations(variables, obs[[x for x in keep if x in obs]] if keep else obs)
        first = next(iter(files.read_labels())) if files.read_labels else pa.table({})
        labels = (first.select(list(keep)) if keep else first).to_pandas()
        return Annotations(variables, row_names=label_column(labels, None))

    def _typed(self, blocks: Iterable[Array]) -> Iterator[Array]:
        """Yield the scores in the type that was asked for, which must be able to hold them."""
        if (dtype := self.flags.dtype) is None:
            yield from blocks
            return
        limits, sizes, rounding = np.finfo(dtype), np.zeros(1), 0.0
        for scores in blocks:
            sizes = np.fmax(sizes, np.fmax.reduce(np.abs(scores), initial=0))
            if scores.dtype.kind == "c" or sizes.max() > limits.max:
                raise DataError(
                    f"These scores do not fit in {dtype}. Leave out --dtype, or use --whiten."
                )
            rounding = 100 * float(np.finfo(scores.dtype).eps) * sizes.max()
            yield scores.astype(dtype)
        # Below its least normal number a type keeps ever fewer digits. Of a few rows, one score
        # may be that small by chance.
        judged = sizes if self.files.count_rows() >= _FEW_ROWS else sizes.max(keepdims=True)
        if ((rounding < judged) & (judged < limits.smallest_normal)).any():
            raise DataError(
                f"Some components' scores are too small for {dtype}, which would round them to "
                "little or nothing. Leave out --dtype, or use --whiten."
            )

    def scores(
        self,
        model: Any,
        watch: Watch,
        sample: Sample | None = None,
        search: CodeSearch | None = None,
    ) -> Iterator[Array]:
        """Yield the scores of each block, and show it to any `sample` and `search`."""
        if self.files.variants is not None:  # Genotypes are read by variant.
            yield model.transform(watch.over(self.files, "Scoring"))
            return
        if model._schema.conditions is not None:  # Those of every row are in memory anyway.
            yield model.transform(watch.over(self.files, "Scoring"))
            if search is not None:
                for block in self.files.blocks():
                    search.add(block)
            return
        lacking = model._lacking_genes(self.files)
        source: Any = (lacking.table if lacking else model._matched(self.files)).source
        for block in source.blocks():
            (own := in_memory(block)).locate = source.locate
            table = Table(own, source.columns, conventions=self.files.conventions)
            scores = (
                lacking.scores(table) if lacking else model.transform(model._schema.prepare(table))
            )
            yield (scores := np.asarray(scores))
            if search is not None:
                search.add(block)
            if sample is not None:
                sample.add(block, scores)


@contextmanager
def without_blanks(command: str) -> Iterator[None]:
    """Turn an error on a blank cell into one with the remedies of the command line."""
    try:
        yield
    except CellError as error:
        if type(error) is not CellError:
            raise
        cell = "blank" if cmath.isnan(error.value) else error.value
        raise DataError(
            f"{error.where}: the cell is {cell}, and {command} needs a number in every cell. "
            "Correct it, fit with `reduce --missing mean`, or estimate blanks first with "
            "`karhunen impute`."
        ) from None
