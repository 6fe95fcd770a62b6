"""Machine code kept beside Python's bytecode, so that only the first process compiles it."""

import hashlib
import importlib.util
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

_DIGEST_BYTES = hashlib.sha256().digest_size


def kept(build: Callable[[], bytes], sources: Iterable[Path], settings: str) -> bytes:
    """Return what `build` makes of these source files and settings, from disk if it is there."""
    try:
        key = _digest(settings.encode(), *(source.read_bytes() for source in sources))
    except OSError:  # A frozen program has no sources to tell its versions apart.
        return build()
    path = Path(importlib.util.cache_from_source(__file__)).with_name(f"{key.hex()[:32]}.kernel")
    with suppress(OSError):
        stored = path.read_bytes()
        seal, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if seal == _digest(key, content):  # Another process may be half-way through writing it.
            return content
    content = build()
    with suppress(OSError):  # The installation may be read-only.
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_digest(key, content) + content)
    return content


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"\0".join(parts)).digest()
