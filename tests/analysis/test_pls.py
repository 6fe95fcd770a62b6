import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GroupKFold, LeaveOneOut, ShuffleSplit
from truth import RCase, correlated, dataset

import karhunen as kh
from karhunen._cli.main import main
from karhunen.errors import KarhunenWarning


def problem(seed, n, p, m=2):
    rng, X = np.random.default_rng(seed), correlated(seed, n, p)
    return X, X @ rng.normal(size=(p, m)) + rng.normal(0, 0.3, (n, m))


@pytest.mark.parametrize("name", ["pls", "pls_two_responses"])
def test_against_r(name):
    case = RCase(name)
    Y, scale = case.table[case.params["y"]], case.params["scale"]
    model = kh.PLS(4, scale=scale).fit(case.X, Y)
    case.check(
        coefficients=model.coef_.T,
        fitted=model.predict(case.X),
        scores=model.transform(case.X),
        x_shares=model.explained_variance_ratio_,
    )
    case.check(cv=kh.PLS(scale=scale, cv=LeaveOneOut()).fit(case.X, Y).cv_errors_[:5])


@pytest.mark.parametrize(("n", "p"), [(200, 8), (25, 90), (600, 300)])
def test_against_scikit_learn(n, p):
    X, Y = problem(n, n, p, 1)
    ours, theirs = kh.PLS(3).fit(X, Y), PLSRegression(3, scale=False).fit(X, Y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-10)
    explained = np.sum(theirs.x_scores_**2, axis=0) * theirs.y_loadings_[0] ** 2
    vip = np.sqrt(p * theirs.x_weights_**2 @ explained / explained.sum())
    np.testing.assert_allclose(ours.vip_, vip, atol=1e-9)


@pytest.mark.parametrize("count", [3, "cv"])
def test_every_storage_agrees(count, tmp_path):
    X, Y = problem(1, 300, 12)
    np.save(tmp_path / "X.npy", X)
    expected = kh.PLS(count, scale=True).fit(X, Y)
    for rows in (sparse.csr_array(X), da.from_array(X, (70, 12)), kh.scan(tmp_path / "X.npy")):
        np.testing.assert_allclose(
            kh.PLS(count, scale=True).fit(rows, Y).coef_, expected.coef_, 1e-8
        )


def test_a_large_mean_and_graded_units_give_least_squares():
    X, Y = problem(2, 200, 5, 1)
    slopes = np.linalg.lstsq(X - X.mean(axis=0), Y[:, 0] - Y.mean())[0]
    units = np.logspace(0, -5, 5)
    np.testing.assert_allclose(kh.PLS(5).fit(X * units + 100, Y[:, 0]).coef_ * units, slopes, 1e-6)


@pytest.mark.parametrize("method", [kh.PLS, kh.PCR])
@pytest.mark.parametrize("cv", [GroupKFold(4), ShuffleSplit(3, test_size=0.3, random_state=0)])
def test_cross_validation_equals_refitting(method, cv):
    (X, Y), groups = problem(3, 80, 6), np.arange(80) // 4
    groups = groups if isinstance(cv, GroupKFold) else None
    errors = [
        method(2, scale=True).fit(X[seen], Y[seen]).predict(X[held]) - Y[held]
        for seen, held in cv.split(X, Y, groups)
    ]
    found = method(scale=True, cv=cv).fit(X, Y, groups=groups).cv_errors_[2]
    np.testing.assert_allclose(found, np.sqrt(np.mean(np.concatenate(errors) ** 2, axis=0)))


@pytest.mark.parametrize("method", [kh.PLS, kh.PCR])
def test_replicates_in_one_fold_show_that_noise_predicts_nothing(method):
    rng, samples = np.random.default_rng(0), np.arange(20).repeat(3)
    X = rng.normal(size=(20, 50))[samples] + rng.normal(0, 0.01, (60, 50))
    y = rng.normal(size=20)[samples]
    assert method().fit(X, y).cv_errors_.min() < 0.3 * y.std()
    assert method().fit(X, y, groups=samples).cv_errors_.min() > 0.8 * y.std()


@pytest.mark.parametrize("method", [kh.PLS, kh.PCR])
def test_new_rows_are_scored_and_far_ones_named(method):
    X, Y = problem(4, 100, 6, 1)
    table = pd.DataFrame(X).add_prefix("x").assign(y=Y[:, 0])
    result = kh.analyze(table, method(3), y="y", supplementary_rows=list(range(80, 100)))
    errors = result.model.predict(table.iloc[80:, :6]) - Y[80:, 0]
    expected = np.mean(errors**2) ** 0.5, errors.mean(), 1 - np.mean(errors**2) / Y[80:].var()
    np.testing.assert_allclose(result.tables["test"].loc["y", ["rmsep", "bias", "r2"]], expected)
    with pytest.warns(KarhunenWarning, match="1 row lies far outside"):
        result.model.predict(table.iloc[:2, :6] * np.c_[[1, 30]])


def test_the_responses_of_a_test_file_may_be_in_the_sample_sheet(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    spectra = dataset("gasoline").rename(index="s{}".format)
    spectra.pop("octane").to_csv("octane.csv")
    spectra[:50].to_csv("own.csv")
    spectra[50:].to_csv("new.csv")
    words = "pls own.csv --samples octane.csv --y octane -k 2 --no-scale --test new.csv"
    assert main(words.split()) == 0
    assert "RMSEP of 0.2445" in capsys.readouterr().out  # As in the vignette of R's pls.
