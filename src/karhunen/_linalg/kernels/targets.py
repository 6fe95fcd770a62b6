"""The systems and processors that kernels are built for, and which of them this machine is."""

import sys
from importlib import import_module
from typing import NamedTuple


class Arithmetic(NamedTuple):
    """A way of multiplying cells for their cross-products."""

    cell: str
    """Their type. Integers of consecutive rows share a lane of 32 bits, and are summed in it."""
    speedup: float
    """How many times as quick as doubles."""
    extension: str = ""
    """LLVM's name for instructions that only some of a target's processors have."""


DOUBLES = Arithmetic("f8", 1)


class Instructions(NamedTuple):
    """A family of processors: what its code is compiled for, and the sizes of its blocks."""

    name: str
    needs: str
    """The processor's features, by NumPy's names."""
    architecture: str
    level: str
    """LLVM's name for the processor."""
    vector_bytes: int
    block_rows: int
    strip: int
    """The sums of a block, of so many rows and vectors, fill three quarters of the registers."""
    n_fetches: int
    """Lines fetched ahead in a turn of a block's loop: enough if each cell is read only once."""
    group: int
    """Vectors of eigenpairs that are found at once, to hide the wait for each result."""
    arithmetics: tuple[Arithmetic, ...]
    """The quickest first."""

    @property
    def is_arm(self) -> bool:
        return self.architecture == "aarch64"


AVX2 = Instructions(
    name="x86-64 with AVX2",
    needs="AVX2 FMA3 F16C BMI BMI2 LZCNT MOVBE",
    architecture="x86_64",
    level="x86-64-v3",
    vector_bytes=32,
    block_rows=4,
    strip=3,
    n_fetches=3,
    group=4,
    arithmetics=(Arithmetic("i2", 3, "avxvnni"), Arithmetic("i2", 3), DOUBLES),
)
AVX512 = Instructions(
    name="x86-64 with AVX-512",
    needs=f"{AVX2.needs} AVX512F AVX512BW AVX512CD AVX512DQ AVX512VL",
    architecture="x86_64",
    level="x86-64-v4",
    vector_bytes=64,
    block_rows=8,
    strip=3,
    n_fetches=4,
    group=4,
    arithmetics=(Arithmetic("i2", 3, "avx512vnni"), Arithmetic("i2", 3), DOUBLES),
)
# A vector is two of NEON's 32 registers, so a block has 24 for its sums, 6 for a row of its strip
# and 2 for its columns' cells. An instruction multiplies no more 16-bit integers than floats.
NEON = Instructions(
    name="ARM64",
    needs="ASIMD",
    architecture="aarch64",
    level="generic",
    vector_bytes=32,
    block_rows=4,
    strip=3,
    n_fetches=3,
    group=2,
    arithmetics=(Arithmetic("i1", 6, "dotprod"), Arithmetic("f4", 2), DOUBLES),
)


class Target(NamedTuple):
    system: str
    """As `sys.platform` has it."""
    instructions: Instructions
    convention: str = "ccc"
    """LLVM's name for the way in which the system's functions are called."""
    is_proven: bool = False
    """Whether the tests have passed on a real machine of this kind. If not, each tests itself."""


TARGETS = (
    Target("linux", AVX512, is_proven=True),
    Target("linux", AVX2, is_proven=True),
    Target("win32", AVX512, "win64cc"),
    Target("win32", AVX2, "win64cc"),
    Target("darwin", AVX512),
    Target("darwin", AVX2),
    Target("linux", NEON),
    Target("darwin", NEON),
)
"""A machine takes the first that suits it."""


def processor_features() -> frozenset[str]:
    """Return what NumPy found the processor to have, and the system to allow."""
    core = import_module("numpy._core._multiarray_umath")
    # NumPy before 2.4 does not list these, which came with AVX2.
    listed = dict.fromkeys(("BMI", "BMI2", "LZCNT", "MOVBE"), True)
    listed |= getattr(core, "__cpu_features__", {})
    return frozenset(name for name, is_present in listed.items() if is_present)


def find_target(system: str, features: frozenset[str]) -> Target | None:
    """Return the target for a system and a processor, if there is one."""
    for target in TARGETS if sys.maxsize > 2**32 else ():
        if target.system == system and features >= set(target.instructions.needs.split()):
            return target
    return None
