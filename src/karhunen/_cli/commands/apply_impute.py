"""Commands whose result is one table with a row for each row of the file."""

import json as jsonlib
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from karhunen._cli import flags
from karhunen._cli.reporting import report_of
from karhunen._cli.terminal import print_csv, tell
from karhunen._files.reading.options import ReadOptions
from karhunen._messages import printable
from karhunen.errors import ParameterError

_LARGE_FILE = 2**28
_IN_BLOCKS = (".csv", ".tsv", ".gz", ".npy", ".parquet", ".safetensors")


def apply(
    model: Path,
    file: str,
    /,
    *,
    out: Path | None = None,
    report: Path | None = None,
    samples: flags.File = None,
    samples_reading: flags.SamplesReading = None,
    json: bool = False,
    force: bool = False,
    scores: flags.Scores = None,
    layout: flags.Layout = None,
    reading: flags.Reading = None,
) -> None:
    """Give new rows their scores or predictions, or a monitor's alarms and their causes.

    Parameters
    ----------
    model
        A file from --save.
    file
        The new rows; - for standard input. Columns are matched by name, and read as in the fit.
    out
        Write to this .csv, .xlsx or .parquet file, in place of CSV on standard output. A large
        file's scores are written block by block, also as .npy, .safetensors or .h5ad.
    report
        For a monitor: write the control charts, and each episode of alarms with its causes, to
        this HTML file.
    samples
        A second file with further columns that the model needs, matched by row label.
    json
        Print one JSON object in place of CSV.
    force
        Replace files that karhunen did not write, or that have been changed since. Never an input.
    """
    import pandas as pd

    from karhunen._analysis.application import apply_model, arrange_like_fit, monitor_result
    from karhunen._cli.inputs import INPUTS
    from karhunen._cli.loading import read_samples
    from karhunen._cli.outputs import check_outputs, files_read
    from karhunen._files.atomic import Batch, check_suffix, write_together
    from karhunen._files.export import TABLE_SUFFIXES, write_table
    from karhunen._files.models.archive import load
    from karhunen._files.writing.safe_csv import escape_formula
    from karhunen._roles.known_effects import about_rows
    from karhunen._roles.samples import join_samples
    from karhunen._roles.study import Roles
    from karhunen._tables.attached import notes_of

    check_outputs([out, report], files_read([file, str(model), *filter(None, [samples])]), force)
    fitted = load(model)
    layout = layout or flags.LayoutFlags()
    scores = scores or flags.ScoreFlags()
    if layout.keep_codes:
        fitted = fitted._with_schema(ranges=None)
    schema = fitted._schema
    if out:
        Batch(digests={schema.conventions.digest}).check_spares_inputs(out)
    known = schema.conventions.labelled_by(schema.label_column)
    if schema.alleles is not None:  # The model has settled which variants count.
        known = replace(known, chromosomes="all")
    reading = replace(reading or ReadOptions(), known=known)
    needs_table = bool(json or report or samples or layout.transpose)
    if _try_in_blocks(fitted, file, None if needs_table else out, scores, layout, reading):
        return
    if _is_for_blocks(scores, out):
        raise ParameterError(
            "--keep, --dtype, .h5ad, .npy and .safetensors are for the scores of a table of "
            "numbers, written with --out and without --json, --report, --transpose or answers in "
            "words."
        )
    if out:
        check_suffix(out, TABLE_SUFFIXES)
    sheet, reading = read_samples(samples, samples_reading, layout, reading)
    data = INPUTS[fitted._method.command.reads]().read(file, layout, reading)
    if sheet is not None and (about := about_rows(data)) is not None:
        data = replace(data, about_rows=join_samples(about, Roles(samples=sheet))[0])
    elif sheet is not None:
        data = join_samples(data, Roles(labels=layout.labels, samples=sheet))[0]
    if isinstance(data, pd.DataFrame):
        data = arrange_like_fit(schema, data, layout.labels)
    notes = notes_of(data)
    table, own_notes = apply_model(fitted, data)
    table = table.rename_axis(table.index.name or "row")
    written = []
    with write_together():
        if report:
            result = monitor_result(fitted, data, notes)
            paths = [file, model, report, *filter(None, [samples, out])]
            written.append(report_of(result, report, paths, flags.FigureFlags()))
        if out:
            write_table(table, out, True)
    if report and not json:
        print(*map(printable, result.findings), sep="\n", flush=True)
        tell("note", [x for x in notes + own_notes * bool(out) if x not in result.findings])
        tell("wrote", [*written, *filter(None, [out])])
        return
    if (verdict := table.attrs.get("verdict")) and not json:
        print(verdict, file=sys.stdout if out else sys.stderr, flush=True)
    tell("wrote", written)
    _announce(table, notes + own_notes, out, json)
    if not (out or json):
        print_csv(table, True, escape_formula)


