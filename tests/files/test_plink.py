import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from truth import assert_same_model

import karhunen as kh
from karhunen._cli.main import main
from karhunen._linalg.routes import by_variants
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


@pytest.fixture
def iterating(monkeypatch):
    """Take the route of large cohorts."""
    monkeypatch.setattr(by_variants, "_affordable_passes", lambda *_: 1000)


@pytest.mark.parametrize("solver", ["gram", "lanczos"])
def test_equals_the_standardised_matrix(cohort, solver, request):
    if solver == "lanczos":
        request.getfixturevalue("iterating")
    source, f = kh.scan("cohort.bed"), np.nanmean(cohort, axis=0) / 2
    found, expected = model().fit(source), model().fit(cohort)
    Z = np.nan_to_num((cohort - 2 * f) / np.sqrt(np.maximum(2 * f * (1 - f), 1e-300)))
    np.testing.assert_allclose(found.singular_values_, np.linalg.svd(Z)[1][:2], 1e-5)
    assert_same_model(found, expected, 2e-4)
    np.testing.assert_allclose(found.transform(source), expected.transform(cohort), atol=5e-3)
    assert found.feature_names_in_.tolist() == NAMES.tolist()
    assert found.fit_info_.solver == solver


@pytest.mark.usefixtures("iterating")
@pytest.mark.parametrize(("n", "p", "k"), [(301, 2000, 20), (1030, 260, 3), (97, 97, 1)])
@pytest.mark.parametrize("blank", [0, 0.4])
def test_the_iteration_keeps_its_bound(tmp_path, n, p, k, blank):
    rng = np.random.default_rng(n)
    calls = two_populations(n, p, 0.2, 1)[0]()
    calls[:, ::5] = 2 - (rng.random((n, len(calls[0, ::5]))) < 0.005)  # The common allele counts.
    calls[:, 3], calls[1] = np.nan, calls[0]
    calls[rng.random(calls.shape) < blank] = np.nan
    weights = rng.uniform(0.5, 2, p) * 1e30
    fitted = kh.PCA(k, scale="binomial", missing="mean", column_weights=weights)
    info = fitted.fit(scanned(tmp_path / "t.bed", calls)).fit_info_
    Z = np.nan_to_num((calls - fitted.mean_.astype(float)) / fitted.scale_ * weights**0.5)
    _, singular, axes = np.linalg.svd(Z, full_matrices=False)
    assert "two-bit" in info.reason
    assert np.abs((fitted.singular_values_ / singular[:k]) ** 2 - 1).max() <= info.error <= 1e-3
    sines = np.linalg.norm(
        fitted.components_ - (fitted.components_ @ axes[:k].T) @ axes[:k], axis=1
    )
    assert (sines <= 1e-6 + info.error / (1 - (singular[k] / singular[:k]) ** 2)).all()


@pytest.mark.usefixtures("iterating")
@pytest.mark.parametrize("n", [60, 600])
def test_a_tolerance_beyond_single_precision_is_met_another_way(tmp_path, n):
    calls = two_populations(n, 200, 0.2, 1)[0]()
    fitted = kh.PCA(2, tol=1e-6).fit(scanned(tmp_path / "t.bed", calls))
    assert fitted.fit_info_.error <= 1e-6
    singular = np.linalg.svd(calls - calls.mean(axis=0, dtype=float), compute_uv=False)
    np.testing.assert_allclose(fitted.singular_values_, singular[:2], 1e-6)


@pytest.mark.usefixtures("iterating")
def test_variants_that_never_vary(tmp_path):
    fitted = model().fit(scanned(tmp_path / "t.bed", np.ones((40, 300))))
    assert not fitted.explained_variance_.any()


