"""Known effects are taken out as by limma and vegan, in every storage, and again from new rows."""

import json

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from truth import dataset

import karhunen as kh
from karhunen._sources import adjusted, stream
from karhunen._statistics.pairs import holm
from karhunen.errors import DataError, ParameterError

IRIS = dataset("iris").assign(batch=list("abcaa") * 30, age=np.arange(1, 151) % 7)
X, KNOWN = IRIS.iloc[:, :4], IRIS[["batch", "age"]]
LIMMA = [4.22638544466, 0.23899058344, 0.07622328272, 0.02331271304]
"""limma 3.54: prcomp of removeBatchEffect(x, batch, covariates=age, design=~Species)."""
DUNE, SITES = dataset("dune"), dataset("dune_env")


def residuals(cells, known, protected=None, weights=None):
    """Column by column, from the rows that each has."""
    own = pd.get_dummies(known, drop_first=True).to_numpy(float)
    parts = [np.ones((len(own), 1)), own]
    parts += [] if protected is None else [pd.get_dummies(protected).to_numpy(float)[:, 1:]]
    design, roots = np.hstack(parts), np.sqrt(np.ones(len(own)) if weights is None else weights)
    left = np.array(cells, float)
    for column in left.T:
        rows = ~np.isnan(column)
        slopes = np.linalg.lstsq((design.T * roots).T[rows], (column * roots)[rows])[0]
        column -= own @ slopes[1 : 1 + own.shape[1]]
    return left


@pytest.mark.parametrize(
    "fit",
    [
        lambda: kh.PCA().fit(X, conditions=KNOWN, protect=IRIS["Species"]),
        lambda: kh.PCA().fit(X.to_numpy(), conditions=IRIS.iloc[:, 4:], protect="Species"),
        lambda: kh.PCA().fit(X, conditions=KNOWN[::-1], protect=IRIS[["Species"]]),
        lambda: kh.PCA().fit(IRIS, conditions=["batch", "age"], protect="Species"),
        lambda: kh.analyze(IRIS, kh.PCA(), conditions="batch,age", protect="Species").model,
        lambda: kh.analyze(X, kh.PCA(), conditions=IRIS.iloc[:, 4:], protect="Species").model,
        lambda: (
            kh.analyze(
                X,
                kh.PCA(),
                samples=IRIS.iloc[:, 4:],
                conditions=["batch", "age"],
                protect="Species",
            ).model
        ),
    ],
)
def test_limma(fit):
    assert_allclose(fit().explained_variance_, LIMMA, rtol=1e-9)


@pytest.mark.parametrize("solver", ["auto", "lanczos", "full"])
@pytest.mark.parametrize("storage", ["array", "sparse", "dask", "file", "backed"])
def test_every_storage_gives_the_residuals(storage, solver, tmp_path, monkeypatch):
    monkeypatch.setattr(adjusted, "_TILE_CELLS", 2000)
    monkeypatch.setattr(stream, "BLOCK_BYTES", 20_000)
    rng = np.random.default_rng(0)
    known = pd.DataFrame({"batch": rng.choice(list("abc"), 300), "age": rng.normal(5e4, 9, 300)})
    rates = np.exp(rng.normal(-1, 1, (3, 40)))[pd.factorize(known["batch"])[0]]
    cells, weights = rng.poisson(rates).astype(float), rng.integers(0, 3, 300)
    data = {"array": cells, "sparse": sparse.csr_array(cells), "dask": da.from_array(cells, 70)}
    if storage == "file":
        for j, part in enumerate(np.array_split(cells, 3)):
            np.save(tmp_path / f"{j}.npy", part)
        data["file"] = kh.scan(tmp_path)
    elif storage == "backed":
        pytest.importorskip("anndata").AnnData(data["sparse"]).write_h5ad(tmp_path / "c.h5ad")
        data["backed"] = kh.scan(tmp_path / "c.h5ad")
    model = kh.PCA(3, scale=True, svd_solver=solver, preprocess="log1p")
    scores = model.fit_transform(data[storage], sample_weight=weights, conditions=known)
    left = residuals(np.log1p(cells), known, weights=weights)
    expected = kh.PCA(3, scale=True).fit_transform(left, sample_weight=weights)
    assert_allclose(scores, expected, atol=1e-5)
    assert_allclose(model.transform(cells[:9], conditions=known[:9]), expected[:9], atol=1e-5)


def test_a_sparse_matrix_is_multiplied_as_it_is(monkeypatch):
    cells, made = sparse.random_array((400, 300), density=0.05, rng=0, format="csr"), []
    tiles = adjusted.Adjustment.tiles
    monkeypatch.setattr(adjusted.Adjustment, "tiles", lambda *x: made.append(1) or tiles(*x))
    model = kh.PCA(3, svd_solver="lanczos").fit(cells, conditions=np.arange(400) % 2 == 0)
    assert len(made) == 1 < model.fit_info_.passes


