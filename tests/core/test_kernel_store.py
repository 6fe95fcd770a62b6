"""Kept machine code is used again only when it is whole, and made from the same sources."""

import itertools
import os
import subprocess
import sys

import pytest

from karhunen._linalg.kernels import machine
from karhunen._linalg.kernels.machine import load_or_compile
from karhunen._linalg.kernels.programs import panels, program

needs_kernels = pytest.mark.skipif(bool(machine.obstacle()), reason=machine.obstacle())


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Number the builds, and keep them in a folder of their own."""
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / "kept")
    numbers = itertools.count(1)
    return lambda: b"build %d" % next(numbers)


def test_other_sources_variants_or_processors_have_other_names(monkeypatch):
    def names():
        return {panels.fill.file_name(x, size) for x in panels.fill.variants for size in (32, 64)}

    before = names()
    monkeypatch.setattr(program, "_sources", lambda: b"changed")
    assert len(before | names()) == 4 * len(panels.fill.variants)


def test_the_package_comes_before_the_cache(build, tmp_path, monkeypatch):
    assert [load_or_compile(name, build) for name in "aba"] == [b"build 1", b"build 2", b"build 1"]
    monkeypatch.setattr(machine, "BUILT", tmp_path)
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
        "from karhunen._linalg.kernels import machine\n"
        f"machine.BUILT = pathlib.Path({str(tmp_path)!r})\n"
        "model = karhunen.PCA(2).fit(numpy.random.default_rng(0).random((20_000, 12)))\n"
        "print('llvmlite' in sys.modules, model.components_.tobytes().hex())"
    )
    command = [sys.executable, "-c", program]
    environment = os.environ | {"XDG_CACHE_HOME": os.fspath(tmp_path)}
    first, second = (
        subprocess.check_output(command, text=True, env=environment).split() for _ in range(2)
    )
    assert (first[0], second[0]) == ("True", "False")
    assert first[1] == second[1]
