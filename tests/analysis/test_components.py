import numpy as np
import pytest
from numpy.testing import assert_allclose
from truth import dataset, low_rank

import karhunen as kh
from karhunen._linalg.fitted import parallel_analysis as parallel
from karhunen._linalg.summaries.quantiles import column_quantiles


def recovery_rates(tables, rank, **options):
    counts = [kh.choose_components(X, **options).table["components"] for X in tables]
    return sum((each == rank).fillna(False).astype(int) for each in counts) / len(counts)


@pytest.mark.parametrize("blanks", [0, 0.1])
def test_how_often_each_rule_recovers_a_planted_rank(blanks):
    rng = np.random.default_rng(0)
    tables = [low_rank(seed, 150, 24, 3, 1.0)[0] for seed in range(20)]
    rates = recovery_rates([np.where(rng.random(X.shape) < blanks, np.nan, X) for X in tables], 3)
    assert rates["parallel_analysis"] >= 0.9
    assert rates["cross_validation"] >= 0.9
    if not blanks:
        assert min(rates["minka"], rates["gavish_donoho"]) >= 0.9


@pytest.mark.parametrize("draw", ["normal", "exponential"])
@pytest.mark.parametrize("shape", [(60, 8), (15, 60), (8000, 8)])
@pytest.mark.long
def test_pure_noise_has_no_structure(shape, draw):
    rng = np.random.default_rng(0)
    choices = [kh.choose_components(getattr(rng, draw)(size=shape), scale=True) for _ in range(15)]
    assert sum("no structure" in each.reason and not each.recommended for each in choices) >= 14


@pytest.mark.parametrize("shape", [(20_000, 30), (350, 500)])
def test_large_tables(shape):
    assert kh.choose_components(low_rank(0, *shape, 5, 2.0)[0], scale=True).recommended == 5


@pytest.mark.parametrize("shape", [(80, 10), (12, 40)])
@pytest.mark.parametrize("scale", [False, True])
def test_wishart_draws_agree_with_shuffling(shape, scale):
    X = np.random.default_rng(0).standard_normal(shape) * np.linspace(1, 2, shape[1])
    fitted = kh.PCA(scale=scale).fit(X)._decomposition
    assert_allclose(
        parallel.null_shares(fitted, None, 0), parallel.null_shares(fitted, X, 0), rtol=0.15
    )


def test_the_simple_rules_on_a_known_spectrum():
    choice = kh.choose_components(dataset("usarrests"), scale=True, rule="cumulative_share")
    assert choice.recommended == 3  # 62%, 87%, 96%
    assert choice.table["components"][["kaiser", "broken_stick"]].tolist() == [1, 1]
    assert_allclose(choice.eigenvalues["broken_stick"], [25 / 12, 13 / 12, 7 / 12, 3 / 12])


def test_the_count_does_not_run_away_in_a_small_square_table():
    for seed in range(12):
        rng = np.random.default_rng(seed)
        signal = rng.normal(size=(15, 2)) * [2, 1] @ rng.normal(size=(2, 12))
        assert 1 <= kh.choose_components(rng.normal(signal, 0.3), scale=True).recommended <= 3


def test_skewed_ratings_get_their_scales():
    rng = np.random.default_rng(0)
    latent = rng.normal(rng.normal(size=(300, 8)).repeat(5, axis=1), 0.7)
    ratings = 1 + (latent > np.sort(rng.normal(-0.8, 0.8, (4, 1, 40)), axis=0)).sum(axis=0)
    assert kh.choose_components(ratings, scale=True).recommended == 8


def test_unscaled_columns_show_a_second_factor_and_not_their_own_noise():
    rng, is_heavy = np.random.default_rng(8), np.arange(30) < 2
    factors = np.array([np.where(is_heavy, 1.3, 0.03), np.where(is_heavy, 0.3, 0.18)])
    assert (
        kh.choose_components(rng.normal(rng.normal(size=(500, 2)) @ factors, 0.02)).recommended == 2
    )
    uneven = rng.normal(rng.normal(0, 5, (500, 1)), np.r_[[6] * 4, [1] * 26])
    assert kh.choose_components(uneven).recommended == 1


@pytest.mark.parametrize("unevenness", [0, 0.4])
def test_chance_in_a_large_table_is_that_of_drawn_columns(unevenness):
    rng, n, p = np.random.default_rng(0), 40, 3000
    spread = np.exp(unevenness * rng.uniform(-1, 1, p))
    assert parallel._is_even(spread, n - 1)

    def drawn():
        cells = rng.standard_normal((n, p))
        cells -= cells.mean(axis=0)
        cells *= spread / np.linalg.norm(cells, axis=0)
        return np.linalg.eigvalsh(cells @ cells.T)[:0:-1]

    truth = np.array([drawn() for _ in range(200)])
    found = np.array([parallel._even_spectrum(rng, n - 1, spread) for _ in range(200)])
    assert np.all(abs(found.mean(axis=0) - truth.mean(axis=0)) < 0.4 * truth.std(axis=0))
    assert_allclose(found.std(axis=0).mean(), truth.std(axis=0).mean(), rtol=0.1)
    assert not parallel._is_even(np.r_[spread, 6], n - 1)


def test_quantiles_of_columns_are_numpys():
    cells = np.random.default_rng(0).normal(size=(37, 5)).round(1)
    cells[::3, 1], cells[1:, 2] = np.nan, np.nan
    shares = [0, 0.1, 0.5, 0.93, 1]
    assert_allclose(column_quantiles(cells, shares), np.nanquantile(cells, shares, axis=0))
