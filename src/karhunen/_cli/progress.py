"""Progress bars, on standard error and only on a terminal."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

T = TypeVar("T")


class Watch:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def blocks(self, blocks: Iterable[T], title: str, n_rows: int | None) -> Iterator[T]:
        """Pass on blocks of rows, or arrays of them, and count them."""
        task = self._progress.add_task(title, total=n_rows)
        for block in blocks:
            yield block
            self._progress.advance(task, len(getattr(block, "values", block)))  # type: ignore[arg-type]
        self._progress.remove_task(task)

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