def _is_for_blocks(scores: flags.ScoreFlags, out: Path | None) -> bool:
    """Whether a flag, or the kind of output, is one that only writing by blocks supports."""
    from karhunen._files.writing.scores import BARE_SUFFIXES

    suffixes = (*BARE_SUFFIXES, ".h5ad")
    return scores != flags.ScoreFlags() or bool(out and out.suffix.lower() in suffixes)


def _try_in_blocks(
    model: Any,
    file: str,
    out: Path | None,
    scores: flags.ScoreFlags,
    layout: flags.LayoutFlags,
    reading: ReadOptions,
) -> bool:
    """Write the scores block by block, if the job allows and calls for it. Say whether it did."""
    from karhunen._cli.blockwise import Job, without_blanks
    from karhunen._cli.progress import watched
    from karhunen._files.annotated_files import is_annotated
    from karhunen._models.base.estimator import Transformer
    from karhunen._tables.preprocessing.steps import series_steps

    is_plain = type(model)._apply is Transformer._apply and not model._method.needs.takes_text
    is_plain &= not series_steps(model._schema.steps)
    if not (out and is_plain and not model._schema.levels and out.suffix.lower() != ".xlsx"):
        return False
    has_vectors = model._schema.conventions.vector is not None
    is_listed = bool(reading.vector) or (has_vectors and Path(file).suffix.lower() == ".parquet")
    is_asked = is_listed or _is_for_blocks(scores, out)
    if (model._adds_columns or model._schema.conditions) and not is_asked:
        return False
    if not ((is_asked := is_asked or is_annotated(file)) or _is_large(file, model)):
        return False
    known = reading.known.labelled_by(layout.labels)
    known = known.with_kinds(dict.fromkeys(model._schema.columns or (), "measured"))
    job = Job.of(file, out, scores, replace(reading, known=known))
    job = job if is_asked else job.labelled_once(layout.labels, model._schema.label_column)
    with watched() as watch, without_blanks("this model"):
        job.write(job.scores(model, watch), job.files.count_rows(), watch)
    tell("note", job.notes)
    tell("wrote", [out])
    return True


def _is_large(file: str, model: Any) -> bool:
    """Whether the files are large enough, and in a form, to be scored block by block."""
    from karhunen._files.reading.shards import find_paths

    if file == "-" or model._schema.conventions.is_transposed:
        return False
    paths = [path for path in find_paths(file) if path.suffix.lower() in _IN_BLOCKS]
    return sum(path.stat().st_size for path in paths) > _LARGE_FILE


def impute(
    file: str,
    /,
    *,
    n_components: flags.Components = None,
    scale: flags.Switch = True,
    columns: tuple[str, ...] = (),
    exclude: tuple[str, ...] = (),
    out: Path | None = None,
    json: bool = False,
    force: bool = False,
    layout: flags.Layout = None,
    reading: flags.Reading = None,
) -> None:
    """Estimate a table's missing numbers, and keep every other value.

    Parameters
    ----------
    file
        The table; - for standard input.
    n_components
        How many components to estimate from. By default, as many as best predict known cells.
    scale
        Standardise the columns.
    columns
        The only columns to use and fill in.
    exclude
        Columns to neither use nor fill in.
    out
        Write to this .csv, .xlsx or .parquet file, in place of CSV on standard output.
    json
        Print one JSON object in place of CSV.
    force
        Replace files that karhunen did not write, or that have been changed since. Never an input.
    """
    from karhunen._analysis.completion import estimated_cells
    from karhunen._cli.loading import read, roles_of
    from karhunen._cli.outputs import check_outputs, files_read
    from karhunen._files.atomic import check_suffix
    from karhunen._files.completed import CompletedTable
    from karhunen._files.export import TABLE_SUFFIXES
    from karhunen._files.writing.safe_csv import escape_user_formula
    from karhunen._models.pca.pca import PCA

    if out:
        check_suffix(out, TABLE_SUFFIXES)
        check_outputs([out], files_read([file]), force)
    layout, originals = layout or flags.LayoutFlags(), list[Any]()
    frame = read(file, layout, reading or ReadOptions(), originals)
    model = PCA(n_components, scale=bool(scale), missing="impute" if n_components else "impute_cv")
    roles = roles_of(frame, layout, flags.RoleFlags(columns=columns, exclude=exclude))
    estimates, notes = estimated_cells(frame, model, roles)
    completed = CompletedTable(frame, estimates, originals)
    if layout.transpose and out and out.suffix.lower() == ".xlsx":
        notes.append("Only the table was written, as it was turned.")
    notes += completed.write(out) if out else []  # First, so that a closed pipe does not cost it.
    _announce(completed.table, notes, out, json)
    if not (out or json):
        print_csv(completed.as_text(), False, escape_user_formula)


def _announce(table: Any, notes: list[str], out: Path | None, json: bool) -> None:
    """Print the notes, the file that was written and, if it was asked for, the JSON."""
    from karhunen._cli.summary import plain

    tell("note", notes)
    tell("wrote", [out] if out else [])
    if json:
        print(jsonlib.dumps({"n_rows": len(table), **plain(table), "notes": notes}))
