"""Scores for a file of any size."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from karhunen._cli import flags
from karhunen._cli.terminal import tell
from karhunen._files.atomic import write_together
from karhunen._files.reading.options import ReadOptions
from karhunen._files.remote import is_remote, local_path
from karhunen.errors import DataError, FileError, ParameterError

if TYPE_CHECKING:
    from karhunen._analysis.neighbours import Sample
    from karhunen._cli.blockwise import Job
    from karhunen._models.pca.pca import PCA
    from karhunen._roles.codes import CodeSearch

_LARGEST_MATRIX = 1000


def reduce(
    source: str,
    out: Path,
    /,
    *,
    n_components: flags.Components,
    scale: Annotated[
        bool | Literal["pareto", "binomial"] | None, flags.CONVERTERS["scaling"][1]
    ] = None,
    center: Annotated[bool, Parameter(negative_bool="no-")] = True,
    missing: Literal["mean"] | None = None,
    clip: float | None = None,
    preprocess: tuple[str, ...] = (),
    conditions: tuple[str, ...] = (),
    protect: tuple[str, ...] = (),
    whiten: bool = False,
    normalize: bool = False,
    save: Path | None = None,
    scheduler: str | None = None,
    keep_codes: bool = False,
    force: bool = False,
    scores: flags.Scores = None,
    reading: flags.Reading = None,
) -> None:
    """Reduce a file of any size to its leading components, reading it in blocks.

    Parameters
    ----------
    source
        A .npy, CSV, Parquet or safetensors file, or a folder or pattern of them; genotypes as
        .bed, .pgen, VCF or BCF; or cells as .h5ad, .zarr, or a 10x folder, .h5 or .mtx.
    out
        Where the scores go: a .npy, .safetensors, .parquet, .csv or .h5ad file.
    n_components
        A number of components, or a share of the variance.
    scale
        Standardise the columns. By default they are only centred. Takes pareto too, and binomial,
        which is the default for genotypes.
    center
        Subtract each column's mean.
    missing
        Put blanks at their columns' means, as is always done for genotypes.
    clip
        With --scale, hold each standardised value within so much of zero.
    preprocess
        Steps that each row goes through first, in order, such as cpm,log1p,top:500 or snv.
    conditions
        Columns whose effects are regressed out first, such as batch,age.
    protect
        Columns whose effects must stay when those of the conditions are taken out.
    whiten
        Give the scores variance one.
    normalize
        Give each row's scores length one, for a search by cosine.
    save
        Write the model to this .npz file.
    scheduler
        The address of a running Dask cluster, whose workers see the files at the same paths.
    keep_codes
        Take numbers such as -999 as readings, even where they are clearly codes for missing.
    force
        Replace files that karhunen did not write, or that have been changed since. Never an input.
    """
    from karhunen._analysis.neighbours import NEIGHBOURS
    from karhunen._cli.blockwise import Job
    from karhunen._cli.outputs import check_outputs, files_read, is_model
    from karhunen._files.folders import check_replaceable
    from karhunen._models.pca.pca import PCA
    from karhunen._roles.codes import CodeSearch

    check_outputs([out, save], files_read([source]), force)
    check_replaceable(save, is_model, force)
    effects = {"conditions": conditions or None, "protect": protect or None}
    if scheduler and (conditions or protect):
        raise ParameterError("A cluster takes no conditions. Leave out --scheduler.")
    if scheduler and is_remote(source):
        raise ParameterError("A cluster reads files at their paths. Download these first.")
    source = str(local_path(source).absolute()) if scheduler else source
    reading, notes = reading or ReadOptions(), list[str]()
    job = Job.of(source, out, scores or flags.ScoreFlags(), reading)
    if scheduler and not (job.files.calls or job.files.pieces()):
        raise ParameterError(f"{source} cannot be shared out to a cluster. Leave out --scheduler.")
    if job.files.variants is not None:
        scale, missing = "binomial" if scale is None else scale, "mean"
    pca = PCA(n_components, scale=scale or False, center=center, whiten=whiten, missing=missing)
    pca.set_params(preprocess=preprocess or None, clip=clip, normalize=normalize)
    while True:
        search = None if keep_codes else CodeSearch.of(job.files)
        try:
            sample = _fit_and_write(pca, job, effects, search, save, scheduler)
            break
        except _CodeFound:  # It has spoilt the fit, which starts again with blanks in its place.
            assert search is not None
            known = reading.known.with_codes(search.conventions.column_na)
            if known == reading.known:  # This format's reader takes no codes.
                raise DataError(
                    f"{search.verdict}. Save it as NaN, or pass --keep-codes."
                ) from None
            if not missing:
                raise DataError(
                    f"{search.verdict}, and reduce needs a number in every cell. Put blanks at "
                    "their columns' means with --missing mean; or, if it is a reading, pass "
                    "--keep-codes."
                ) from None
            reading = replace(reading, known=known)
            job, notes = Job.of(source, out, job.flags, reading), notes + search.notes
    if terms := pca._schema.conditions:
        notes.append(f"The effects of {terms.words} were regressed out.")
    tell("note", dict.fromkeys(job.notes + notes))
    tell("wrote", [out, save] if save else [out])
    share = pca.explained_variance_ratio_.sum()
    print(
        f"Reduced {pca.n_samples_:,} rows from {pca.n_features_in_:,} columns to "
        f"{pca.n_components_:,}, which hold {share:.2%} of the variance."
    )
    if kept := sample.survival(by_cosine=normalize):
        shares = ", ".join(f"{share:.0%} at k = {count:,}" for count, share in kept.items())
        print(
            f"Of the {NEIGHBOURS} nearest neighbours by {'cosine' if normalize else 'distance'}, "
            f"among {sample.size:,} rows, these survive: {shares}."
        )


class _CodeFound(Exception):
    """The file has a clear code for missing, which was read as a number."""


def _fit_and_write(
    pca: "PCA",
    job: "Job",
    effects: dict[str, Any],
    search: "CodeSearch | None",
    save: Path | None,
    scheduler: str | None,
) -> "Sample":
    """Return a sample of the rows with their scores. Codes are sought first, and while scoring."""
    from karhunen._analysis.neighbours import Sample
    from karhunen._cli.blockwise import without_blanks
    from karhunen._cli.progress import watched
    from karhunen._files.models import archive
    from karhunen._roles.lookalikes import matrix_doubt
    from karhunen._sources.cluster import ScatteredSource

    files, scattered = job.files, None
    if search is not None:
        search.add(next(iter(files.read())))
        if search.conventions.has_codes:
            raise _CodeFound
    with (
        write_together(),
        _connected(scheduler) as client,
        watched() as watch,
        without_blanks("reduce"),
    ):
        if client is not None and files.calls:  # Each pass is shared out by variants.
            if not all(client.run(os.path.exists, files.calls.path).values()):
                raise FileError(
                    f"Some workers cannot see {files.calls.path}, which has the calls of "
                    f"{files.paths[0].name}. Put a .bed, or else TMPDIR, in a shared folder."
                )
            n_tasks = max(sum(client.nthreads().values()), 1)
            files = replace(files, packed=replace(files.calls, n_tasks=n_tasks))
            job = replace(job, files=files)
        if client is None or files.calls:
            is_uncounted = client is not None or files.nearest() is not files
            with watch.waiting("Fitting") if is_uncounted else nullcontext():
                pca.fit(watch.over(files, "Fitting"), **effects)
        else:
            with watch.waiting("Fitting on the cluster"):
                pca.fit(scattered := ScatteredSource.of(files, files.pieces()))
        sample = Sample(pca.n_samples_, files.n_columns)
        is_square = pca.n_samples_ == files.n_columns <= _LARGEST_MATRIX
        if is_square and (doubt := matrix_doubt(files.collect().dense())):
            tell("warning", [doubt])
        # Neighbours in the file's own units mean little once those have been changed.
        blocks = (
            job.scores(pca, watch, None if pca.scale or pca.preprocess else sample, search)
            if scattered is None
            else scattered.in_order(pca.transform, client)
        )
        job.write(blocks, pca.n_samples_, watch)
        if search is not None and search.conventions.has_codes:
            raise _CodeFound
        # Embeddings have no codes, and their queries should not pay for a search.
        is_table = search is not None and files.columns and not (job.vector or scheduler)
        is_table = is_table and not effects["conditions"]
        if save:
            archive.save(
                pca._with_schema(ranges=search.ranges) if search and is_table else pca, save
            )
    return sample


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