def test_blanks_and_large_means():
    cells = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    model = kh.PCA(2, missing="mean")
    expected = model.fit_transform(residuals(cells, KNOWN, IRIS["Species"]))
    found = model.fit_transform(cells + 1e7, conditions=KNOWN, protect=IRIS["Species"])
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("dtype", ["f", "d"])
def test_a_column_that_the_conditions_explain_is_not_standardised(dtype):
    cells = X.assign(twin=(KNOWN["age"] - KNOWN["age"].mean()) / 3).astype(dtype)
    model = kh.PCA(scale=True).fit(cells, conditions=KNOWN)
    assert model.explained_variance_.sum() == pytest.approx(4, 1e-5)
    assert "twin" not in kh.analyze(cells, conditions=KNOWN).active_columns


def test_clipping_comes_after_the_conditions():
    model = kh.PCA(2, scale=True, clip=1.5)
    expected = model.fit_transform(residuals(X, KNOWN))
    assert_allclose(model.fit_transform(X, conditions=KNOWN), expected, atol=1e-9)


def test_the_command_takes_numbered_batches_as_categories_and_apply_repeats_it(run):
    table = IRIS.assign(batch=IRIS["batch"].map({"a": 1, "b": 2, "c": 3}))
    table.to_csv("t.csv")
    flags = "--conditions", "batch,age", "--protect", "Species", "--no-scale", "--labels", "id"
    said = run("pca", "t.csv", *flags, "-k", 2, "--save", "m.npz", "--out", "out", "--json")
    assert_allclose(json.loads(said.out)["eigenvalues"], LIMMA, rtol=1e-9)
    assert '"batch" (3 categories)' in said.err
    table[::-7].drop(columns="Species").to_csv("new.csv")
    run("apply", "m.npz", "new.csv", "--out", "scores.csv")
    assert_allclose(pd.read_csv("scores.csv"), pd.read_csv("out/row_coordinates.csv")[::-7])
    table.assign(batch=4).to_csv("new.csv")
    assert "whose effect is not known" in run("apply", "m.npz", "new.csv", fails=True).err
    X.to_csv("new.csv")
    assert 'lack "batch"' in run("apply", "m.npz", "new.csv", fails=True).err


def test_rows_without_a_condition_are_set_aside_and_others_placed():
    table = IRIS.assign(age=IRIS["age"].mask(IRIS.index == "7"))
    result = kh.analyze(table, kh.PCA(2), conditions=["batch", "age"], supplementary_rows=["9"])
    assert result.n_rows == 148
    assert 'Rows set aside for a blank among their conditions: "7".' in result.notes
    assert_allclose(result.supplementary_rows.coordinates, result.model.transform(IRIS.loc[["9"]]))


@pytest.mark.parametrize(
    ("job", "error", "words"),
    [
        (
            lambda: kh.PCA().fit(
                X, conditions=IRIS["Species"].str[:1], protect=IRIS["Species"].rename("kind")
            ),
            DataError,
            "cannot be told",
        ),
        (lambda: kh.PCA().fit(X[:3], conditions=list("abc")), DataError, "leave nothing"),
        (
            lambda: kh.PCA().fit(X, conditions=KNOWN["age"].mask(KNOWN["age"] == 3)),
            DataError,
            'Row "3" has no',
        ),
        (lambda: kh.PCA().fit(X, conditions=KNOWN[1:]), DataError, "do not match"),
        (lambda: kh.PCA().fit(X, protect=KNOWN), ParameterError, "needs conditions"),
        (lambda: kh.PCA().fit(iter([X]), conditions=KNOWN), DataError, "all the rows at once"),
        (
            lambda: kh.PCA().fit(X, conditions=KNOWN).partial_fit(IRIS),
            ParameterError,
            "takes no more",
        ),
        (lambda: kh.PCA().fit(X, conditions=KNOWN).transform(X), DataError, "lack"),
        (lambda: kh.PCA().fit(X, conditions=KNOWN).as_affine(), ParameterError, "conditions"),
        (lambda: kh.PCA().fit(X).transform(X, conditions=KNOWN), ParameterError, "without"),
        (
            lambda: kh.analyze(IRIS, kh.KernelPCA(), conditions="batch"),
            ParameterError,
            "Only a PCA",
        ),
    ],
)
def test_refusals(job, error, words):
    with pytest.raises(error, match=words):
        job()


def test_a_protected_grouping_is_not_made_to_differ_by_an_uneven_design():
    """Testing the corrected cells as if they were data rejects far too often (Nygaard 2016)."""
    batch, group = np.repeat(list("ab"), 20), np.repeat(list("xyxy"), [18, 2, 2, 18])
    known, rejected = pd.DataFrame({"batch": batch, "group": group}), 0
    for seed in range(25):
        cells = np.random.default_rng(seed).normal(size=(40, 12))
        result = kh.analyze(cells, kh.PCA(2), samples=known, conditions="batch", protect="group")
        rejected += result.tables["group_tests"].loc["group", "p_value"] <= 0.05
    assert rejected <= 4


