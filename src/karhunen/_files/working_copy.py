"""The temporary copy of a file that is too slow to parse on every pass."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from karhunen._files.file_source import watch_files
from karhunen._sources.scratch import Scratch, no_room
from karhunen.errors import FileError


class WorkingCopy(Scratch):
    """A folder that is made from some files, and goes with the last source that uses it."""

    def __init__(self, originals: list[Path]) -> None:
        self._check = watch_files(originals)

    def check_unchanged(self) -> None:
        """Raise if the originals have changed. Whatever holds this method keeps the folder."""
        self._check()


@contextmanager
def working_copy(originals: list[Path]) -> Iterator[WorkingCopy]:
    """Yield a folder to fill from these files. It is removed at once if that fails."""
    copy = WorkingCopy(originals)
    try:
        folder = copy.folder
        try:
            yield copy
            copy.check_unchanged()
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    except OSError as error:
        raise FileError(no_room(str(originals[0]), error)) from None
