"""Each script in examples/ checks its own claim, and saves a figure in the current folder."""

import runpy
from pathlib import Path

import pytest
from matplotlib import image, pyplot
from sklearn import cluster  # noqa: F401  Its thread pool must be loaded to be limited.
from threadpoolctl import threadpool_limits

SCRIPTS = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


def test_the_scripts_are_found():
    assert len(SCRIPTS) >= 6


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_example(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")  # A desktop's own would start a toolkit of windows.
    try:
        with threadpool_limits(1):  # Threads that wait for a busy core make small jobs crawl.
            runpy.run_path(str(script), run_name="__main__")
    finally:
        pyplot.close("all")
    assert image.imread(f"{script.stem}.png")[..., :3].std() > 0.01
