import json

import numpy as np
import pytest
from truth import dataset

import karhunen as kh
from karhunen._cli.main import main

DUNE = dataset("dune").rename(index="site {}".format)


@pytest.mark.parametrize("command", [["ca"], ["dca"], ["canonical-ca", "--y", "Poatriv"]])
def test_apply_reads_blank_counts_as_the_fit_did(command, tmp_path, capsys):
    table, model = str(tmp_path / "dune.csv"), str(tmp_path / "model.npz")
    DUNE.mask(DUNE == 0).assign(Poatriv=DUNE["Poatriv"]).to_csv(table)
    assert not main([*command, table, "--save", model])
    assert "Variance" not in capsys.readouterr().out
    assert not main(["apply", model, table, "--json"])
    scores = json.loads(capsys.readouterr().out)["data"]
    np.testing.assert_allclose(scores, kh.load(model).transform(DUNE), atol=1e-12)


@pytest.mark.parametrize("method", [kh.CA, kh.MCA, kh.FAMD])
def test_axes_hold_shares_of_the_inertia(method):
    assert kh.analyze(DUNE, method(2)).findings[0].endswith("of the inertia.")


def test_a_two_by_two_table_has_one_degree_of_freedom():
    assert "on 1 degree of freedom" in kh.analyze([[30, 10], [10, 30]], kh.CA()).findings[1]
