"""What a report of a fault should say about the machine."""

import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata

from karhunen import __version__

_PACKAGES = (
    "numpy scipy scikit-learn pandas pyarrow matplotlib python-calamine threadpoolctl "
    "anndata array-api-compat bed-reader dask netCDF4 pyreadstat tensorly torch xarray"
).split()
_SETTINGS = ("KARHUNEN_", "OMP_", "OPENBLAS_", "MKL_", "VECLIB_", "NPY_")


def doctor(*, retest: bool = False) -> None:
    """Print the versions, BLAS, threads and kernels in use, for a bug report.

    Parameters
    ----------
    retest
        Run the kernels' self-test again, though this machine remembers how it came out.
    """
    for topic, text in _facts(retest):
        print(f"{topic:15} {text}", flush=True)


def _facts(retest: bool) -> Iterator[tuple[str, str]]:
    from karhunen._linalg.kernels import ops
    from karhunen._sources import memory, threads

    yield "karhunen", __version__
    yield "Python", f"{platform.python_implementation()} {platform.python_version()}"
    yield "System", f"{platform.platform()}, {platform.machine()}"
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            yield name, metadata.version(name)
    yield from (("BLAS", each) for each in _describe_blas())
    yield "Threads", f"{threads.thread_count()}, on {os.cpu_count()} logical cores"
    yield "Memory", f"{memory.format_bytes(memory.available())} available"
    for name, value in sorted(os.environ.items()):
        if name.startswith(_SETTINGS):
            yield "Setting", f"{name}={value}"
    yield from ops.describe_kernels(retest)


def _describe_blas() -> list[str]:
    """Describe each BLAS that NumPy and SciPy have loaded."""
    import numpy as np
    from threadpoolctl import threadpool_info

    loaded = [
        f"{x['internal_api']} {x['version']} for {x.get('architecture', 'any processor')}, "
        f"{x['num_threads']} threads"
        for x in threadpool_info()
        if x["user_api"] == "blas"
    ]
    # Apple's Accelerate is not one that threadpoolctl finds.
    return loaded or [np.show_config("dicts")["Build Dependencies"]["blas"]["name"]]
