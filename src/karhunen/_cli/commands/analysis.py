"""The command that every method shares: read, analyse, print, write."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import field, make_dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from karhunen._catalogue import COMMANDS
from karhunen._cli import flags
from karhunen._cli.inputs import INPUTS
from karhunen._cli.inputs.single_table import Input
from karhunen._cli.job import Job
from karhunen._cli.reporting import check_figures, figures_of, report_of
from karhunen._cli.terminal import tell
from karhunen._files.atomic import write_together
from karhunen.errors import ParameterError


def _hint(flag: dict[str, Any]) -> Any:
    """Return the annotation by which cyclopts reads one of a method's flags."""
    hint, reading = flags.CONVERTERS[flag["reads"]]
    if choices := flag.get("choices"):
        hint = Literal[tuple(choices)] | None
    is_switch = flag["reads"] in ("bool", "scaling") and flag["default"] is not False
    shown = Parameter(
        name=flag.get("names"),
        negative_bool="no-" if is_switch else (),
        show_default=flag["default"] is not None and flag["default"] is not False,
    )
    return Annotated[hint, reading, shown]


def _default(flag: dict[str, Any]) -> Any:
    """Return a flag's default. False would make a switch of a flag that takes a value."""
    takes_value = flag["reads"] not in ("bool", "scaling")
    return None if takes_value and flag["default"] is False else flag["default"]


@cache
def _flags_of(command: str) -> type[Input]:
    """Return the dataclass of the input's flags and the method's. Its docstring is their help."""
    listed = COMMANDS[command]
    own = [(name, _hint(x), field(default=_default(x))) for name, x in listed["flags"].items()]
    kind = make_dataclass("Flags", own, bases=(INPUTS[listed["reads"]],), frozen=True, kw_only=True)
    helps = (f"{name}\n    {text}" for name, text in listed["help"].items())
    kind.__doc__ = "\n".join(["\nParameters", "----------", *helps])
    kind.__module__ = __name__  # Or cyclopts takes it for a class of Python's own.
    return kind


def build_job(command: str, file: str, **groups: Any) -> Job:
    """Return the job of a method's command, from the groups of flags that cyclopts has read."""
    given = {name: flags for name, flags in groups.items() if flags is not None}
    return Job(command, file, given.pop("method", None) or _flags_of(command)(), **given)


def __getattr__(name: str) -> Callable[..., None]:
    """Return a method's command. cyclopts asks for it by name, as an attribute of this module."""
    if name not in COMMANDS:
        raise AttributeError(name)
    kind, listed = _flags_of(name), COMMANDS[name]

    def command(
        file: str,
        /,
        *,
        method: Any = None,
        layout: flags.Layout = None,
        roles: flags.Roles = None,
        output: flags.Output = None,
        figures: flags.Figures = None,
        reading: flags.Reading = None,
    ) -> None:
        groups = {"layout": layout, "roles": roles, "output": output, "figures": figures}
        run(build_job(name, file, method=method, reading=reading, **groups))

    command.__annotations__["method"] = Annotated[kind | None, Parameter(name="*", group="Method")]
    for group in () if kind.is_table else ("layout", "roles", "reading"):
        command.__annotations__[group] = Annotated[None, Parameter(parse=False)]
    command.__doc__ = f"{listed['summary']}\n\nParameters\n----------\nfile\n    {kind.file_help}"
    return command


def run(job: Job) -> None:
    """Run a method's command: check the outputs, read, analyse and deliver."""
    from karhunen._cli.outputs import check_outputs, files_read, is_model
    from karhunen._files.annotated_files import is_annotated
    from karhunen._files.atomic import check_suffix
    from karhunen._files.folders import check_replaceable
    from karhunen._files.writing.workbook import is_workbook

    method, output, figures, inputs = job.method, job.output, job.figures, job.inputs
    if output.report:
        check_suffix(output.report, (".html", ".htm"))
    check_figures(figures, output.report)
    workbook = output.out if output.out and is_workbook(output.out) else None
    if output.with_data and not output.report:
        raise ParameterError("--with-data is for the report. Add --report FILE.html.")
    folders = [None if workbook else output.out, figures.figures]
    files = [output.report, output.save, workbook, *method.further_outputs()]
    check_outputs(files, files_read(inputs), output.force, "tables", folders)
    check_replaceable(output.save, is_model, output.force)
    for path in method.further_outputs():
        check_replaceable(path, method.is_own_output, output.force)
    with _loading_meanwhile() if method.is_table and not is_annotated(job.file) else nullcontext():
        data, samples = job.read()
    result = job.analyse(data, *job.prepare(data, samples))
    deliver(result, method, output, figures, inputs)


@contextmanager
def _loading_meanwhile() -> Iterator[None]:
    """Import scikit-learn on another thread, as that takes about as long as reading a large table.

    Only the readers of tables are sure to import none of the same packages at the same time.
    """
    # Two threads that each save and restore the filters of warnings could leave one behind.
    with warnings.catch_warnings(), ThreadPoolExecutor(1) as pool:
        pool.submit(import_module, "sklearn.base")
        yield


def deliver(
    result: Any,
    method: Input,
    output: flags.OutputFlags,
    figures: flags.FigureFlags,
    inputs: list[str],
) -> None:
    """Write the files and then print, so that a closed pipe costs none of them."""
    import karhunen as kh
    from karhunen._cli.outputs import files_read
    from karhunen._cli.summary import as_json, as_text

    with write_together(files_read(inputs)):
        written = [kh.export(result, output.out, force=output.force)] if output.out else []
        if figures.figures:
            written.append(figures_of(result, figures, figures.figures, output.force))
        written += [kh.save(result, output.save)] if output.save else []
        written += method.write(result)
        if output.report:
            paths: list[str | Path] = [*inputs, *written, output.report]
            written.append(report_of(result, output.report, paths, figures, output.with_data))
    try:
        print(as_json(result) if output.json else as_text(result, output.tables), flush=True)
    finally:
        tell("note", [note for note in result.notes if note not in result.findings])
        tell("wrote", written)
