"""Run tests of the built wheel on ARM64 Linux under QEMU, or on Windows under Wine.

    python tools/emulate.py arm|windows [PYTEST'S ARGUMENTS]

With no arguments it runs the kernels' tests, those of what differs between systems, and a short
accuracy sweep. It needs Debian or Ubuntu on x86-64, and micromamba for the other system's Python.
All but Debian's packages go into `.emulated/`. Emulation shows what is right, and nothing of speed.
"""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
HOME = ROOT / ".emulated"
PYTHON = "3.11"
KERNELS = [f"tests/core/test_{name}.py" for name in ("kernels", "crew", "self_test")]


class System(NamedTuple):
    debian_packages: list[str]
    conda_platform: str
    wheel_platform: str
    site_packages: str
    tests: list[str]
    sweep: list[str]
    """The arguments of the accuracy sweep."""


SYSTEMS = {
    "arm": System(
        ["qemu-user", "libc6-arm64-cross"],
        "linux-aarch64",
        "aarch64-manylinux_2_28",
        f"lib/python{PYTHON}/site-packages",
        KERNELS,
        ["--cases", "12"],
    ),
    "windows": System(
        ["wine", "wine64", "binutils-mingw-w64-x86-64"],
        "win-64",
        "x86_64-pc-windows-msvc",
        "Lib/site-packages",
        [*KERNELS, "tests/test_other_systems.py"],
        ["--cases", "40"],
    ),
}


def run(*command: str | Path, **environment: str) -> None:
    subprocess.run(command, cwd=ROOT, env=os.environ | environment, check=True)


def install_from_debian(packages: list[str]) -> None:
    if subprocess.run(["dpkg", "-s", *packages], capture_output=True).returncode:
        apt = ["sudo"] * (os.geteuid() != 0) + ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
        run(*apt, "-qq", "update")
        run(*apt, "-qq", "install", "--yes", "--no-install-recommends", *packages)


def install(system: System, prefix: Path, extra: str) -> None:
    """Put the system's Python under a prefix, with a wheel that is built here and what it needs."""
    install_from_debian(system.debian_packages)
    if not (prefix / system.site_packages).is_dir():
        if not shutil.which("micromamba"):
            sys.exit(
                "Install micromamba, which fetches the other system's Python from conda-forge."
            )
        options = f"--quiet --yes --platform {system.conda_platform} --channel conda-forge".split()
        run("micromamba", "create", "--prefix", prefix, *options, f"python={PYTHON}")
    uv = sys.executable, "-m", "uv", "--quiet"
    run(*uv, "build", "--wheel", "--clear", "--python", sys.executable, "--out-dir", HOME / "wheel")
    options = f"--python-version {PYTHON} --python-platform {system.wheel_platform}".split()
    options += ["--python", sys.executable, "--reinstall-package", "karhunen", "--compile-bytecode"]
    wanted = (
        f"{next((HOME / 'wheel').glob('*.whl'))}[{extra}]",
        "dask[array]",
        "pytest",
        "pytest-xdist",
    )
    run(*uv, "pip", "install", "--target", prefix / system.site_packages, *options, *wanted)


def arm_python(prefix: Path) -> Path:
    """Return a script that runs ARM's Python, and is that Python's `sys.executable` too."""
    real = shlex.quote(str(prefix / "bin" / f"python{PYTHON}"))
    emulator = "qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu"
    script = prefix / "bin" / "python-emulated"
    script.write_text(f'#!/bin/sh\nexec {emulator} -0 "$0" {real} "$@"\n')
    script.chmod(0o755)
    return script


def complete_wine(prefix: Path) -> None:
    """Add the source of random bytes that libraries in Rust ask for, and Wine 8 lacks."""
    (exports := prefix / "random.def").write_text("EXPORTS ProcessPrng=advapi32.SystemFunction036")
    library = prefix / "bcryptprimitives.dll"
    run("x86_64-w64-mingw32-ld", "--shared", "--entry=0", exports, "--output", library)


def run_python(name: str, *arguments: str) -> None:
    # Each system's cache lies beside its Python, as does the outcome of its self-test.
    prefix, shared = HOME / name, {"PYTHONDONTWRITEBYTECODE": "", "OPENBLAS_THREAD_TIMEOUT": "4"}
    if name == "arm":
        run(arm_python(prefix), *arguments, XDG_CACHE_HOME=str(prefix / "cache"), **shared)
        return
    # Python under Wine cannot start with files for its streams, and so gets pipes. NumPy needs
    # functions that only Microsoft's own C library has, which comes with Python.
    piped = "bash", "-o", "pipefail", "-c", ': | wine "$@" 2>&1 | cat', "wine"
    wine = {
        "WINEPREFIX": str(HOME / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "ucrtbase=n,b",
    }
    run(*piped, prefix / "python.exe", *arguments, LC_ALL="C.UTF-8", **wine, **shared)


def main(name: str, *arguments: str) -> None:
    system = SYSTEMS[name]
    install(system, HOME / name, "dev" if arguments else "xarray")
    if name == "windows":
        complete_wine(HOME / name)
    pytest = "-m", "pytest", "-q", "-n", "2", "--dist", "worksteal", "-p", "no:cacheprovider"
    run_python(name, *pytest, *(arguments or system.tests))
    if not arguments:
        os.environ["KARHUNEN_KERNELS"] = "all"  # Emulated ones need not be quicker.
        run_python(name, "tests/sweep_accuracy.py", "karhunen:PCA", *system.sweep)


if __name__ == "__main__":
    if sys.argv[1:2] not in (["arm"], ["windows"]):
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
