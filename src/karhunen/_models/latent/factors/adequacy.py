"""Whether correlations are worth factoring, how many factors fit them, and how reliably."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import optimize, special

from karhunen._linalg.basics.eigenproblem import Settings, leading
from karhunen._linalg.fitted.parallel_analysis import null_shares, percentile, with_hidden
from karhunen._linalg.routes.decompose import decompose_summary
from karhunen._linalg.summaries.moments import Moments
from karhunen._messages import Caution, listing
from karhunen._models.latent.factors import extraction
from karhunen._models.latent.factors.correlations import Items
from karhunen._results.captions import FACTORS, AxisNames
from karhunen._sources.arrays import Array, Centre, reciprocal

_SINGULAR = 1e-12
_HUGE_CHI_SQUARE = 1e6
_MOST_ITEMS = 300
_ITERATIONS = 2000
SALIENT = 0.3


@dataclass(frozen=True)
class Inspection:
    """A correlation matrix's spectrum, from the largest eigenvalue down."""

    values: Array
    vectors: Array
    inverse: Array | None
    """None unless the matrix is positive definite."""

    @classmethod
    def of(cls, matrix: Array) -> "Inspection":
        values, vectors = np.linalg.eigh(matrix)
        is_regular = values[0] > _SINGULAR * values[-1]
        inverse = (vectors / values) @ vectors.T if is_regular else None
        return cls(values[::-1], vectors[:, ::-1], inverse)

    @property
    def unexplained(self) -> Array | None:
        """One minus each column's squared multiple correlation with the others."""
        return None if self.inverse is None else 1 / self.inverse.diagonal()


def chance_eigenvalues(matrix: Array, n: float, seed: int, items: Items | None) -> Array:
    """Return what the eigenvalues of these correlations would seldom pass by chance."""
    p, (values, vectors) = len(matrix), np.linalg.eigh(matrix)
    zeros, rows = np.zeros(p), int(n)
    unrelated = Moments(rows, rows, n, Centre(zeros, zeros), zeros + 1, np.eye(p), 0, zeros, zeros)
    settings = Settings(0, True, False, 1, None, "auto", 0, seed, 1, 0)
    fitted = decompose_summary(unrelated, settings, np.dtype(float), "")
    if items is None:
        chance = null_shares(fitted, None, seed)
    else:
        chance = percentile(items.null_eigenvalues(seed)) / p
    shares = with_hidden(chance, values[::-1][: len(chance)] / p, vectors.T[::-1], n)
    return np.pad(shares * p, (0, p - len(shares)), constant_values=np.nan)


def recommended_count(eigenvalues: Array, chance: Array) -> int:
    """Return how many of the leading eigenvalues exceed those of chance."""
    return leading(eigenvalues > chance)


def sampling_adequacy(matrix: Array, inverse: Array) -> tuple[float, Array]:
    """Return Kaiser, Meyer and Olkin's measure for the whole matrix and for each column."""
    roots, beside = np.sqrt(inverse.diagonal()), 1 - np.eye(len(matrix))
    plain = np.sum((matrix * beside) ** 2, axis=0)
    both = plain + np.sum((inverse / roots / roots[:, None] * beside) ** 2, axis=0)
    return float(plain.sum() / (both.sum() or 1)), plain * reciprocal(both)


def factorability(matrix: Array, spectrum: Inspection, n: float) -> dict[str, float]:
    """Return KMO and Bartlett's (1951) test of no correlations, if they exist for this matrix."""
    p = len(matrix)
    size, df = n - 1 - (2 * p + 5) / 6, p * (p - 1) // 2
    if spectrum.inverse is None or size <= 0:
        return {}
    chi_square = max(-size * float(np.log(spectrum.values).sum()), 0)
    return {
        "kmo": sampling_adequacy(matrix, spectrum.inverse)[0],
        "bartlett_chi_square": chi_square,
        "bartlett_df": float(df),
        "bartlett_p_value": float(special.chdtrc(df, chi_square)),
    }


def fit_statistics(
    matrix: Array, spectrum: Inspection, loadings: Array, noise: Array, n: float
) -> dict[str, float]:
    """Return the statistics that exist for this matrix, given orthogonal loadings."""
    p, k = loadings.shape
    implied = loadings @ loadings.T + np.diag(noise)
    residuals = (matrix - implied)[np.triu_indices(p, 1)]
    statistics = {"n_samples": n, "rmsr": np.sqrt(np.mean(residuals**2))}
    size, df = n - 1 - (2 * p + 5) / 6, ((p - k) ** 2 - p - k) // 2
    if spectrum.inverse is None or size <= 2 * k / 3:
        return {name: float(value) for name, value in statistics.items()}
    statistics |= factorability(matrix, spectrum, n)
    null, null_df = statistics["bartlett_chi_square"], statistics["bartlett_df"]
    log_determinant = np.log(spectrum.values).sum()
    misfit = np.trace(np.linalg.solve(implied, matrix)) + np.linalg.slogdet(implied)[1]
    objective = max(misfit - log_determinant - p, 0)
    chi_square = (size - 2 * k / 3) * objective  # Bartlett's (1950) correction.
    statistics |= {"objective": objective, "chi_square": chi_square, "df": df}
    if df > 0:
        shifts = max(chi_square - df, 0), *(_noncentrality(chi_square, df, q) for q in (0.95, 0.05))
        rmsea = np.sqrt(np.array(shifts) / (df * (n - 1)))
        statistics |= {
            "p_value": special.chdtrc(df, chi_square),
            "bic": chi_square - df * np.log(n),
        }
        statistics |= dict(zip(("rmsea", "rmsea_lower", "rmsea_upper"), rmsea, strict=True))
        if null > null_df:
            statistics["tli"] = (null / null_df - chi_square / df) / (null / null_df - 1)
    return {name: float(value) for name, value in statistics.items()}


