"""Scores for a file of any size."""

import cmath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from karhunen._cli import flags
from karhunen._cli.terminal import tell
from karhunen._files.atomic import expanded, together
from karhunen._files.reading.options import ReadOptions
from karhunen.errors import DataError, ParameterError

_LARGEST_MATRIX = 1000


def reduce(
    source: str,
    out: Path,
    /,
    *,
    n_components: flags.Components,
    scale: Annotated[bool | Literal["pareto"], flags.CONVERTERS["scaling"][1]] = False,
    preprocess: tuple[str, ...] = (),
    whiten: bool = False,
    save: Path | None = None,
    scheduler: str | None = None,
    reading: flags.Reading = None,
) -> None:
    """Reduce a file of any size to its leading components, reading it in blocks.

    Parameters
    ----------
    source
        A .npy, CSV or Parquet file, or a folder or pattern of them.
    out
        Where the scores go: a .npy, .parquet or .csv file.
    n_components
        A number of components, or a share of the variance.
    scale
        Standardise the columns. By default they are only centred. Takes pareto too.
    preprocess
        Steps that each row goes through first, in order, such as cpm,log1p,top:500 or snv.
    whiten
        Give the scores variance one.
    save
        Write the model to this .npz file.
    scheduler
        The address of a running Dask cluster, whose workers see the files at the same paths.
    """
    from karhunen._cli.outputs import check_outputs
    from karhunen._cli.progress import watched
    from karhunen._files.atomic import checked_suffix
    from karhunen._files.models import archive
    from karhunen._files.scan import scan_with
    from karhunen._files.writing.scores import SCORE_SUFFIXES, write_scores
    from karhunen._models.pca.estimator import PCA
    from karhunen._sources.dense import DenseSource
    from karhunen._sources.scattered import ScatteredSource
    from karhunen._tables.lookalikes import matrix_doubt

    checked_suffix(out, SCORE_SUFFIXES)
    check_outputs([out, save], [source])
    files = scan_with(
        str(expanded(source).absolute()) if scheduler else source, reading or ReadOptions()
    )
    pca = PCA(n_components, scale=scale, whiten=whiten, preprocess=preprocess or None)
    with together(), _connected(scheduler) as client, watched() as watch, _without_blanks():
        if client is None:
            _fit_here(pca, files, watch)
            blocks: Any = (pca.transform(DenseSource(block)) for block in files.blocks())
        else:
            scattered = ScatteredSource.of(files, files.pieces())
            with watch.waiting("Fitting on the cluster"):
                pca.fit(scattered)
            blocks = scattered.in_order(pca.transform, client)
        if pca.n_samples_ == files.n_columns <= _LARGEST_MATRIX and (
            doubt := matrix_doubt(files.collect().dense())
        ):
            tell("warning", [doubt])
        saved = [archive.save(pca, save)] if save else []
        labels = files.read_labels() if files.read_labels else None
        write_scores(watch.blocks(blocks, "Writing", pca.n_samples_), pca.n_samples_, labels, out)
    tell("note", files.notes)
    tell("wrote", [out, *saved])
    share = pca.explained_variance_ratio_.sum()
    print(
        f"Reduced {pca.n_samples_:,} rows from {files.n_columns:,} columns to "
        f"{pca.n_components_:,}, which hold {share:.2%} of the variance."
    )


def _fit_here(pca: Any, files: Any, watch: Any) -> None:
    """A file that is read in place has no blocks to count."""
    if files.nearest() is not files:
        with watch.waiting("Fitting"):
            pca.fit(files)
    else:
        pca.fit(replace(files, read=lambda: watch.blocks(files.read(), "Fitting", files.n_rows)))


@contextmanager
def _connected(address: str | None) -> Iterator[Any]:
    from karhunen._sources.extras import require

    if address is None:
        yield None
        return
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise ParameterError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        yield client


@contextmanager
def _without_blanks() -> Iterator[None]:
    from karhunen._linalg.basics.cells import CellError

    try:
        yield
    except CellError as error:
        cell = "blank" if cmath.isnan(error.value) else error.value
        raise DataError(
            f"{error.where}: the cell is {cell}, and reduce needs a "
            "number in every cell. Correct it, or estimate blanks first with `karhunen impute`."
        ) from None
