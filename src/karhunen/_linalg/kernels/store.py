"""Machine code kept in the user's cache folder, so that only the first process compiles it."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

_DIGEST_BYTES = hashlib.sha256().digest_size


def kept(build: Callable[[], bytes], sources: Iterable[Path], settings: str) -> bytes:
    """Return what `build` makes of these source files and settings, from disk if it is there."""
    try:
        key = _digest(settings.encode(), *(source.read_bytes() for source in sources))
    except OSError:  # A frozen program has no sources to tell its versions apart.
        return build()
    path = user_cache_path("karhunen") / f"{key.hex()[:32]}.kernel"
    if not path.is_absolute():  # The user has no home.
        return build()
    with suppress(OSError):
        stored = path.read_bytes()
        seal, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if seal == _digest(key, content):  # Another process may be half-way through writing it.
            return content
    content = build()
    with suppress(OSError):  # The folder may be read-only.
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_digest(key, content) + content)
    return content


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"\0".join(parts)).digest()