def _noncentrality(chi_square: float, df: int, level: float) -> float:
    """Return the noncentrality that puts the statistic at this quantile (Steiger 1990)."""
    if special.chdtr(df, chi_square) <= level:
        return 0.0
    if chi_square > _HUGE_CHI_SQUARE:  # The distribution is normal, and its series is slow.
        shift = chi_square - df
        return float(max(shift - special.ndtri(level) * np.sqrt(2 * df + 4 * max(shift, 0)), 0))
    most = 2 * chi_square + 50
    return float(optimize.brentq(lambda x: special.chndtr(chi_square, df, x) - level, 0, most))


def pairwise_covariance(values: Array, weights: Array) -> Array:
    """Return a multiple of Pearson's covariances, each from the rows that have both values."""
    known = ~np.isnan(values)
    centred = np.nan_to_num(values - np.nanmean(values, axis=0))
    centred /= np.abs(centred).max() or 1
    counts, sums = (known.T * weights) @ known, (centred.T * weights) @ known
    with np.errstate(all="ignore"):
        return np.asarray(((centred.T * weights) @ centred - sums * sums.T / counts) / (counts - 1))


def scale_keys(loadings: Array) -> Array:
    """Return 1 for each item of each factor's scale, -1 for a reversed one, and 0 for the rest.

    Each item goes to the factor that it loads on most, if that loading is salient.
    """
    sizes = np.abs(loadings)
    is_member = (sizes.argmax(axis=1)[:, None] == np.arange(sizes.shape[1])) & (sizes >= SALIENT)
    keys, counts = np.sign(loadings) * is_member, is_member.sum(axis=0)
    keys *= np.where(keys.sum(axis=0) >= 0, 1, -1)  # Most of the items set the direction.
    return np.asarray(keys * ((counts >= 2) & (counts <= _MOST_ITEMS)), float)


def scale_tables(pattern: pd.DataFrame, covariance: Array) -> dict[str, pd.DataFrame]:
    """Return how well each factor's items add up to a scale."""
    scales, items = {}, []
    for factor, keys in zip(pattern.columns, scale_keys(pattern.to_numpy()).T, strict=True):
        if not len(members := np.flatnonzero(keys)):
            continue
        signs, names = keys[members], pattern.index[members]
        keyed = covariance[np.ix_(members, members)] * signs * signs[:, None]
        marked = (f"{'-' * bool(x < 0)}{name}" for x, name in zip(signs, names, strict=True))
        scales[factor] = {
            "items": ", ".join(marked),
            "n_items": len(members),
            "alpha": _alpha(len(members), np.trace(keyed), keyed.sum()),
            "omega": _omega(keyed),
        }
        variances, sums = keyed.diagonal(), keyed.sum(axis=1)
        rest = keyed.sum() - 2 * sums + variances
        by_item = {
            "factor": factor,
            "reversed": signs < 0,
            "item_rest": (sums - variances) / np.sqrt(variances * rest),
            "alpha_if_dropped": _alpha(len(members) - 1, variances.sum() - variances, rest),
        }
        items.append(pd.DataFrame(by_item, names))
    if not scales:
        return {}
    reliability = pd.DataFrame.from_dict(scales, "index")
    return {"reliability": reliability, "item_reliability": pd.concat(items)}


def _alpha(count: int, of_items: Array, of_sum: Array) -> Array:
    """Return Cronbach's (1951) alpha, from the items' total variance and that of their sum."""
    return count / (count - 1) * (1 - of_items / of_sum) if count > 1 else np.nan * of_sum


def _omega(covariance: Array) -> float:
    """McDonald's (1999) omega total, from one factor of the scale's own correlations."""
    if len(covariance) < 3:
        return np.nan
    roots = np.sqrt(covariance.diagonal())
    matrix = covariance / roots / roots[:, None]
    factor = extraction.extract(matrix, Inspection.of(matrix).unexplained, 1, "minres", _ITERATIONS)
    return float(1 - np.sum(1 - factor.loadings**2) / matrix.sum())


def scale_findings(tables: dict[str, pd.DataFrame], say: AxisNames = FACTORS) -> list[str]:
    if "reliability" not in tables:
        return []
    scales, items = tables["reliability"], tables["item_reliability"]
    first = scales["alpha"].head(8)
    alphas = ", ".join(f"{alpha:.2f} for {say(name)}" for name, alpha in first.items())
    if len(rest := scales["alpha"][8:]):
        alphas += f", and at least {rest.min():.2f} for the {len(rest)} others"
    sentences = [f"As summed scales, the {say.noun}s' items have a Cronbach's alpha of {alphas}."]
    if items["reversed"].any():
        sentences.append(
            f"Keyed against the rest of their scale, and reversed for these figures: "
            f"{listing(items.index[items['reversed']], 12)}."
        )
    gains = items["alpha_if_dropped"] - scales["alpha"][items["factor"]].to_numpy()
    if len(weak := items.index[gains > 0.02]):
        sentences.append(Caution(f"Their scale's alpha would be higher without {listing(weak)}."))
    return sentences
