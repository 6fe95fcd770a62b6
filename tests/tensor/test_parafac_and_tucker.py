"""PARAFAC and Tucker against planted factors and closed forms."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted_arrays import congruence, cored, from_factors, holed, noisy, overlap, polyadic

import karhunen as kh
from karhunen._models.tensor import factorisation
from karhunen._models.tensor.algebra import scaling
from karhunen.errors import (
    AccuracyWarning,
    DataError,
    KarhunenWarning,
    MissingExtraError,
    ParameterError,
)

CLEAN, PLANTED = polyadic((15, 12, 10), 3)
NOISY = noisy(CLEAN, 0.1)


@pytest.mark.parametrize(
    ("shape", "blank", "nonnegative"),
    [
        ((15, 12, 10), 0, False),
        ((15, 12, 10), 0.3, False),
        ((15, 12, 10), 0.2, True),
        ((15, 12, 10), 0, (1, 2)),
        ((8, 7, 6, 5), 0, False),
        ((60, 50, 40), 0, False),
    ],
)
def test_parafac_recovers_planted_factors(shape, blank, nonnegative):
    clean, planted = polyadic(shape, 3, positive=bool(nonnegative))
    X = holed(noisy(clean, 0.1), blank)
    model = kh.PARAFAC(3, nonnegative=nonnegative, n_init=2).fit(X)
    assert congruence(model.factors_, planted) > 0.99
    assert model.core_consistency_ > 0.95
    assert (np.diff(model.weights_) < 0).all()
    assert all((f.max(axis=0) >= -f.min(axis=0)).all() for f in model.factors_[1:])
    assert not nonnegative or min(factor.min() for factor in model.factors_[1:]) >= 0
    assert_allclose(model.transform(X), model.factors_[0] * model.weights_, atol=1e-4)
    unexplained = np.nansum((X - model.reconstruct()) ** 2) / np.nansum(X**2)
    assert model.explained_variance_ratio_.sum() == pytest.approx(1 - unexplained)


def test_nearly_collinear_factors():
    planted = [each + 2 * each[:, :1] for each in PLANTED]
    assert congruence(kh.PARAFAC(3, n_init=2).fit(from_factors(planted)).factors_, planted) > 0.9999


def test_orthogonal_components_have_their_weights_and_shares():
    factors = [np.linalg.qr(each)[0] for each in PLANTED]
    X = from_factors([factors[0] * [1, 3, 2], *factors[1:]])
    parafac, tucker = kh.PARAFAC(2).fit(X), kh.Tucker(2).fit(X)
    assert_allclose(parafac.weights_, [3, 2])
    assert_allclose(np.abs(tucker.core_).ravel(), [3, 0, 0, 0, 0, 0, 0, 2], atol=1e-7)
    for model in (parafac, tucker):
        assert_allclose(model.explained_variance_ratio_, [9 / 14, 4 / 14])
        assert_allclose(model.explained_variance_, [9 / 15, 4 / 15])


def test_core_consistency_is_that_of_the_least_squares_core():
    X = noisy(CLEAN, 1.5)
    model = kh.PARAFAC(3).fit(X)
    a, b, c = (factor * np.cbrt(model.weights_) for factor in model.factors_)
    core = np.linalg.lstsq(np.kron(a, np.kron(b, c)), X.ravel())[0]
    expected = 1 - np.sum((core - from_factors([np.eye(3)] * 3).ravel()) ** 2) / 3
    assert model.core_consistency_ == pytest.approx(expected)
    assert expected < 0.999


@pytest.mark.parametrize("rank", [1, 3])
@pytest.mark.parametrize("noise", [0, 0.3])
def test_the_default_finds_the_number_of_components(rank, noise):
    X = noisy(polyadic((15, 12, 10), rank)[0], noise)
    assert kh.PARAFAC(n_init=2).fit(X).n_components_ == rank
    ranks = (rank + 1, rank + 1, 2)
    assert kh.Tucker(n_init=1).fit(noisy(cored((15, 12, 10), ranks)[0], noise)).core_.shape == ranks


def test_noise_is_not_called_a_component():
    result = kh.analyze(NOISY - CLEAN, kh.PARAFAC(n_init=1))
    assert "No component stood clearly above the noise" in " ".join(result.notes)


@pytest.mark.parametrize("kind", [kh.PARAFAC, kh.Tucker])
def test_the_answer_depends_on_neither_seed_nor_unit(kind):
    model, X = kind(3, n_init=2).fit(NOISY), NOISY.astype(np.float32)
    for data in (NOISY * 1e-170, NOISY * 1e120, X):
        other = kind(3, n_init=3, random_state=5).fit(data)
        assert_allclose(np.vstack(other.factors_), np.vstack(model.factors_), atol=1e-6)
    assert other.reconstruct().dtype == other.transform(X).dtype == np.float32
    np.testing.assert_array_equal(NOISY, noisy(CLEAN, 0.1))


@pytest.mark.parametrize("kind", [kh.PARAFAC, kh.Tucker])
@pytest.mark.parametrize(("center", "scale"), [(0, ()), ((0, 2), 1), (1, (0, 2)), ((), (1, 2))])
def test_offsets_and_blanks_are_recovered_exactly(kind, center, scale):
    """Means of the seen cells alone would leave a bias."""
    whole, _ = polyadic((9, 8, 7), 2)
    for mode in np.atleast_1d(center).astype(int):
        whole = whole + 100 * noisy(whole, 1).mean(axis=mode, keepdims=True)
    X = holed(whole, 0.1)
    model = kind(2, center=center, scale=scale, n_init=1).fit(X)
    assert_allclose(model.reconstruct(), whole, atol=1e-4)
    scores = model.transform(X)
    assert_allclose(scores / np.linalg.norm(scores, axis=0), model.factors_[0], atol=1e-6)


def test_scaling_within_a_mode_removes_its_units():
    units = np.geomspace(1e-6, 1e6, 12)[:, None]
    plain, scaled = (
        kh.PARAFAC(3, center=True, scale=True, n_init=1).fit(NOISY * u) for u in (1, units)
    )
    assert_allclose(scaled.factors_[1], plain.factors_[1], atol=1e-7)
    assert_allclose(scaled.reconstruct() / units, plain.reconstruct(), atol=1e-6)


def test_a_constant_slice_and_a_blank_fibre():
    X = CLEAN.copy()
    X[:, 2], X[:, 5, 5] = 0.1, np.nan
    model = kh.PARAFAC(3, center=0, scale=(1, 2), n_init=1).fit(X)
    assert_allclose(model.reconstruct(), X, atol=1e-5)
    assert np.isfinite(model.transform(CLEAN)).all()


@pytest.mark.parametrize(("shape", "blank"), [((15, 12, 10), 0.2), ((60, 50, 40), 0)])
def test_tucker_recovers_planted_spans_with_an_orthogonal_core(shape, blank):
    clean, planted = cored(shape, (4, 3, 2))
    model = kh.Tucker((4, 3, 2), n_init=2).fit(holed(noisy(clean, 0.05), blank))
    assert overlap(model.factors_, planted) > 0.99
    assert_allclose(
        model.reconstruct(), np.einsum("abc,ia,jb,kc->ijk", model.core_, *model.factors_)
    )
    for mode, factor in enumerate(model.factors_):
        slices = np.moveaxis(model.core_, mode, 0).reshape(factor.shape[1], -1)
        assert_allclose(factor.T @ factor, np.eye(len(slices)), atol=1e-12)
        assert_allclose(slices @ slices.T, np.diag(np.linalg.svd(slices)[1] ** 2), atol=1e-10)


def test_tucker_with_two_whole_modes_is_pca():
    model = kh.Tucker((2, 12, 10), center=True, n_init=1).fit(NOISY)
    pca = kh.PCA(2).fit(NOISY.reshape(15, -1))
    assert_allclose(model.explained_variance_, pca.explained_variance_)
    assert kh.Tucker(0.9999, n_init=1).fit(CLEAN).core_.shape == (3, 3, 3)


def test_nonnegative_tucker():
    clean, planted = polyadic((15, 12, 10), 3, positive=True)
    model = kh.Tucker(3, nonnegative=True, n_init=2).fit(holed(noisy(clean, 0.05), 0.1))
    assert min(part.min() for part in (model.core_, *model.factors_)) >= 0
    assert overlap(model.factors_, planted) > 0.99
    assert np.linalg.norm(model.reconstruct() - clean) < 0.02 * np.linalg.norm(clean)
    assert not model.transform(-clean).any()


@pytest.mark.parametrize("kind", [kh.PARAFAC, kh.Tucker])
@pytest.mark.parametrize("nonnegative", [False, True])
def test_more_components_than_the_data_has(kind, nonnegative):
    X = np.ones((4, 3, 2))
    assert_allclose(kind(2, nonnegative=nonnegative, n_init=2).fit(X).reconstruct(), X, atol=1e-6)


@pytest.mark.parametrize("shape", [(4, 4, 4), (5, 3, 6), (6, 3, 3), (3, 2, 4), (2, 5, 5)])
def test_an_exact_fit_ends_although_spare_components_wander(shape):
    model = kh.PARAFAC(3, n_init=2).fit(np.ones(shape))
    assert model.n_iter_ < 20
    assert_allclose(model.reconstruct(), 1, atol=1e-7)


def test_a_degenerate_model_is_named():
    """This array has rank 3, and no best approximation of rank 2 (de Silva and Lim 2008)."""
    X = np.zeros((2, 2, 2))
    X[0, 0, 1] = X[0, 1, 0] = X[1, 0, 0] = 1
    with pytest.warns(KarhunenWarning) as caught:
        kh.PARAFAC(2, n_init=2, max_iter=300).fit(X)
    assert "did not converge in 300 iterations" in str(caught[0].message)
    assert "Components 1 and 2 largely cancel" in str(caught[1].message)


def test_preparation_that_stops_short_warns(monkeypatch):
    model = kh.PARAFAC(1, center=1, n_init=1).fit(NOISY)
    monkeypatch.setattr(factorisation, "_PLACINGS", 1)
    with pytest.warns(AccuracyWarning, match="samples with blanks were still moving"):
        model.transform(holed(NOISY, 0.1))
    monkeypatch.setattr(scaling, "_BALANCINGS", 2)
    with pytest.warns(AccuracyWarning, match="Scaling within several modes left"):
        kh.PARAFAC(1, scale=(1, 2), n_init=1).fit(NOISY)


@pytest.mark.parametrize(
    ("model", "X", "error", "words"),
    [
        (kh.PARAFAC(), NOISY[0], DataError, "three or more modes.*use PCA"),
        (kh.PARAFAC(121), NOISY, ParameterError, "at most 120"),
        (kh.PARAFAC(0.5), NOISY, ParameterError, "a whole number"),
        (kh.PARAFAC(center=3), NOISY, ParameterError, "modes from 0 to 2"),
        (kh.PARAFAC(center=1, scale=1), NOISY, ParameterError, "center and scale both apply"),
        (kh.Tucker(center=0, nonnegative=True), NOISY, ParameterError, "and nonnegative both"),
        (kh.Tucker(nonnegative=1), NOISY, ParameterError, "True or False"),
        (kh.Tucker((5, 2, 2)), NOISY, ParameterError, r"Give \(4, 2, 2\)"),
        (kh.Tucker(center=0), np.ones((3, 3, 3)), DataError, "Every cell is zero"),
        (kh.Tucker(1, nonnegative=True), -np.ones((3, 3, 3)), DataError, "No non-negative model"),
        (kh.PARAFAC(1, nonnegative=True), -np.ones((3, 3, 3)), DataError, "No non-negative model"),
        (kh.Tucker(), [[[1, np.nan]], [[2, np.nan]]], DataError, "Slice 1 of mode 2 has no"),
        (kh.Tucker(), [[[1, np.inf]]], DataError, r"Cell \[0, 0, 1\] is infinite"),
    ],
)
def test_refusals(model, X, error, words):
    with pytest.raises(error, match=words):
        model.fit(X)


def test_only_fitting_needs_tensorly(monkeypatch):
    model = kh.PARAFAC(1, n_init=1).fit(NOISY)
    monkeypatch.setitem(sys.modules, "tensorly", None)
    with pytest.raises(MissingExtraError, match='pip install "tensorly'):
        model.fit(CLEAN[:5])
    assert model.reconstruct().shape == NOISY.shape
    assert model.transform(NOISY).shape == kh.MPCA(1).fit_transform(NOISY).shape


def test_a_blank_corner_puts_no_spikes_in_the_spectra():
    """Fluorescence is cut out wherever emission is not above excitation."""
    emission, excitation = np.linspace(250, 450, 41)[:, None], np.linspace(240, 300, 16)[:, None]
    planted = [
        np.random.default_rng(0).random((8, 3)),
        np.exp(-(((emission - [290, 310, 360]) / 25) ** 2)),
        np.exp(-(((excitation - [255, 272, 280]) / 12) ** 2)),
    ]
    X = np.where(emission < excitation.T + 5, np.nan, noisy(from_factors(planted), 0.05))
    result = kh.analyze(X, kh.PARAFAC(3, n_init=2))
    assert congruence(result.model.factors_, planted) > 0.99
    assert "In mode 1, 0, 1" in " ".join(result.notes)
    assert kh.Tucker(n_init=1).fit(X).core_.shape == (3, 3, 3)


@pytest.mark.parametrize("rule", [None, 0.98])
def test_blanks_do_not_pass_for_components(rule):
    assert kh.Tucker(rule, n_init=1).fit(holed(NOISY, 0.2)).core_.shape == (3, 3, 3)
