"""How much memory a job may take."""

import os

import psutil

from karhunen._sources.quotas import address_rooms, group_rooms
from karhunen.errors import LimitError, ParameterError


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
