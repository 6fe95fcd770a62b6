"""What tells one file from another, without its name and without reading all of it."""

import hashlib
import io
from collections.abc import Iterable
from pathlib import Path

_ENDS = 2**20
"""In bytes."""


def digest_of(contents: Iterable[Path | bytes]) -> str:
    """Return a hash of the sizes, starts and ends of these files."""
    digest = hashlib.sha256()
    for content in contents:
        with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as stream:
            start, size = stream.read(_ENDS), stream.seek(0, io.SEEK_END)
            stream.seek(max(size - _ENDS, 0))
            digest.update(b"%d" % size + start + stream.read(_ENDS))
    return digest.hexdigest()
