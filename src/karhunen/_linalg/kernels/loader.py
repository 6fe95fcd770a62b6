"""Finding a kernel's machine code, and putting it where each system lets it run."""

import ctypes
import mmap
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_size_t, c_uint32, c_void_p
from pathlib import Path

from karhunen._linalg.kernels.programs.program import BUILT, with_checksum


def read_kept(name: str) -> bytes | None:
    """Return what the user's cache holds under this name."""
    path = _cache_path(name)
    return _read_if_whole(path) if path else None


def keep(name: str, content: bytes) -> None:
    """Put something in the user's cache for later processes, unless that is read-only."""
    if path := _cache_path(name):
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(with_checksum(name, content))


def _cache_path(name: str) -> Path | None:
    """Return the place of a file in the user's cache; None if the user has no home."""
    from platformdirs import user_cache_path

    path = user_cache_path("karhunen", appauthor=False) / name
    return path if path.is_absolute() else None


def load_or_compile(name: str, build: Callable[[], bytes]) -> bytes:
    """Return the machine code of this name: the package's, the user's cached one, or new."""
    content = _read_if_whole(BUILT / name) or read_kept(name)
    if not content:
        keep(name, content := build())
    return content


def _read_if_whole(path: Path) -> bytes | None:
    """Return a file's content, or None if it is absent or only half written."""
    with suppress(OSError):
        stored = path.read_bytes()
        if stored == with_checksum(path.name, content := stored[len(with_checksum("", b"")) :]):
            return content
    return None


# Code is written to fresh pages, which then stop being writable. They last as long as the process.

if sys.platform == "win32":
    _COMMIT_AND_RESERVE, _READ_WRITE, _EXECUTE_READ = 0x3000, 0x04, 0x20

    def make_executable(content: bytes) -> int:
        """Return the address of a copy of some machine code, at the start of a page."""
        system, size = ctypes.WinDLL("kernel32", use_last_error=True), c_size_t(len(content))
        system.VirtualAlloc.restype = system.GetCurrentProcess.restype = c_void_p
        address: int = system.VirtualAlloc(None, size, _COMMIT_AND_RESERVE, _READ_WRITE)
        if not address:
            raise ctypes.WinError(ctypes.get_last_error())
        ctypes.memmove(address, content, len(content))
        place, process = c_void_p(address), c_void_p(system.GetCurrentProcess())
        if not (
            system.VirtualProtect(place, size, _EXECUTE_READ, ctypes.byref(c_uint32()))
            and system.FlushInstructionCache(process, place, size)
        ):
            raise ctypes.WinError(ctypes.get_last_error())
        return address

    def yield_address() -> int:
        """Return the address of the system's function that offers a core to another thread."""
        return ctypes.cast(ctypes.WinDLL("kernel32").SwitchToThread, c_void_p).value or 0

else:
    _mapped: list[mmap.mmap] = []

    def make_executable(content: bytes) -> int:
        """Return the address of a copy of some machine code, at the start of a page."""
        pages = mmap.mmap(-1, len(content), mmap.MAP_PRIVATE)
        pages.write(content)
        address = ctypes.addressof(ctypes.c_char.from_buffer(pages))
        system, place = ctypes.CDLL(None, use_errno=True), c_void_p(address)
        if system.mprotect(place, c_size_t(len(content)), mmap.PROT_READ | mmap.PROT_EXEC):
            raise OSError(os.strerror(ctypes.get_errno()))
        # An ARM processor fetches instructions through a cache that does not see what is written.
        if sys.platform == "darwin":
            system.sys_icache_invalidate(place, c_size_t(len(content)))
        elif os.uname().machine == "aarch64":
            ctypes.CDLL("libgcc_s.so.1")["__clear_cache"](place, c_void_p(address + len(content)))
        _mapped.append(pages)
        return address

    def yield_address() -> int:
        """Return the address of the system's function that offers a core to another thread."""
        return ctypes.cast(ctypes.CDLL(None).sched_yield, c_void_p).value or 0
