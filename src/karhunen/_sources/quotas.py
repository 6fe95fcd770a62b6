"""The room left under limits that the machine's free memory does not show."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

_UPKEEP = 2**27
"""Bytes that no estimate counts: the kernels' panels, BLAS's buffers and threads' stacks."""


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
    found, machine = [], psutil.virtual_memory().total
    with suppress(OSError):  # Only Linux has them.
        for folder, files in _own_groups(process):
            with suppress(OSError, ValueError):  # The file is absent, or says "max".
                if int((folder / files.limit).read_text()) < machine:
                    found.append((folder, files))
    return found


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