def test_a_partial_pcoa_is_vegans():
    """vegan: dbrda(dune ~ Condition(Management + A1), distance="bray")$CA$eig."""
    known = SITES[["Management", "A1"]]
    model = kh.PCoA(3).fit(DUNE, conditions=known)
    assert_allclose(model.eigenvalues_[:3], [0.9401115669, 0.4853393349, 0.3497068036], 1e-8)
    scores = kh.PCoA(3, conditions=list(known)).fit_transform(DUNE.join(known))
    assert_allclose(model.transform(DUNE, conditions=known), scores, atol=1e-10)


def test_a_euclidean_pcoa_places_new_rows_as_a_pca_does():
    given = {"conditions": KNOWN[::2], "protect": IRIS["Species"][::2]}
    pcoa, pca = kh.PCoA(2, metric="euclidean"), kh.PCA(2)
    a, b = (each.fit(X[::2], **given).transform(IRIS[1::2]) for each in (pcoa, pca))
    assert_allclose(abs(a), abs(b), atol=1e-9)


def test_the_tests_of_a_pcoa_are_adonis2s(run):
    DUNE.join(SITES[["Management", "A1", "Use"]]).to_csv("dune.csv")

    def tests(*flags):
        return json.loads(run("pcoa", "dune.csv", "--labels", "id", "--json", *flags).out)["tables"]

    def frame(table):
        return pd.DataFrame(table["data"], table["index"], table["columns"])

    given = frame(tests("--conditions", "A1", "--exclude", "Use")["group_tests"]).iloc[0]
    assert given["f"] == pytest.approx(2.48276, 1e-5)
    within = frame(tests("--strata", "Use", "--exclude", "A1")["group_tests"]).iloc[0]
    assert (within["f"], within["p_value"]) == (
        pytest.approx(2.76724, 1e-5),
        pytest.approx(0.0065, abs=0.006),
    )
    pairs = frame(tests("--exclude", "A1,Use")["pairwise_tests"])
    assert (pairs["first"] + pairs["second"]).tolist() == "BFHF BFNM BFSF HFNM HFSF NMSF".split()
    assert_allclose(pairs["f"], [1.567531, 2.715242, 2.514890, 3.423068, 1.857489, 3.425694], 1e-6)
    assert_allclose(pairs["r2"][:2], [0.2071390, 0.2794827], 1e-6)
    assert_allclose(pairs["p_value"], [0.1965, 0.0238, 0.0655, 0.0283, 0.1172, 0.007], atol=0.03)
    assert_allclose(pairs["adjusted_p_value"], holm(pairs["p_value"].to_numpy()))


def test_strata_keep_their_own_differences_out_of_a_test():
    table = DUNE.assign(
        half=SITES["Management"].isin(["NM"]), Management=SITES["Management"] == "NM"
    )
    tests = kh.analyze(table, kh.PCoA(strata="half")).tables["group_tests"]
    assert tests.loc["Management", "p_value"] == 1


def test_holm():
    """R: p.adjust(c(0.04, 0.01, NA, 0.03, 0.6), "holm")."""
    assert_allclose(
        holm(np.array([0.04, 0.01, np.nan, 0.03, 0.6])), [0.09, 0.04, np.nan, 0.09, 0.6]
    )


def test_pairs_of_large_groups_are_those_of_their_own_analyses():
    rng, groups = np.random.default_rng(0), np.repeat(list("abc"), [1000, 1500, 1200])
    table = pd.DataFrame(rng.normal(size=(3700, 4)) + 0.2 * (groups == "c")[:, None]).assign(
        g=groups
    )
    pairs = kh.analyze(table, kh.PCA(2)).tables["pairwise_tests"]
    assert (pairs["adjusted_p_value"] < 0.05).tolist() == [False, True, True]
    alone = kh.analyze(table[groups != "c"], kh.PCA(2)).tables["group_tests"].iloc[0]
    assert_allclose(pairs.iloc[0][["r2", "f"]].astype(float), alone[["r2", "f"]].astype(float))
    assert pairs["p_value"].iloc[0] == pytest.approx(alone["p_value"], abs=0.01)


@pytest.mark.parametrize("suffix", ["csv", "h5ad"])
def test_reduce_takes_out_conditions(suffix, tmp_path, run):
    anndata = pytest.importorskip("anndata")
    source, out, model = tmp_path / f"rows.{suffix}", tmp_path / "out.npy", tmp_path / "model.npz"
    if suffix == "csv":
        X.join(KNOWN).to_csv(source, index=False)
    else:
        cells = sparse.csr_matrix(X.to_numpy())
        anndata.AnnData(cells, KNOWN.set_axis(KNOWN.index.map(str))).write_h5ad(source)
    expected = kh.PCA(2).fit_transform(residuals(X, KNOWN))
    run("reduce", source, out, "-k", "2", "--conditions", ",".join(KNOWN), "--save", model)
    assert_allclose(np.load(out), expected, atol=1e-9)
    run("apply", model, source, "--out", again := tmp_path / "again.npy")
    assert_allclose(np.load(again), expected, atol=1e-9)
