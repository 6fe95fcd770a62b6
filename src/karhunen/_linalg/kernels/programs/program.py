"""A kernel's description, and the variants in which it can be built."""

import hashlib
import inspect
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from karhunen._linalg.kernels.targets import Instructions, Target

SINGLE, DOUBLE, PACKED, INDEX = map(np.dtype, ("f4", "f8", "i4", "i8"))
"""A packed lane holds two or four short integers, from consecutive rows."""
LINE = 64
"""Bytes in a cache line."""
BUILT = Path(__file__).with_name("built")
"""Where the package's build puts every variant, for every target."""

Variant = tuple[Hashable, ...]
Variants = Callable[[Instructions], Iterable[Variant]]


@dataclass(frozen=True, eq=False)
class Program:
    """`describe(code, *variant, *arguments)`. Every argument is an integer or an address."""

    describe: Callable[..., None]
    variants: Variants

    def count_arguments(self, variant: Variant) -> int:
        return len(inspect.signature(self.describe).parameters) - 1 - len(variant)

    def file_name(self, variant: Variant, target: Target) -> str:
        """Return a name that changes whenever the machine code would. Systems may share one."""
        assert variant in self.variants(target.instructions)
        key = repr((self.describe.__name__, variant, target.instructions, target.convention))
        return f"{hashlib.sha256(sources_digest() + key.encode()).hexdigest()[:32]}.kernel"


def program(variants: Variants = lambda _: [()]) -> Callable[[Callable[..., None]], Program]:
    return lambda describe: Program(describe, variants)


@cache
def sources_digest() -> bytes:
    """Return a digest of the Python that writes the programs."""
    folder = Path(__file__).parent
    # A frozen program has no sources, and this first read then fails.
    paths = [folder / "program.py", *sorted(folder.glob("*.py"), key=lambda path: path.name)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


def with_checksum(name: str, content: bytes) -> bytes:
    """Return what a file holds: a digest that shows it to be whole, and then the content."""
    return hashlib.sha256(name.encode() + content).digest() + content
