"""Kept machine code is used again only when it is whole, and made from the same sources."""

import itertools
import subprocess
import sys

import pytest

from karhunen._linalg.kernels import loader, machine
from karhunen._linalg.kernels.loader import load_or_compile
from karhunen._linalg.kernels.programs import panels, program
from karhunen._linalg.kernels.targets import TARGETS

needs_kernels = pytest.mark.skipif(bool(machine.obstacle()), reason=machine.obstacle())


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Number the builds, and keep them in a folder of their own."""
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / "kept")
    numbers = itertools.count(1)
    return lambda: b"build %d" % next(numbers)


def test_other_sources_variants_or_processors_have_other_names(monkeypatch):
    def names():
        return {panels.fill.file_name(x, target) for x in panels.READABLE for target in TARGETS}

    before = names()
    monkeypatch.setattr(program, "sources_digest", lambda: b"changed")
    # Linux and macOS share their code, which leaves five kinds.
    assert len(before | names()) == 2 * 5 * len(panels.READABLE)


def test_the_package_comes_before_the_cache(build, tmp_path, monkeypatch):
    assert [load_or_compile(name, build) for name in "aba"] == [b"build 1", b"build 2", b"build 1"]
    monkeypatch.setattr(loader, "BUILT", tmp_path)
    (tmp_path / "a").write_bytes(program.with_checksum("a", b"shipped"))
    assert load_or_compile("a", build) == b"shipped"


@pytest.mark.parametrize("length", [0, 10, -1])
def test_a_file_cut_short_is_replaced(build, tmp_path, length):
    load_or_compile("a", build)
    path = tmp_path / "kept" / "a"
    path.write_bytes(path.read_bytes()[:length])
    assert load_or_compile("a", build) == load_or_compile("a", build) == b"build 2"


def test_nowhere_to_write(build, tmp_path):
    (tmp_path / "kept").touch()
    assert [load_or_compile("a", build) for _ in range(2)] == [b"build 1", b"build 2"]


@needs_kernels
def test_without_built_kernels_only_the_first_process_compiles(tmp_path):
    program = (
        "import sys, numpy, pathlib, karhunen\n"
        "import platformdirs\n"
        "from karhunen._linalg.kernels import loader\n"
        f"loader.BUILT = pathlib.Path({str(tmp_path)!r})\n"
        "platformdirs.user_cache_path = lambda *_, **__: loader.BUILT / 'kept'\n"
        "model = karhunen.PCA(2).fit(numpy.random.default_rng(0).random((20_000, 12)))\n"
        "print('llvmlite' in sys.modules, model.components_.tobytes().hex())"
    )
    command = [sys.executable, "-c", program]
    first, second = (subprocess.check_output(command, text=True).split() for _ in range(2))
    assert (first[0], second[0]) == ("True", "False")
    assert first[1] == second[1]