@pytest.mark.usefixtures("iterating")
def test_a_cluster_shares_out_the_variants(cohort):
    distributed = pytest.importorskip("distributed")
    assert main(["reduce", "cohort.bed", "here.csv", "-k", "2"]) == 0
    with (
        distributed.LocalCluster(
            n_workers=1, threads_per_worker=3, processes=False, dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
        distributed.get_task_stream(client) as tasks,
    ):
        address = cluster.scheduler_address
        assert main(["reduce", "cohort.bed", "there.csv", "-k", "2", "--scheduler", address]) == 0
    assert len(tasks.data) > 20
    pd.testing.assert_frame_equal(pd.read_csv("there.csv"), pd.read_csv("here.csv"), atol=1e-3)


def test_diagnostics_are_those_of_least_squares_on_the_known_calls(cohort):
    result = kh.analyze(kh.scan("cohort.bed"), model())
    fitted, expected = result.model, []
    for row in (cohort - fitted.mean_) / fitted.scale_:
        known = ~np.isnan(row)
        scores, (spe,), *_ = np.linalg.lstsq(fitted.components_.T[known], row[known])
        expected.append([scores**2 @ (1 / fitted.explained_variance_), spe])
    np.testing.assert_allclose(result.tables["diagnostics"][["t2", "spe"]], expected, 1e-4)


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


def two_populations(n, p, spread, seed):
    """Return a function that draws a cohort, and who belongs to which population."""
    rng, origin = np.random.default_rng(seed), np.arange(n) % 2
    shares = rng.uniform(0.3, 0.7, p) + np.outer(origin - 0.5, spread * rng.normal(size=p))
    return lambda: rng.binomial(2, shares.clip(0.02, 0.98)).astype("f4"), origin


def scanned(path, calls, chromosomes=None, **properties):
    p = calls.shape[1]
    usual = {"chromosome": ["1"] * p, "allele_1": ["A"] * p, "allele_2": ["G"] * p}
    pytest.importorskip("bed_reader").to_bed(
        path, calls, properties=usual | {"bp_position": range(1, p + 1)} | properties
    )
    return kh.scan(path, chromosomes=chromosomes)


def numbered(last):
    return list(map(str, range(1, last + 1)))


@pytest.mark.parametrize(
    ("kept", "single"),
    [
        ([*numbered(22), "XY", "0", "PAR1"], ["X", "Y", "MT"]),
        (["chr1", "chr2"], ["chrX", "chrM"]),
        ([*numbered(22), "25"], ["23", "24", "26"]),
        (numbered(29), ["30", "33"]),  # Cattle
        (numbered(29), []),
        (numbered(26), []),  # Sheep
        (numbered(19), ["20", "21"]),  # Mice
        (numbered(22), []),
        (numbered(24), ["X"]),
        (numbered(28), ["Z", "W"]),
    ],
)
def test_only_autosomes_count(tmp_path, kept, single):
    calls = two_populations(40, 40 * len(kept + single), 0.1, 0)[0]()
    calls[::2, 40 * len(kept) :] = 2 * (calls[::2, 40 * len(kept) :] > 1)
    names = np.repeat(kept + single, 40)
    source = scanned(tmp_path / "t.bed", calls, chromosome=names)
    np.testing.assert_array_equal(source.collect().values, calls[:, : 40 * len(kept)])
    assert len(source.notes) == bool(single)
    assert kh.scan(tmp_path / "t.bed", chromosomes="all").n_columns == len(names)
    assert kh.scan(tmp_path / "t.bed", chromosomes="1-2").n_columns == 80


def test_a_negative_position_excludes_a_variant(tmp_path):
    calls = two_populations(40, 300, 0.2, 0)[0]()
    source = scanned(tmp_path / "t.bed", calls, bp_position=[-1] * 100 + [5] * 200)
    np.testing.assert_array_equal(source.collect().values, calls[:, 100:])


def test_a_cohort_from_the_other_strand_is_complemented(tmp_path):
    calls, second = two_populations(60, 1000, 0.2, 0)[0](), np.tile(["G", "G", "C", "G", "T"], 200)
    fitted = model().fit(panel := scanned(tmp_path / "a.bed", calls, allele_2=second))
    turned = [{"G": "C", "C": "G", "T": "A"}[each] for each in second]
    for counts, one, two in ((calls, ["T"] * 1000, turned), (2 - calls, turned, ["T"] * 1000)):
        found = fitted.transform(scanned(tmp_path / "b.bed", counts, allele_1=one, allele_2=two))
        np.testing.assert_array_equal(found, fitted.transform(panel))
    mixed = {"allele_1": ["A"] * 500 + ["T"] * 500, "allele_2": [*second[:500], *turned[500:]]}
    with pytest.warns(KarhunenWarning, match="200 are A/T or C/G"):
        found = fitted.transform(scanned(tmp_path / "c.bed", calls, **mixed))
    np.testing.assert_allclose(
        found, fitted.transform(np.where(second == "T", np.nan, calls)), atol=1e-2
    )


@pytest.mark.parametrize(
    ("p", "spread", "linked"), [(3000, 0.07, 1), (20_000, 0.04, 1), (2000, 0.08, 10)]
)
def test_new_samples_land_on_their_own_population(tmp_path, p, spread, linked):
    draw, origin = two_populations(100, p, spread, 3)
    old, new = (draw().repeat(linked, axis=1) for _ in range(2))
    own = (fitted := model()).fit_transform(scanned(tmp_path / "old.bed", old))
    projected = (old - fitted.mean_) / fitted.scale_ @ fitted.components_.T
    np.testing.assert_allclose(own, projected, atol=1e-2)
    loaded = kh.load(kh.save(fitted, tmp_path / "m.npz"))
    both = loaded.transform(scanned(tmp_path / "both.bed", np.r_[new, old[::-1]]))
    np.testing.assert_allclose(both[100:][::-1], own, atol=1e-2)
    gaps = [x[origin == 0, 0].mean() - x[origin == 1, 0].mean() for x in (both[:100], own)]
    assert gaps[0] / gaps[1] == pytest.approx(1, abs=0.12)
    W, b = loaded.as_affine()
    np.testing.assert_allclose(new @ W + b, both[:100], atol=2e-2)
    old[:, 1::3] = np.nan  # On another chip, it is still the same sample.
    assert np.linalg.norm(loaded.transform(old)) == pytest.approx(np.linalg.norm(own), rel=0.05)


def test_a_sample_with_hardly_a_call_gets_no_scores(tmp_path):
    calls = two_populations(40, 400, 0.3, 0)[0]()
    fitted = model().fit(scanned(tmp_path / "a.bed", calls))
    calls[0], calls[1, 5:] = np.nan, np.nan
    with pytest.warns(KarhunenWarning, match='"iid1" and "iid2"'):
        found = fitted.transform(scanned(tmp_path / "b.bed", calls))
    assert np.isnan(found).any(axis=1).tolist() == [True] * 2 + [False] * 38


def test_samples_are_matched_by_family_and_member(tmp_path):
    draw, origin = two_populations(40, 400, 0.3, 2)
    keys = {"fid": [f"fam{i // 4}" for i in range(40)], "iid": ["1", "2", "3", "4"] * 10}
    source = scanned(tmp_path / "t.bed", calls := draw(), **keys)
    sheet = pd.DataFrame(
        {"#FID": keys["fid"], "IID": keys["iid"], "pop": np.take(["u", "v"], origin)}
    )
    sheet = sheet.sample(frac=1, random_state=1)
    groups = kh.analyze(source, model(), samples=sheet).tables["groups"]
    assert list(groups["pop"] == "v") == list(origin == 1)
    renamed = sheet.set_axis(["Family ID", "Individual ID", "pop"], axis=1)
    assert kh.analyze(source, model(), samples=renamed).tables["groups"].equals(groups)
    with pytest.raises(kh.errors.DataError, match="FID"):
        kh.analyze(source, model(), samples=sheet.drop(columns="#FID"))
    weights = sheet.set_index(["#FID", "IID"])["pop"].eq("v") + 1
    found = model().fit(source, sample_weight=weights).mean_
    np.testing.assert_allclose(found, np.average(calls, 0, origin + 1), rtol=1e-5)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("p", [30, 100])
def test_merged_genotypes_count_the_same_alleles(tmp_path, method, p):
    calls = two_populations(400, p, 0.3, 0)[0]()
    parts = (
        scanned(tmp_path / "a.bed", calls[:200]),
        scanned(tmp_path / "b.bed", 2 - calls[200:], allele_1=["G"] * p, allele_2=["A"] * p),
    )
    first, second = (getattr(kh.PCA(1), method)(part) for part in parts)
    assert_same_model(first.merge(second), kh.PCA(1).fit(calls), 1e-3)
