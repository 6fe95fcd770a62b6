"""A kernel's description, and the variants in which it can be built."""

import hashlib
import inspect
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

SINGLE, DOUBLE, PAIR, INDEX = map(np.dtype, ("f4", "f8", "i4", "i8"))
"""A pair is two 16-bit integers, from consecutive rows."""
LINE = 64
"""Bytes in a cache line."""
LEVELS = {32: "x86-64-v3", 64: "x86-64-v4"}
"""The instruction sets that kernels are built for, by the bytes in a vector."""
BUILT = Path(__file__).with_name("built")
"""Where the package's build puts every variant."""

Variant = tuple[Hashable, ...]


@dataclass(frozen=True, eq=False)
class Program:
    """`describe(code, *variant, *arguments)`. Every argument is an integer or an address."""

    describe: Callable[..., None]
    variants: tuple[Variant, ...]

    @property
    def n_arguments(self) -> int:
        return len(inspect.signature(self.describe).parameters) - 1 - len(self.variants[0])

    def file_name(self, variant: Variant, vector_bytes: int) -> str:
        """Return a name that changes whenever the machine code would."""
        assert variant in self.variants
        key = repr((self.describe.__name__, variant, vector_bytes)).encode()
        return f"{hashlib.sha256(_sources() + key).hexdigest()[:32]}.kernel"


def program(variants: Iterable[Variant] = ((),)) -> Callable[[Callable[..., None]], Program]:
    return lambda describe: Program(describe, tuple(variants))


@cache
def _sources() -> bytes:
    folder = Path(__file__).parent
    # A frozen program has no sources, and this first read then fails.
    paths = [folder / "program.py", *sorted(folder.glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


def with_checksum(name: str, content: bytes) -> bytes:
    """Return what a file holds: a digest that shows it to be whole, and then the code."""
    return hashlib.sha256(name.encode() + content).digest() + content
