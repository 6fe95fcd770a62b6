import json

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from truth import REFERENCE, RCase, dataset

import karhunen as kh
from karhunen._cli.main import main
from karhunen.errors import DataError

WINE, GROUPS = dataset("wine").rename(index=str.strip), RCase("mfa").params["groups"]


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = main([*map(str, arguments), "--json"])
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)

    return run


@pytest.mark.parametrize("label", ["{}", "site {}"])
def test_a_second_file_is_matched_by_label(run, tmp_path, label):
    for name, step in (("varespec", 1), ("varechem", -1)):
        dataset(name)[::step].rename(index=label.format).to_csv(tmp_path / f"{name}.csv")
    files = tmp_path / "varespec.csv", "--y", tmp_path / "varechem.csv", "--n-permutations", 9
    flags = ("--y-columns", "Al,P,K", *["--labels", "id"] * (label == "{}"))
    for name, command in (("cca", ["canonical-ca"]), ("rda", ["rda", "--no-scale"])):
        RCase(name).check(constrained_eigenvalues=run(*command, *files, *flags)["eigenvalues"])
    assert "--y-columns picks" in run("rda", files[0], "--y", "Callvulg", *flags)


def test_groups_by_flag_and_by_file(run, tmp_path):
    spans = [f"--group={name}={own[0]}:{own[-1]}" for name, own in list(GROUPS.items())[1:-1]]
    flags = "--group=odor=*.before.shaking", *spans, "--group=overall=Overall.quality,Typical"
    wine = REFERENCE / "data" / "wine.csv"
    RCase("mfa").check(eigenvalues=run("mfa", wine, *flags)["eigenvalues"])
    assert "needs a name and columns" in run("mfa", wine, "--group", "Nuance")
    assert 'no column "x*"' in run("mfa", wine, "--group", "a=x*")
    (folder := tmp_path / "tables").mkdir()
    for seed, (name, own) in enumerate(GROUPS.items()):
        table = WINE[own].sample(frac=1, random_state=seed)
        table.set_axis([f"x{j}" for j in range(len(own))], axis=1).to_csv(folder / f"{name}.csv")
    printed = run("statis", folder, "--save", model := tmp_path / "model.npz")
    RCase("statis").check(compromise_eigenvalues=printed["eigenvalues"])
    scores = np.array(run("apply", model, folder)["data"])
    np.testing.assert_allclose(scores.var(axis=0), printed["eigenvalues"][:5])


@pytest.mark.parametrize("labels", [WINE.index, np.arange(101, 122), None])
def test_a_folder_of_distance_matrices(run, tmp_path, labels):
    Z = WINE.iloc[:, 2:] / WINE.iloc[:, 2:].std()
    (folder := tmp_path / "judges").mkdir()
    for seed, (name, own) in enumerate(GROUPS.items()):
        table = pd.DataFrame(cdist(Z[own], Z[own]), labels, labels)
        if labels is not None:
            table = table.sample(frac=1, random_state=seed).rename_axis(None)
        table.to_csv(folder / f"{name}.csv", header=labels is not None, index=labels is not None)
    printed = run("distatis", folder / "*.csv", "--save", model := tmp_path / "model.npz")
    RCase("statis").check(compromise_eigenvalues=printed["eigenvalues"])
    assert sorted(printed["tables"]["rv"]["index"]) == sorted(GROUPS)
    scores = run("apply", model, folder)["data"]
    np.testing.assert_allclose(scores, kh.load(model).embedding_, atol=1e-9)


def test_numbered_rows_are_matched_without_a_flag(run, tmp_path):
    files = REFERENCE / "data" / "varespec.csv", "--y", REFERENCE / "data" / "varechem.csv"
    printed = run("canonical-ca", *files, "--y-columns", "Al,P,K", "--n-permutations", 0)
    RCase("cca").check(constrained_eigenvalues=printed["eigenvalues"])


@pytest.mark.parametrize(("name", "flags"), [("id", []), ("bottle", ["--labels", "bottle"])])
def test_files_of_numbered_rows_are_matched_in_the_fit_and_after(run, tmp_path, name, flags):
    wine = WINE.set_axis(pd.Index(range(100, 163, 3), name=name))
    (folder := tmp_path / "tables").mkdir()
    for seed, (group, own) in enumerate(GROUPS.items()):
        wine[own].sample(frac=1, random_state=seed).to_csv(folder / f"{group}.csv")
    printed = run("statis", folder, *flags, "--save", model := tmp_path / "model.npz")
    RCase("statis").check(compromise_eigenvalues=printed["eigenvalues"])
    scores = np.array(run("apply", model, folder)["data"])
    np.testing.assert_allclose(scores.var(axis=0), printed["eigenvalues"][:5])


def test_ranks_in_a_first_column_are_not_taken_for_labels():
    rng = np.random.default_rng(3)
    ranks = [pd.DataFrame({x: rng.permutation(9) + 1 for x in ("sweet", "sour")}) for _ in range(4)]
    expected = kh.STATIS().fit(np.array(ranks)).eigenvalues_
    np.testing.assert_allclose(kh.analyze(ranks, kh.STATIS()).model.eigenvalues_, expected)


def test_two_tables_may_measure_the_same_columns():
    before, after = np.random.default_rng(4).normal(size=(2, 12, 3))
    first, second = (pd.DataFrame(x, columns=["N", "P", "K"]) for x in (before, after))
    result = kh.analyze(first, kh.Coinertia(n_permutations=0), y=second)
    expected = np.linalg.svd(np.cov(before.T, after.T, ddof=0)[:3, 3:], compute_uv=False) ** 2
    np.testing.assert_allclose(result.model.eigenvalues_, expected)
    assert "Both tables were centred." in result.notes


def test_a_blank_beside_categories_gets_a_remedy_that_mfa_has():
    groups = {"origin": ["Label", "Soil"], "look": ["Nuance", "Visual.intensity"]}
    model, blank = kh.MFA(groups=groups).fit(WINE), WINE.assign(Nuance=WINE["Nuance"][1:])
    for step in (model.transform, model.fit):
        with pytest.raises(DataError, match=r'"2EL", column "Nuance".*kh\.analyze'):
            step(blank)
