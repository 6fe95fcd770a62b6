import numpy as np
import pytest

from karhunen._cli.main import main


@pytest.mark.parametrize("command", ["eof", "pga", "spike-sorter", "spike-triggered-covariance"])
def test_a_missing_code_for_an_array_is_not_ignored(command, tmp_path, capsys):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).normal(size=(40, 10)))
    assert main([command, str(tmp_path / "a.npy"), "--na=-999"]) == 1
    assert "--na is for tables" in capsys.readouterr().err
