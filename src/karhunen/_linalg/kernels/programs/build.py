"""Every variant of every program, compiled into the package."""

from functools import partial
from itertools import product
from pathlib import Path

from karhunen._linalg.kernels.programs import eigenpairs, panels, scatter, sparse_products
from karhunen._linalg.kernels.programs import product as dense_products
from karhunen._linalg.kernels.programs.compiler import machine_code
from karhunen._linalg.kernels.programs.program import BUILT, LEVELS, Program, with_checksum

PROGRAMS = [
    each
    for module in (panels, scatter, dense_products, sparse_products, eigenpairs)
    for each in vars(module).values()
    if isinstance(each, Program)
]


def build_all(folder: Path = BUILT) -> None:
    """Compile what is missing from the folder, and remove what older sources left there."""
    wanted = {
        each.file_name(variant, level): partial(machine_code, each, variant, level)
        for each in PROGRAMS
        for variant, level in product(each.variants, LEVELS)
    }
    folder.mkdir(exist_ok=True)
    present = {path.name for path in folder.glob("*.kernel")}
    for name in present - wanted.keys():
        (folder / name).unlink()
    for name in wanted.keys() - present:
        (folder / name).write_bytes(with_checksum(name, wanted[name]()))
