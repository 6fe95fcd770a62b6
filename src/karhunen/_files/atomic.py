"""Files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from karhunen.errors import FileError

Location = str | os.PathLike[str]


@dataclass
class _Batch:
    finished: list[tuple[Path, Path]] = field(default_factory=list)
    """Each temporary file, and the one whose place it will take."""
    folders: list[Path] = field(default_factory=list)
    """Those made for the files, the innermost first."""


_BATCH: ContextVar[_Batch] = ContextVar("batch")


def expanded(path: Location) -> Path:
    """Return a path in which a leading ~ is the home folder."""
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path's refuses "~$lock.xlsx".


def check_writable(path: Location) -> None:
    """Refuse at once a file that could not be written after the work is done."""
    target = expanded(path).resolve()
    if not target.parent.is_dir():
        raise FileError(f"Cannot write {path}: there is no folder {Path(path).parent}. Make it.")
    if target.exists() and not target.is_file():
        raise FileError(f"Cannot write {path}: it is a folder or a device. Give a file's name.")
    if not os.access(target.parent, os.W_OK) or (
        target.exists() and not os.access(target, os.W_OK)
    ):
        raise FileError(f"Cannot write {path}: permission denied. Choose another place.")


@contextmanager
def _reported(path: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"Cannot write {path}: {error.strerror or error}.") from None


@contextmanager
def together() -> Iterator[_Batch]:
    """Replace no file until all those written within are complete."""
    if (outer := _BATCH.get(None)) is not None:
        yield outer
        return
    token = _BATCH.set(batch := _Batch())
    try:
        yield batch
        for temporary, target in batch.finished:
            with _reported(target):
                temporary.replace(target)
    finally:
        _BATCH.reset(token)
        for temporary, _ in batch.finished:
            temporary.unlink(missing_ok=True)
        for folder in batch.folders:
            with suppress(OSError):  # It stays if anything has been put in it.
                folder.rmdir()


def make_folder(path: Path) -> None:
    """Within `together`, make a folder that is taken away again if the files fail."""
    _BATCH.get().folders[:0] = [each for each in (path, *path.parents) if not each.exists()]
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"Cannot make the folder {path}: {error.strerror}.") from None


@contextmanager
def atomic(path: Location) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` if all goes well."""
    check_writable(path)
    target = expanded(path).resolve()
    temporary = target.with_name(f".{target.stem[:50]}.{secrets.token_hex(4)}.part")
    with together() as batch, _reported(path):
        try:
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            batch.finished.append((temporary, target))
        except BaseException:
            temporary.unlink(missing_ok=True)
            raise


def checked_suffix(path: Location, allowed: tuple[str, ...]) -> str:
    if (suffix := Path(path).suffix.lower()) not in allowed:
        raise FileError(f"Cannot tell how to write {path}. End its name in {' or '.join(allowed)}.")
    return suffix
