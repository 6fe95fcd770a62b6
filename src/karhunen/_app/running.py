"""In a worker: a run of a setup's command, and the files that it gives."""

import csv
import io
import shutil
import time
from contextlib import redirect_stderr, redirect_stdout, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from rich.progress import Progress, TaskID

from karhunen._app.commands import Command, command_of
from karhunen._app.downloads import IN_PLACE, downloads_of
from karhunen._app.notices import Notice
from karhunen._app.python_code import python_for, python_of_command
from karhunen._app.records import Outcome
from karhunen._app.setup import Setup
from karhunen._app.workers import tell_stage
from karhunen._cli.commands.analysis import deliver
from karhunen._cli.inputs import INPUTS
from karhunen._files.models.archive import load
from karhunen._messages import percent
from karhunen._results.outline import Outline
from karhunen._results.result import as_read

_SHARES, _ROWS, _COLUMNS = 3, 50, 30
_last_run: dict[str, Any] = {}
"""One result. The files of any other run are made by repeating it, which gives the same numbers."""


class _Passes(Progress):
    """Tells the server how far a pass over a file has got."""

    _told = 0.0

    def advance(self, task_id: TaskID, advance: float = 1) -> None:
        super().advance(task_id, advance)
        if (now := time.monotonic()) > self._told + 0.2:
            task, self._told = self.tasks[-1], now
            tell_stage(task.description, task.completed / task.total if task.total else None)


def run(setup: Setup, folder: Path) -> Outcome:
    if setup.model:
        return _apply(setup, folder)
    with command_of(setup) as command:
        result, python = _analyse(command)
        outline = Outline.of(result.findings, result.notes)
        figures = {"Rows": f"{result.n_rows:,}", "Columns": f"{len(result.active_columns):,}"}
        figures["Components"] = str(result.model.n_components_)
        if "proportion" in result.tables.get("components", ()):
            shares = as_read(result, "components")["proportion"].dropna().head(_SHARES)
            figures |= {f"Share of axis {j}": percent(x) for j, x in enumerate(shares, 1)}
        findings, cautions = ([*map(command.say, x)] for x in (outline.main, outline.cautions))
        return Outcome(
            findings,
            cautions,
            figures,
            python or python_of_command(setup),
            command.reword([*result.findings, *result.notes]),
        )


def _analyse(command: Command) -> tuple[Any, str]:
    """Return the result, and any Python that repeats it."""
    _last_run.clear()
    tell_stage("Reading the data")
    job = command.job()
    data, samples = command.read(job)
    model, roles = job.prepare(data, samples)
    tell_stage("Analysing")
    result = job.analyse(data, model, roles, _Passes(disable=True))
    _last_run.update(setup=command.setup, result=result)
    return result, python_for(job, data, model, roles, result)


def _apply(setup: Setup, folder: Path) -> Outcome:
    tell_stage("Applying the model")
    with command_of(setup):
        has_report = "check" in INPUTS[load(setup.model)._method.command.reads].main
    table, report = (folder / downloads_of(setup)[kind].name for kind in ("csv", IN_PLACE))
    flags, printed = ["--out", str(table), *["--report", str(report)] * has_report], io.StringIO()
    with command_of(setup, flags) as command:
        with redirect_stdout(printed), redirect_stderr(printed):
            command.run()
        lines = [
            x.removeprefix("note: ")
            for x in printed.getvalue().splitlines()
            if not x.startswith("wrote: ")
        ]
        with table.open(encoding="utf-8-sig", newline="") as file:
            rows = [
                [x[0], *map(_rounded, x[1:_COLUMNS])] for x in islice(csv.reader(file), _ROWS + 1)
            ]
        findings, python = list(map(command.say, lines)), python_of_command(setup)
        return Outcome(
            findings, command.warnings, {}, python, command.reword(lines), has_report, rows
        )


def _rounded(cell: str) -> str:
    with suppress(ValueError):
        return f"{float(cell):.5g}" if "." in cell else cell
    return cell


def write(setup: Setup, kind: str, folder: Path) -> tuple[Path, list[Notice]]:
    """Make one of a run's downloads. Return it, with any warnings about it."""
    download = downloads_of(setup)[kind]
    path = folder / download.name
    if setup.model and path.exists():  # The run itself has written it.
        return path, []
    target = path.with_suffix("") if path.suffix == ".zip" else path
    shutil.rmtree(target, ignore_errors=True)  # What a cancelled try has left.
    with command_of(setup, [*download.flags, str(target)]) as command:
        if setup.model:
            command.run()
            return path, []
        result = _last_run["result"] if _last_run.get("setup") == setup else _analyse(command)[0]
        tell_stage(download.stage)
        job, known = command.job(), command.warnings
        deliver(result, job.method, job.output, job.figures, job.inputs)
        if target != path:
            shutil.make_archive(str(target), "zip", target)
        return path, [warning for warning in command.warnings if warning not in known]
