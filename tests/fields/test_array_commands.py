import numpy as np
import pytest

from karhunen._cli.main import main


@pytest.mark.parametrize("command", ["pga", "spike-sorter", "spike-triggered-covariance"])
def test_a_missing_code_for_an_array_is_not_ignored(command, tmp_path, capsys):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).normal(size=(40, 10)))
    assert main([command, str(tmp_path / "a.npy"), "--na=-999"]) == 1
    assert "--na is for tables" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["eof", "mpca"])
def test_flags_for_tables_are_refused_for_a_model_of_arrays(command, run):
    np.save("a.npy", np.random.default_rng(0).normal(size=(40, 5, 4)))
    assert "Unknown option" in run(command, "a.npy", "--na=-999", fails=True).err
    run(command, "a.npy", "-k", "2", "--save", "model.npz")
    assert "for tables" in run("apply", "model.npz", "a.npy", "--na=-999", fails=True).err


@pytest.mark.parametrize("command", ["eof", "mpca"])
def test_codes_in_an_array_can_be_kept(command, run):
    cells = np.random.default_rng(0).normal(size=(40, 5, 4))
    cells[:, 0, 0] = -999
    np.save("a.npy", cells)
    assert "-999" in run(command, "a.npy", "-k", "2", fails=command == "mpca").err
    assert "-999" not in run(command, "a.npy", "-k", "2", "--keep-codes").err
