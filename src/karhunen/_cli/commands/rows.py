"""Commands whose result is one table with a row for each row of the file."""

import json as jsonlib
from pathlib import Path
from typing import Any

from karhunen._cli import flags
from karhunen._cli.terminal import print_csv, tell
from karhunen._files.reading.options import ReadOptions
from karhunen._text import printable


def apply(
    model: Path,
    file: str,
    /,
    *,
    out: Path | None = None,
    report: Path | None = None,
    json: bool = False,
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
        Write to this .csv, .xlsx or .parquet file, in place of CSV on standard output.
    report
        For a monitor: write the control charts, and each episode of alarms with its causes, to
        this HTML file.
    json
        Print one JSON object in place of CSV.
    """
    import karhunen as kh
    from karhunen._analysis.application import applied, checked_result
    from karhunen._cli.inputs import INPUTS
    from karhunen._cli.outputs import check_outputs
    from karhunen._cli.tables import labelled
    from karhunen._files.models.archive import load

    _check(out, [file, str(model)])
    check_outputs([out, report], [file, str(model)])
    fitted, layout = load(model), layout or flags.LayoutFlags()
    data = INPUTS[fitted._command.reads]().read(file, layout, reading or ReadOptions())
    notes = list(getattr(data, "attrs", {}).get("notes", ()))
    if hasattr(data, "columns"):
        data = labelled(data, layout.labels, fitted._label_column)
    table, own_notes = applied(fitted, data)
    if report:
        result = checked_result(fitted, data, notes)
        tell("wrote", [kh.report(result, report)])
        own_notes += result.findings[1:]
    if out or json or not report:
        _deliver(table.rename_axis(table.index.name or "row"), notes + own_notes, out, json)
    else:
        tell("note", notes)
        print(*map(printable, result.findings), sep="\n")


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
