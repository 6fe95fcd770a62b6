import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from truth import correlated

import karhunen as kh
from karhunen._cli.main import main
from karhunen.errors import DataError

WHOLE = pd.DataFrame(correlated(0, 40, 4), columns=list("abcd"))
GAPPY = WHOLE.copy()
GAPPY.iloc[3, 1] = GAPPY.iloc[8, 2] = np.nan


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    GAPPY[list("dcba")].to_csv("new.csv", index=False)


@pytest.mark.parametrize("model", [kh.KernelPCA(2), kh.PrincipalCurve(), kh.ElasticMap(n_nodes=5)])
def test_apply_estimates_blanks_as_the_analysis_did(model, capsys):
    result = kh.analyze(GAPPY, model)
    kh.save(result, "model.npz")
    assert main(["apply", "model.npz", "new.csv", "--out", "scores.csv"]) == 0
    assert "2 missing cells" in capsys.readouterr().err
    assert_allclose(pd.read_csv("scores.csv", index_col=0), result.rows.coordinates, atol=1e-8)

    kh.save(result.model.fit(WHOLE * 2), "model.npz")  # The old estimates no longer hold.
    assert main(["apply", "model.npz", "new.csv"]) == 1
    assert "karhunen impute" in " ".join(capsys.readouterr().err.split())


def test_blanks_in_a_kernel_matrix_are_named_as_the_fault():
    kernel = WHOLE.to_numpy() @ WHOLE.to_numpy().T
    kernel[2, 3] = np.nan
    with pytest.raises(DataError, match="kernel matrix has 1 blank"):
        kh.analyze(kernel, kh.KernelPCA(2, kernel="precomputed"))
