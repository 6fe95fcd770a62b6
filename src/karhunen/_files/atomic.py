"""Files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from karhunen.errors import FileError

Location = str | os.PathLike[str]


def check_writable(path: Location) -> None:
    """Refuse at once a file that could not be written after the work is done."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileError(f"Cannot write {path}: there is no folder {Path(path).parent}. Make it.")
    if target.exists() and not target.is_file():
        raise FileError(f"Cannot write {path}: it is a folder or a device. Give a file's name.")
    if not os.access(target.parent, os.W_OK) or (
        target.exists() and not os.access(target, os.W_OK)
    ):
        raise FileError(f"Cannot write {path}: permission denied. Choose another place.")


@contextmanager
def atomic(path: Location) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` if all goes well."""
    check_writable(path)
    target = Path(path).resolve()
    temporary = target.with_name(f".{target.stem[:50]}.{secrets.token_hex(4)}.part")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        raise FileError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        temporary.unlink(missing_ok=True)
