"""A command's figures, and its report, which names its data and can be repeated."""

import shlex
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from karhunen._cli.flags import FigureFlags
from karhunen.errors import FileError, ParameterError

ARGUMENTS: ContextVar[tuple[str, ...]] = ContextVar("arguments", default=())


def check_figures(flags: FigureFlags, report: Path | None) -> None:
    """Refuse, before any work, flags that would have no effect or could not be followed."""
    given = [name for name, value in vars(flags).items() if value != getattr(FigureFlags, name)]
    idle = [name for name in given if not report or name.startswith("figure_")]
    if idle and not flags.figures:
        other = "" if idle[0].startswith("figure_") else " or --report FILE"
        raise ParameterError(f"--{idle[0].replace('_', '-')} needs --figures FOLDER{other}.")
    if flags.figures and flags.figures.is_file():
        raise FileError(f"--figures takes a folder, and {flags.figures} is a file.")
    if flags.palette:
        from karhunen._drawing.palettes import palette_of

        palette_of(flags.palette)


def _steering(flags: FigureFlags) -> Any:
    from karhunen.plot._gallery import Steering

    return Steering(flags.axes, flags.color, flags.shape, flags.palette)


def figures_of(result: Any, flags: FigureFlags, folder: Path, inputs: list[str]) -> Path:
    from karhunen._cli.outputs import check_outputs
    from karhunen.plot._gallery import gallery
    from karhunen.plot._journal import figure_files, write_figures

    exhibits = gallery(result, _steering(flags))
    if folder.is_dir():
        check_outputs(figure_files(exhibits, folder, flags.figure_format), inputs)
    return write_figures(exhibits, folder, flags.figure_format, flags.figure_width)


def report_of(result: Any, path: Path, file: str | None, flags: FigureFlags | None = None) -> Path:
    from karhunen._report.report import write_report

    title = Path(file).name if file and file != "-" else None
    command = shlex.join(["karhunen", *ARGUMENTS.get()])
    return write_report(result, path, title, _steering(flags or FigureFlags()), command)
