"""Progress bars, on standard error and only on a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import count
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import Progress

T = TypeVar("T")


def _count_rows(block: Any) -> int:
    return int(getattr(block, "values", block).shape[0])


class Watch:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def blocks(
        self,
        blocks: Iterable[T],
        title: str,
        total: int | None,
        size_of: Callable[[Any], int] = _count_rows,
    ) -> Iterator[T]:
        """Pass on blocks or arrays, and count their rows, or what `size_of` gives."""
        task = self._progress.add_task(title, total=total)
        for block in blocks:
            yield block
            self._progress.advance(task, size_of(block))
        self._progress.remove_task(task)

    def over(self, files: Any, title: str) -> Any:
        """Return the source with each of its passes counted."""
        titles = (f"{title}, pass {number}" for number in count(1))

        def read() -> Iterator[Any]:
            return self.blocks(files.read(), next(titles), files.n_rows)

        def watch(bands: Iterable[T], n_bands: int) -> Iterator[T]:
            return self.blocks(bands, next(titles), n_bands, lambda _: 1)

        return replace(files, read=read, packed=files.packed and replace(files.packed, watch=watch))

    @contextmanager
    def waiting(self, title: str) -> Iterator[None]:
        task = self._progress.add_task(title, total=None)
        yield
        self._progress.remove_task(task)


@contextmanager
def watched(progress: Progress | None = None) -> Iterator[Watch]:
    if progress is None:
        progress = Progress(console=Console(stderr=True), transient=True)
    with progress if sys.stderr.isatty() else nullcontext():
        yield Watch(progress)
