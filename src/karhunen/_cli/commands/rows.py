"""Commands whose result is one table with a row for each row of the file."""

import json as jsonlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from karhunen._cli import flags
from karhunen._cli.reporting import report_of
from karhunen._cli.terminal import print_csv, tell
from karhunen._files.reading.options import ReadOptions
from karhunen._text import printable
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
    samples: str | None = None,
    json: bool = False,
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
        The new rows; - for standard input. Columns are matched by name.
    out
        Write to this .csv, .xlsx or .parquet file, in place of CSV on standard output. A large
        file's scores are written block by block, also as .npy or .safetensors.
    report
        For a monitor: write the control charts, and each episode of alarms with its causes, to
        this HTML file.
    samples
        A second file with further columns that the model needs, matched by row label.
    json
        Print one JSON object in place of CSV.
    """
    from karhunen._analysis.application import applied, checked_result
    from karhunen._cli.inputs import INPUTS
    from karhunen._cli.outputs import check_outputs
    from karhunen._cli.tables import labelled, read_samples
    from karhunen._files.atomic import checked_suffix
    from karhunen._files.export import TABLE_SUFFIXES
    from karhunen._files.models.archive import load
    from karhunen._tables.samples import with_samples
    from karhunen._tables.study import Roles

    check_outputs([out, report], [file, str(model)])
    fitted, layout = load(model), layout or flags.LayoutFlags()
    scores, reading = scores or flags.ScoreFlags(), reading or ReadOptions()
    if reading.vector is None and Path(file).suffix.lower() in (".parquet", ".h5ad", ".zarr"):
        reading = replace(reading, vector=fitted._vector)
    needs_table = bool(json or report or samples or layout.transpose)
    if _streamed(fitted, file, None if needs_table else out, scores, layout, reading):
        return
    if _is_for_blocks(scores, out):
        raise ParameterError(
            "--keep, --dtype, .npy and .safetensors are for the scores of a table of numbers, "
            "written with --out and without --json, --report or --transpose."
        )
    if out:
        checked_suffix(out, TABLE_SUFFIXES)
    data = INPUTS[fitted._method.command.reads]().read(file, layout, reading)
    notes = list(getattr(data, "attrs", {}).get("notes", ()))
    if samples:
        sheet = read_samples(samples, ReadOptions())[0]
        data = with_samples(data, Roles(labels=layout.labels, samples=sheet))[0]
    if hasattr(data, "set_axis"):
        data = labelled(data, layout.labels, fitted._label_column)
    table, own_notes = applied(fitted, data)
    if report:
        result = checked_result(fitted, data, notes)
        tell("wrote", [report_of(result, report, file)])
        own_notes += result.findings[1:]
    if out or json or not report:
        _deliver(table.rename_axis(table.index.name or "row"), notes + own_notes, out, json)
    else:
        tell("note", notes)
        print(*map(printable, result.findings), sep="\n")


def _is_for_blocks(scores: flags.ScoreFlags, out: Path | None) -> bool:
    from karhunen._files.writing.scores import BARE_SUFFIXES

    return scores != flags.ScoreFlags() or bool(out and out.suffix.lower() in BARE_SUFFIXES)


def _streamed(
    model: Any,
    file: str,
    out: Path | None,
    scores: flags.ScoreFlags,
    layout: flags.LayoutFlags,
    reading: ReadOptions,
) -> bool:
    """Write the scores block by block, if that is possible and the file or a flag calls for it."""
    from karhunen._cli.progress import watched
    from karhunen._cli.streaming import Job, without_blanks
    from karhunen._files.scan import is_annotated
    from karhunen._models.base.estimator import Transformer

    is_plain = type(model)._apply is Transformer._apply and not model._method.needs.takes_text
    if not (out and is_plain and out.suffix.lower() != ".xlsx"):
        return False
    is_asked = _is_for_blocks(scores, out) or is_annotated(file) or reading.vector is not None
    if not (is_asked or _is_large(file, model)):
        return False
    job = Job.of(file, out, scores, reading)
    job = job if is_asked else job.labelled_once(layout.labels, model._label_column)
    with watched() as watch, without_blanks("this model"):
        job.write(job.scores(model, watch), job.files.count_rows(), watch)
    tell("note", job.notes)
    tell("wrote", [out])
    return True


def _is_large(file: str, model: Any) -> bool:
    """Blanks that are estimated beforehand, and answers in words, need the file read whole."""
    from karhunen._files.reading.shards import find_paths

    if file == "-" or model._blank_estimator is not None or model._levels:
        return False
    paths = [path for path in find_paths(file) if path.suffix.lower() in _IN_BLOCKS]
    return sum(path.stat().st_size for path in paths) > _LARGE_FILE


def impute(
    file: str,
    /,
    *,
    n_components: flags.Components = None,
    scale: flags.Switch = True,
    exclude: tuple[str, ...] = (),
    out: Path | None = None,
    json: bool = False,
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
    exclude
        Columns to neither use nor fill in.
    out
        Write to this .csv, .xlsx or .parquet file, in place of CSV on standard output.
    json
        Print one JSON object in place of CSV.
    """
    import pandas as pd

    from karhunen._analysis.completion import completed_table
    from karhunen._cli.tables import read, roles_of
    from karhunen._files.reading.inference.written import restored
    from karhunen._models.pca.estimator import PCA

    _check(out, [file])
    layout = layout or flags.LayoutFlags()
    written: list[pd.DataFrame] = []
    frame = read(file, layout, reading or ReadOptions(), written)
    model = PCA(n_components, scale=bool(scale), missing="impute" if n_components else "impute_cv")
    table, notes = completed_table(
        frame, model, roles_of(frame, layout, flags.RoleFlags(exclude=exclude))
    )
    cells = table
    if written and sum(map(len, written)) == len(frame):
        is_typed = out is not None and out.suffix.lower() != ".csv"
        cells = restored(table, frame, pd.concat(written), is_typed)
    _deliver(table, notes, out, json, own_cells=cells)


def _check(out: Path | None, inputs: list[str]) -> None:
    from karhunen._cli.outputs import check_outputs
    from karhunen._files.atomic import checked_suffix
    from karhunen._files.export import TABLE_SUFFIXES

    if out:
        checked_suffix(out, TABLE_SUFFIXES)
        check_outputs([out], inputs)


def _deliver(
    table: Any, notes: list[str], out: Path | None, json: bool, own_cells: Any = None
) -> None:
    """`own_cells` is the table as the user wrote it, if it is the user's."""
    from karhunen._cli.summary import plain
    from karhunen._files.export import write_table
    from karhunen._files.writing.text import harmless, inert

    cells, index, guard = (
        (table, True, inert) if own_cells is None else (own_cells, False, harmless)
    )
    if out:  # First, so that a closed pipe does not cost the file.
        write_table(cells, out, index, guard)
    tell("note", notes)
    tell("wrote", [out] if out else [])
    if json:
        print(jsonlib.dumps({"n_rows": len(table), **plain(table), "notes": notes}))
    elif not out:
        print_csv(cells, index, guard)
