"""How much memory a job may take, and files that are read in place without filling it."""

import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import psutil

from karhunen._sources.arrays import Array, DType, Matrix
from karhunen.errors import LimitError, ParameterError

_UPKEEP = 2**27
"""Bytes that no estimate counts: the kernels' panels, BLAS's buffers and threads' stacks."""
RESIDENT_BYTES = 2**25
"""About how much a thread reads between one release and the next."""


def available() -> int:
    """Return the bytes that may be allocated: `KARHUNEN_MEMORY_MB`, or what is free."""
    if setting := os.environ.get("KARHUNEN_MEMORY_MB"):
        if not setting.isdecimal():
            raise ParameterError(
                f"KARHUNEN_MEMORY_MB is {setting!r}. Set it to a whole number of megabytes."
            )
        return int(setting) * 10**6
    return min([int(psutil.virtual_memory().available), *group_rooms(), *address_rooms()])


def is_trivial(size: float) -> bool:
    """Whether to grant a request without asking the system, which would slow small fits."""
    return size <= 2**20 or (size <= 2**25 and "KARHUNEN_MEMORY_MB" not in os.environ)


def fits(size: float) -> bool:
    return is_trivial(size) or size <= available()


def format_bytes(size: float) -> str:
    for name, unit in (("TB", 1e12), ("GB", 1e9)):
        if size >= unit:
            return f"{size / unit:,.1f} {name}"
    return f"{size / 1e6:,.0f} MB"


def reserve(size: float, purpose: str, alternative: str) -> None:
    """Refuse a job that cannot fit, before anything is allocated."""
    if not fits(size):
        raise LimitError(
            f"{purpose} needs about {format_bytes(size)}, and {format_bytes(available())} of "
            f"memory is available. {alternative}"
        )


# The room left under limits that the machine's free memory does not show.


@dataclass(frozen=True)
class _Files:
    """What one version of Linux's control groups calls its figures."""

    limit: str
    usage: str
    cache: tuple[str, str]
    """Pages of files, mapped or not, which the system drops before it kills anything."""


_VERSIONS = {
    "cgroup2": _Files("memory.max", "memory.current", ("active_file", "inactive_file")),
    "cgroup": _Files(
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def _own_groups(process: Path) -> Iterator[tuple[Path, _Files]]:
    """Yield the folder of each memory group that holds the process, nested ones included."""
    places = {}
    for line in (process / "cgroup").read_text(errors="replace").splitlines():
        _, controllers, place = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            places["cgroup" if controllers else "cgroup2"] = Path(place)
    for line in (process / "mountinfo").read_text(errors="replace").splitlines():
        fields = line.split(" ")
        (root, mount), kind, options = fields[3:5], fields[-3], fields[-1].split(",")
        if kind in places and (kind == "cgroup2" or "memory" in options):
            # A container is shown only its own part of the tree.
            inner = places[kind].relative_to(root) if places[kind].is_relative_to(root) else Path()
            yield from ((Path(mount, each), _VERSIONS[kind]) for each in (inner, *inner.parents))


@cache
def _limited_groups(process: Path) -> list[tuple[Path, _Files]]:
    groups, machine = [], psutil.virtual_memory().total
    with suppress(OSError):  # Only Linux has them.
        for folder, files in _own_groups(process):
            with suppress(OSError, ValueError):  # The file is absent, or says "max".
                if int((folder / files.limit).read_text()) < machine:
                    groups.append((folder, files))
    return groups


def group_rooms(process: Path = Path("/proc/self")) -> Iterator[int]:
    """Yield the bytes left in each container or batch job that limits the process."""
    for folder, files in _limited_groups(process):
        with suppress(OSError, ValueError):
            limit, usage = (int((folder / name).read_text()) for name in (files.limit, files.usage))
            figures = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            cached = sum(int(figures.get(name, 0)) for name in files.cache)
            yield _less_upkeep(limit - usage + cached, _UPKEEP)


def address_rooms() -> Iterator[int]:
    """Yield the bytes left under `ulimit -v` and `ulimit -d`, which Linux alone enforces."""
    if sys.platform == "linux":
        import resource

        for kind, counted in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                used = getattr(psutil.Process().memory_info(), counted)
                # Each thread reserves addresses of its own, which it may never use.
                yield _less_upkeep(limit - used, _UPKEEP * len(os.sched_getaffinity(0)))


def _less_upkeep(room: int, upkeep: int) -> int:
    return max(room - upkeep, room // 2, 0)


# A file that is mapped as one array, and whose pages are let go of as they are used. The system's
# cache is then read in place, and the resident memory still stays small.


class Pages(mmap.mmap):
    def release(self) -> None:
        """What is read again comes back from the cache, so any thread may call this at any time."""
        self.madvise(mmap.MADV_DONTNEED)


def mapped_array(
    file: BinaryIO, offset: int, shape: tuple[int, int], dtype: DType, by_column: bool
) -> Array | None:
    """Return None if the file is too short, or the system cannot map it or let go of it."""
    if not hasattr(mmap, "MADV_DONTNEED"):
        return None
    size = offset + shape[0] * shape[1] * dtype.itemsize
    try:
        pages = Pages(file.fileno(), size, access=mmap.ACCESS_READ)
    except (OSError, ValueError):
        return None
    return np.ndarray(shape, dtype, pages, offset, order="F" if by_column else "C")


def pages_of(values: Matrix) -> Pages | None:
    while isinstance(values, np.ndarray):
        values = values.base
    return values if isinstance(values, Pages) else None


def sample_cells(values: Array, *index: Any) -> Array:
    """Return a copy of scattered cells, each of which may have brought in a huge page."""
    sample: Array = values[index]
    if pages := pages_of(values):
        pages.release()
    return sample
