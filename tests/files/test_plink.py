import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from truth import assert_same_model

import karhunen as kh
from karhunen._cli.main import main
from karhunen._linalg.routes import by_columns
from karhunen._sources import stream
from karhunen.errors import DataError, FileError, KarhunenWarning

N, P = 90, 1500
NAMES = np.array([f"rs{j}" for j in range(P)])


def written(path, X, names=NAMES, first="A", second="G"):
    alleles = {"allele_1": np.resize(first, len(names)), "allele_2": np.resize(second, len(names))}
    to_bed(path, X, {"iid": [f"s{i}" for i in range(len(X))], "sid": names, **alleles})
    return path


@pytest.fixture
def cohort(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stream, "BLOCK_BYTES", 2**18)
    rng = np.random.default_rng(0)
    frequencies = np.clip(
        rng.uniform(0.1, 0.9, P) + rng.normal(0, [[0.08], [0.12], [0.2]], (3, P)), 0, 1
    )
    X = rng.binomial(2, frequencies[np.arange(N) % 3]).astype(float)
    X[:, 7] = 0
    X[rng.random(X.shape) < 0.03] = np.nan
    written(tmp_path / "cohort.bed", X)
    return X


def model():
    return kh.PCA(2, scale="binomial", missing="mean")


@pytest.mark.parametrize("longest", [N, 0])
def test_equals_the_standardised_matrix(cohort, longest, monkeypatch):
    monkeypatch.setattr(by_columns, "_LONGEST_SIDE", longest)
    source, f = kh.scan("cohort.bed"), np.nanmean(cohort, axis=0) / 2
    found, expected = model().fit(source), model().fit(cohort)
    Z = np.nan_to_num((cohort - 2 * f) / np.sqrt(np.maximum(2 * f * (1 - f), 1e-300)))
    np.testing.assert_allclose(found.singular_values_, np.linalg.svd(Z)[1][:2], 1e-5)
    assert_same_model(found, expected, 2e-4)
    np.testing.assert_allclose(found.transform(source), expected.transform(cohort), atol=5e-3)
    assert found.feature_names_in_.tolist() == NAMES.tolist()
    assert found.fit_info_.passes == 2 or not longest


def test_blanks_are_named_unless_they_are_allowed(cohort):
    with pytest.raises(DataError, match=r'"s\d+", column "rs\d+"'):
        kh.PCA(2).fit(kh.scan("cohort.bed"))


def test_variants_are_matched_by_name_and_allele(cohort, tmp_path):
    kh.save(model().fit(kh.scan("cohort.bed")), "model.npz")
    fitted, order = kh.load("model.npz"), np.random.default_rng(0).permutation(P)[:900]
    new, is_flipped = cohort[:10, order], np.arange(900) % 2 == 0
    first, second = np.where(is_flipped, "G", "A"), np.where(is_flipped, "A", "G")
    first[:5] = "T"
    written(tmp_path / "new.bed", np.where(is_flipped, 2 - new, new), NAMES[order], first, second)
    known = np.where(np.isin(np.arange(P), order[5:]), cohort[:10], np.nan)
    with pytest.warns(KarhunenWarning, match="600 are not in the file|5 are of other alleles"):
        scores = fitted.transform(kh.scan("new.bed"))
    np.testing.assert_allclose(scores, fitted.transform(known), atol=2e-3)
    assert np.linalg.norm(scores) / np.linalg.norm(fitted.transform(cohort[:10])) > 0.95


def test_commands(cohort, capsys):
    assert main(["reduce", "cohort.bed", "pcs.csv", "-k", "2", "--save", "model.npz"]) == 0
    assert main(["apply", "model.npz", "cohort.bed", "--out", "again.csv"]) == 0
    for name in ("pcs.csv", "again.csv"):
        scores = pd.read_csv(name, index_col="IID")[["PC1", "PC2"]]
        np.testing.assert_allclose(scores, model().fit_transform(cohort), atol=5e-3)
    pd.DataFrame({"id": scores.index, "people": np.resize(list("abc"), N)})[::-1].to_csv(
        "people.csv", index=False
    )
    assert main(["pca", "cohort.bed", "--samples", "people.csv", "--report", "r.html"]) == 0
    assert 'groups of "people"' in (printed := capsys.readouterr().out)
    assert "recommends 2 components" in printed


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cohort.bed", b"chr1\t1\t2\n", "not a PLINK"),
        ("cohort.bed", b"\x6c\x1b\x01\x00", "truncated"),
        ("cohort.fam", b"", "cohort.fam is empty"),
        ("cohort.bim", b"1 rs1 0\n", "six columns"),
        ("cohort.bim", None, "needs cohort.bim"),
    ],
)
def test_bad_files(cohort, name, content, message, tmp_path):
    (tmp_path / name).unlink()
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(FileError, match=message):
        kh.scan("cohort.bed")
