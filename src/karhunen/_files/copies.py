"""The temporary copies that one reading, or one command, makes of data that lies elsewhere."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from karhunen._sources.addresses import is_address, public_form
from karhunen._sources.scratch import Scratch
from karhunen.errors import FileError


class Copies:
    """Each is made once. They are removed when nothing refers to this any more."""

    def __init__(self) -> None:
        self._scratch = Scratch()
        self.paths: dict[object, Path] = {}
        """Where the copy of each address or table is."""
        self.withheld: dict[str, str] = {}
        """The whole address behind each that `withhold` has returned."""

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch.folder))

    def withhold(self, word: str) -> str:
        """Return a word of a command without credentials, which then only the download sees."""
        flag, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
        if not is_address(value):
            return word
        # A column may be named as in an ontology, by an address with a plain fragment.
        public = shown = public_form(value) if re.search(r"[@?;]|#.*=", value) else value
        while self.withheld.setdefault(shown, value) != value:  # They differ only in their queries.
            shown = f"{public}#{len(self.withheld) + 1}"
        return flag + equals + shown


_COPIES: ContextVar[Copies] = ContextVar("copies")


def current_copies() -> Copies:
    """Return the copies of the enclosing `keeping_copies`."""
    return _COPIES.get()


@contextmanager
def keeping_copies() -> Iterator[Copies]:
    """Share copies among all the reading within. An error names the original, and not its copy."""
    token = _COPIES.set(copies := _COPIES.get(None) or Copies())
    try:
        yield copies
    except FileError as error:
        error.args = (_with_originals(str(error)),) if copies.paths else error.args
        raise
    finally:
        _COPIES.reset(token)


def _with_originals(message: str) -> str:
    """Return a message with each copy's path replaced by the address that it came from."""
    for original, path in current_copies().paths.items():
        if isinstance(original, str):
            message = message.replace(str(path), public_form(original).rstrip("/"))
    return message
