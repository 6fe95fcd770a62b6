import json

import numpy as np
import pytest
from truth import REFERENCE

from karhunen._cli.main import main

COMMAND = ["sparse-pca", str(REFERENCE / "data" / "usarrests.csv"), "--json", "--n-nonzero"]


@pytest.mark.parametrize("counts", [["3,1"], ["3", "--n-nonzero", "1"]])
def test_each_component_takes_its_own_count(counts, capsys):
    assert not main([*COMMAND, *counts])
    axes = json.loads(capsys.readouterr().out)["tables"]["axes"]["data"]
    assert np.count_nonzero(axes, axis=0).tolist() == [3, 1]


def test_a_count_must_be_whole(capsys):
    assert main([*COMMAND, "2.6"])
    assert "whole numbers" in capsys.readouterr().err
