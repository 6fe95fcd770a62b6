"""A command's figures, and its report, which names its data and can be repeated."""

from collections.abc import Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from karhunen._cli.flags import FigureFlags
from karhunen._messages import command_line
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
        from karhunen._drawing.colouring import palette_of

        palette_of(flags.palette)


def _steering(flags: FigureFlags) -> Any:
    from karhunen.plot._gallery import Steering

    return Steering(flags.axes, flags.color, flags.shape, flags.palette)


def figures_of(result: Any, flags: FigureFlags, folder: Path, force: bool) -> Path:
    from karhunen.plot._gallery import gallery
    from karhunen.plot._journal import write_figures

    exhibits = gallery(result, _steering(flags))
    return write_figures(result, exhibits, folder, flags.figure_format, flags.figure_width, force)


def report_of(
    result: Any,
    path: Path,
    paths: Sequence[str | Path],
    flags: FigureFlags,
    with_data: bool = False,
) -> Path:
    """Write the report. `paths` are all that the command names, with any data file first."""
    from karhunen._files.atomic import expand_home, file_name
    from karhunen._report.report import write_report

    names = {expand_home(each): file_name(each) or "FOLDER" for each in paths if each != "-"}
    words = []
    for word in ARGUMENTS.get():
        flag, equals, value = word.partition("=") if word.startswith("--") else ("", "", word)
        is_path = bool(value) and expand_home(value) in names
        words.append(f"{flag}{equals}{names[expand_home(value)]}" if is_path else word)
    title = file_name(paths[0]) if isinstance(paths[0], str) and paths[0] != "-" else None
    command = command_line(["karhunen", *words])
    return write_report(result, path, title, _steering(flags), with_data, command)
