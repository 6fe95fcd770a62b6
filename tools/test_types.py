"""Type checkers see inside the estimators."""

from pathlib import Path

from mypy import api

from karhunen._catalogue import ESTIMATORS

ROOT = Path(__file__).parent.parent


def test_mypy_rejects_a_misspelt_method_on_every_estimator(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    lines = [f"kh.{name}().fit, kh.{name}().fitt" for name in ESTIMATORS]
    (path := tmp_path / "misspelt.py").write_text("\n".join(["import karhunen as kh", *lines]))
    errors = [line for line in api.run([str(path)])[0].splitlines() if "error:" in line]
    assert len(errors) == len(ESTIMATORS)
    for name, error in zip(ESTIMATORS, errors, strict=True):
        assert f'"{name}" has no attribute "fitt"' in error
