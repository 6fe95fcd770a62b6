"""Paths, and files that appear whole or not at all, and all together or none."""

import hashlib
import io
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from karhunen._sources.addresses import is_address, name_in
from karhunen.errors import FileError

Location = str | os.PathLike[str]
_ENDS = 2**20
"""In bytes."""
_IN_USE = (5, 32)
"""Windows's errors for replacing, and for moving, a file that is open."""
_CLOSE_IT = "Close it in any program that has it open, or give another name."


@dataclass
class Batch:
    inputs: list[Path] = field(default_factory=list)
    """The files that are read, and so are never replaced or removed."""
    digests: set[str] = field(default_factory=set)
    """Of the files that models were fitted on, whose paths they do not keep."""
    finished: dict[Path, Path | None] = field(default_factory=dict)
    """For each file, the temporary one that will take its place; None if it is to be removed."""
    folders: list[Path] = field(default_factory=list)
    """The folders made for the files, the innermost first."""

    def check_spares_inputs(self, path: Location) -> None:
        target = expand_home(path)
        if target.exists() and any(map(target.samefile, self.inputs)):
            raise FileError(f"{path} is an input, and will not be written over. Give another name.")
        if self.digests and target.is_file() and digest_of([target]) in self.digests:
            raise FileError(
                f"{path} holds the data of the fit, and will not be written over. Give another "
                "name."
            )

    def remove(self, path: Path) -> None:
        """Take a file away with the others' arrival, unless one of those takes its place."""
        self.check_spares_inputs(path)
        self.finished.setdefault(path.resolve(), None)


_BATCH: ContextVar[Batch] = ContextVar("batch")


def expand_home(path: Location) -> Path:
    """Return a path in which a leading ~ is the home folder."""
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path's refuses "~$lock.xlsx".


def file_name(path: Location) -> str:
    """Return a file's name without its folders, which are private; nothing for a folder itself."""
    if is_address(path):
        return name_in(str(path))
    is_folder = expand_home(path).is_dir() and Path(path).suffix.lower() != ".zarr"
    return "" if is_folder else Path(path).name


def check_writable(path: Location) -> None:
    """Refuse at once a file that could not be written after the work is done."""
    target = expand_home(path).resolve()
    if not target.parent.is_dir():
        raise FileError(f"Cannot write {path}: there is no folder {Path(path).parent}. Make it.")
    if target.exists() and not target.is_file():
        raise FileError(f"Cannot write {path}: it is a folder or a device. Give a file's name.")
    is_read_only = target.exists() and not os.access(target, os.W_OK)
    if is_read_only or not os.access(target.parent, os.W_OK):
        raise FileError(f"Cannot write {path}: permission denied. Choose another place.")
    if target.exists():
        try:
            target.open("ab").close()
        except PermissionError:  # Windows lets a program, such as Excel, lock the file it shows.
            raise FileError(f"Cannot write {path}: it is in use. {_CLOSE_IT}") from None


@contextmanager
def _reporting_failure(path: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = f" {_CLOSE_IT}" if getattr(error, "winerror", None) in _IN_USE else ""
        reason = str(error.strerror or error).rstrip(".")
        raise FileError(f"Cannot write {path}: {reason}.{advice}") from None


@contextmanager
def write_together(inputs: Iterable[Path] = ()) -> Iterator[Batch]:
    """Replace no file until all those written within are complete, and never one of `inputs`."""
    if (outer := _BATCH.get(None)) is not None:
        outer.inputs += inputs
        yield outer
        return
    token = _BATCH.set(batch := Batch(list(inputs)))
    try:
        yield batch
        _move_into_place(batch.finished)
    finally:
        _BATCH.reset(token)
        for temporary in filter(None, batch.finished.values()):
            temporary.unlink(missing_ok=True)
        for folder in batch.folders:
            with suppress(OSError):  # It stays if anything has been put in it.
                folder.rmdir()


@contextmanager
def sparing_data_of(model: Any) -> Iterator[None]:
    """Write the files within as one batch, which never replaces the file a model was fitted on."""
    with write_together() as batch:
        batch.digests |= {model._schema.conventions.digest} - {""}
        yield


def _move_into_place(finished: dict[Path, Path | None]) -> None:
    """Put finished files in place, with the old set aside to come back if any move fails."""
    set_aside, placed = {}, []
    try:
        for target in finished if len(finished) > 1 else ():
            with _reporting_failure(target):
                if target.exists():
                    set_aside[target] = target.replace(_beside(target, "old"))
        for target, temporary in finished.items():
            with _reporting_failure(target):
                placed += [temporary.replace(target)] if temporary else []
    except BaseException:
        for target in placed:
            target.unlink(missing_ok=True)
        for target, old in set_aside.items():
            old.replace(target)
        raise
    for old in set_aside.values():
        old.unlink()


def _beside(target: Path, suffix: str) -> Path:
    return target.with_name(f".{target.stem[:50]}.{secrets.token_hex(4)}.{suffix}")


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
    target = expand_home(path).resolve()
    temporary = _beside(target, "part")
    with write_together() as batch, _reporting_failure(path):
        batch.check_spares_inputs(path)
        if batch.finished.get(target):
            raise FileError(f"Two outputs would both be written to {path}. Give each its own name.")
        try:
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            batch.finished[target] = temporary
        except BaseException:
            with suppress(OSError):  # On Windows, a writer that failed may still have it open.
                temporary.unlink()
            raise


def check_suffix(path: Location, allowed: tuple[str, ...]) -> str:
    if (suffix := Path(path).suffix.lower()) not in allowed:
        raise FileError(f"Cannot tell how to write {path}. End its name in {' or '.join(allowed)}.")
    return suffix


def digest_of(contents: Iterable[Path | bytes]) -> str:
    """Return a hash of the sizes, starts and ends of these files."""
    digest = hashlib.sha256()
    for content in contents:
        with open_bytes(content) as stream:
            start, size = stream.read(_ENDS), stream.seek(0, io.SEEK_END)
            stream.seek(max(size - _ENDS, 0))
            digest.update(b"%d" % size + start + stream.read(_ENDS))
    return digest.hexdigest()


def open_bytes(content: Path | bytes) -> BinaryIO:
    return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)
