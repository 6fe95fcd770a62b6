"""Room on disk for data that can be had only once, or only slowly."""

import shutil
import tempfile
import weakref
from functools import cached_property
from pathlib import Path


class Scratch:
    """A private temporary folder, made on first use and removed once nothing refers to this."""

    @cached_property
    def folder(self) -> Path:
        folder = tempfile.mkdtemp(prefix="karhunen-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)


def no_room(name: str, error: OSError) -> str:
    """Return the message for a copy that could not be written."""
    return (
        f"{name} cannot be copied to {tempfile.gettempdir()}: {error.strerror or error}. "
        "Set TMPDIR to a folder with room."
    )
