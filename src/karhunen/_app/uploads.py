"""The user's files, as copies in the private folder.

Each change makes a new folder of links, so an earlier run keeps the files that it had, and every
file goes by its own name in messages and commands.
"""

import os
import re
import shutil
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from karhunen.errors import FileError, LimitError

LIMIT_GB = 4
LIMIT = LIMIT_GB * 2**30
TOO_LARGE = f"The workbench takes up to {LIMIT_GB} GB at a time. The command line reads any size."
_UNSAFE = re.compile(r'^[-~]|^\.*$|[\\:<>"|?*\x00-\x1f\ud800-\udfff]')
"""What would make a name a flag, a pattern or a way out of the folder, or what Windows forbids."""


def plain_path(name: str) -> Path:
    return Path(*(_UNSAFE.sub("_", part) for part in name.split("/")))


def check_room(size: int, folder: Path) -> None:
    if size > LIMIT:
        raise LimitError(TOO_LARGE)
    if size > shutil.disk_usage(folder).free:
        raise LimitError(f"The disk that holds {tempfile.gettempdir()} has no room for a copy.")


async def receive(chunks: AsyncIterator[bytes], size: int, batch: Path, name: str) -> None:
    """Write a file as it arrives. If any of a batch fails, all of it is removed."""
    path = batch / plain_path(name)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        check_room(size, batch)
        with path.open("xb") as file:
            async for chunk in chunks:
                file.write(chunk)
    except BaseException:
        shutil.rmtree(batch, ignore_errors=True)
        raise


def spare(batch: Path, data: str) -> None:
    """Rename a further file that has the data's name, and would replace it."""
    if data and (path := batch / data).exists():
        path.rename(batch / f"other-{data}")


def adopt(batch: Path, earlier: Path | None) -> tuple[str, ...]:
    """Link into a folder of new files those that it does not replace, and return all the names."""
    if not batch.is_dir():
        raise FileError("No file arrived. Choose it again.")
    for path in earlier.iterdir() if earlier else ():
        if not (link := batch / path.name).exists():
            if path.is_dir():
                shutil.copytree(path, link, copy_function=os.link)
            else:
                os.link(path, link)
    return tuple(sorted(path.name for path in batch.iterdir()))
