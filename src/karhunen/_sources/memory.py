"""How much memory a job may take."""

import os
from pathlib import Path

import psutil

from karhunen.errors import LimitError, ParameterError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available() -> int:
    """Return the bytes that may be allocated: `KARHUNEN_MEMORY_MB`, or what is free."""
    if setting := os.environ.get("KARHUNEN_MEMORY_MB"):
        if not setting.isdecimal():
            raise ParameterError(
                f"KARHUNEN_MEMORY_MB is {setting!r}. Set it to a whole number of megabytes."
            )
        return int(setting) * 10**6
    free = int(psutil.virtual_memory().available)
    # In a container, the system reports the host's memory.
    if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdecimal():
        free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return free


def is_trivial(size: float) -> bool:
    """Whether to grant a request without asking the system, which would slow small fits."""
    return size <= 2**20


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
