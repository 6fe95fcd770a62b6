"""Machine code from disk: as the package's build left it, or else from the user's cache folder."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from karhunen._linalg.kernels.programs.program import BUILT, sealed


def kept(name: str, build: Callable[[], bytes]) -> bytes:
    """Return the content of this name. If it has to be built, later processes will find it."""
    if content := _read(BUILT / name):
        return content
    from platformdirs import user_cache_path

    path = user_cache_path("karhunen") / name
    if not path.is_absolute():  # The user has no home.
        return build()
    if content := _read(path):
        return content
    content = build()
    with suppress(OSError):  # The folder may be read-only.
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(sealed(name, content))
    return content


def _read(path: Path) -> bytes:
    """Return nothing unless the file is whole: another process may be half-way through it."""
    with suppress(OSError):
        stored = path.read_bytes()
        if stored == sealed(path.name, content := stored[len(sealed("", b"")) :]):
            return content
    return b""
