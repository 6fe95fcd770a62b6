"""Progress bars, on standard error and only on a terminal."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import count
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import Progress

T = TypeVar("T")


class Watch:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def blocks(
        self, blocks: Iterable[T], title: str, total: int | None, axis: int = 0
    ) -> Iterator[T]:
        """Pass on blocks or arrays, and count their rows or columns."""
        task = self._progress.add_task(title, total=total)
        for block in blocks:
            yield block
            cells: Any = getattr(block, "values", block)
            self._progress.advance(task, cells.shape[axis])
        self._progress.remove_task(task)

    def over(self, files: Any, title: str) -> Any:
        """Return the source with each of its passes counted."""
        passes = count(1)

        def counted(read: Any, total: int | None, axis: int) -> Any:
            return read and (
                lambda: self.blocks(read(), f"{title}, pass {next(passes)}", total, axis)
            )

        columns = counted(files.read_columns, files.n_columns, 1)
        return replace(files, read=counted(files.read, files.n_rows, 0), read_columns=columns)

    @contextmanager
    def waiting(self, title: str) -> Iterator[None]:
        task = self._progress.add_task(title, total=None)
        yield
        self._progress.remove_task(task)


@contextmanager
def watched() -> Iterator[Watch]:
    console = Console(stderr=True)
    progress = Progress(console=console, transient=True)
    with progress if sys.stderr.isatty() else nullcontext():
        yield Watch(progress)
