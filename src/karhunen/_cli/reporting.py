"""A command's report, which names its data and can be repeated."""

import shlex
from contextvars import ContextVar
from pathlib import Path
from typing import Any

ARGUMENTS: ContextVar[tuple[str, ...]] = ContextVar("arguments", default=())


def report_of(result: Any, path: Path, file: str | None) -> Path:
    from karhunen._report.report import write_report

    title = Path(file).name if file and file != "-" else None
    return write_report(result, path, title, shlex.join(["karhunen", *ARGUMENTS.get()]))
