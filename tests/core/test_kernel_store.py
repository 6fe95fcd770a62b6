"""Kept machine code is used again only when it is whole, and made from the same sources."""

import itertools
import os
import subprocess
import sys

import pytest

from karhunen._linalg.kernels import compiler, store
from karhunen._linalg.kernels.store import kept


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Number the builds, and keep them in a folder of their own."""
    monkeypatch.setattr(store, "user_cache_path", lambda _: tmp_path / "kept")
    numbers = itertools.count(1)
    return lambda: b"build %d" % next(numbers)


def test_other_sources_or_settings_are_built_anew(build, tmp_path):
    source = tmp_path / "source.py"
    source.write_text("one")
    assert kept(build, [source], "avx2") == kept(build, [source], "avx2") == b"build 1"
    assert kept(build, [source], "avx512") == b"build 2"
    source.write_text("two")
    assert kept(build, [source], "avx2") == b"build 3"
    source.unlink()
    assert [kept(build, [source], "avx2") for _ in range(2)] == [b"build 4", b"build 5"]


@pytest.mark.parametrize("length", [0, 10, -1])
def test_a_file_cut_short_is_replaced(build, tmp_path, length):
    kept(build, [], "")
    (path,) = tmp_path.rglob("*.kernel")
    path.write_bytes(path.read_bytes()[:length])
    assert kept(build, [], "") == kept(build, [], "") == b"build 2"


def test_nowhere_to_write(build, tmp_path):
    (tmp_path / "kept").touch()
    assert [kept(build, [], "") for _ in range(2)] == [b"build 1", b"build 2"]


@pytest.mark.skipif(bool(compiler.obstacle()), reason=compiler.obstacle())
def test_a_second_process_compiles_nothing_and_agrees_to_the_bit(tmp_path):
    program = (
        "import sys, numpy, karhunen\n"
        "model = karhunen.PCA(2)\n"
        "model.fit(numpy.random.default_rng(0).random((20_000, 512)))\n"
        "print('karhunen._linalg.kernels.code' in sys.modules, model.components_.tobytes().hex())"
    )
    command = [sys.executable, "-c", program]
    environment = os.environ | {"XDG_CACHE_HOME": os.fspath(tmp_path)}
    first, second = (
        subprocess.check_output(command, text=True, env=environment).split() for _ in range(2)
    )
    assert (first[0], second[0]) == ("True", "False")
    assert first[1] == second[1]
