"""A folder of one analysis's files. A hidden list there tells them from the user's own."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from karhunen._files.atomic import Location, atomic, make_folder, write_together
from karhunen._messages import Option
from karhunen._results.result import Result
from karhunen.errors import FileError

LEDGER = ".karhunen.json"


def check_replaceable(path: Path | None, is_own: Callable[[Path], bool], force: bool) -> None:
    """Refuse to replace a file that is not of the kind that is about to be written."""
    if path and not force and path.is_file() and path.stat().st_size and not is_own(path):
        raise _not_ours_error(path)


def _not_ours_error(path: Location) -> FileError:
    return FileError(
        f"{path} was not written by karhunen for this purpose, or has been changed since, and "
        f"would be lost. Choose another name or folder, or replace it with {Option('force', True)}."
    )


@contextmanager
def writing_folder(
    result: Result, folder: Path, names: Sequence[str], force: bool
) -> Iterator[None]:
    """Let the files of these names be written within, and remove those of any other analysis.

    Unless it is forced, that touches only files that are as karhunen left them.
    """
    with write_together() as batch:
        make_folder(folder)
        ledger = (folder / LEDGER).resolve()
        analysis = _identity(result)
        if pending := batch.finished.pop(ledger, None):  # The tables, when the figures follow.
            listed = _read_ledger(pending)
            pending.unlink()
        else:
            listed = _read_ledger(ledger)
        files = listed["files"]
        stale = [] if listed["analysis"] == analysis else list(files)
        for name in dict.fromkeys([*names, *stale]):
            if (path := folder / name).is_file() and path.resolve() not in batch.finished:
                batch.check_spares_inputs(path)
                if not force and _digest(path) != files.get(name):
                    raise _not_ours_error(path)
        for name in stale:
            del files[name]
            if (folder / name).is_file() and not (folder / name).is_symlink():
                batch.remove(folder / name)
        yield
        for name in names:
            files[name] = _digest(batch.finished[(folder / name).resolve()] or folder / name)
        with atomic(ledger) as temporary:
            text = json.dumps({"analysis": analysis, "files": files}, indent=1)
            temporary.write_text(text, "utf-8")


def _read_ledger(ledger: Path) -> dict[str, Any]:
    """Return what a ledger lists within its own folder. A damaged one vouches for nothing."""
    try:
        listed = json.loads(ledger.read_text("utf-8"))
        files = {x: digest for x, digest in listed["files"].items() if Path(x).name == x}
        return {"analysis": listed["analysis"], "files": files}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {"analysis": None, "files": {}}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _identity(result: Result) -> str:
    """Return what tells this analysis from another: a hash of its words and its tables' starts."""
    starts = [(name, x.shape, x.iloc[:20, :20].to_csv()) for name, x in result.tables.items()]
    text = repr((result.findings, result.notes, result.methods, starts))
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
