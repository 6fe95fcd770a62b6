"""How well each factor's items add up to a scale."""

import numpy as np
import pandas as pd

from karhunen._models.latent.factors import extraction
from karhunen._models.latent.factors.statistics import Inspection
from karhunen._models.latent.factors.words import SALIENT
from karhunen._results.axis_names import FACTORS
from karhunen._sources.arrays import Array
from karhunen._tables.names import listing

_MOST_ITEMS = 300
_ITERATIONS = 2000


def scale_tables(pattern: pd.DataFrame, covariance: Array) -> dict[str, pd.DataFrame]:
    """Each item goes to the factor that it loads on most, if that loading is salient."""
    loadings, scales, items = pattern.to_numpy(), {}, []
    owners = np.where(np.abs(loadings).max(axis=1) >= SALIENT, np.abs(loadings).argmax(axis=1), -1)
    for j, factor in enumerate(pattern.columns):
        if not 2 <= len(own := np.flatnonzero(owners == j)) <= _MOST_ITEMS:
            continue
        signs, names = np.sign(loadings[own, j]), pattern.index[own]
        signs = signs if signs.sum() >= 0 else -signs  # Most of the items set the direction.
        keyed = covariance[np.ix_(own, own)] * signs * signs[:, None]
        scales[factor] = {
            "items": ", ".join(
                f"{'-' * bool(x < 0)}{name}" for x, name in zip(signs, names, strict=True)
            ),
            "n_items": len(own),
            "alpha": _alpha(len(own), np.trace(keyed), keyed.sum()),
            "omega": _omega(keyed),
        }
        variances, sums = keyed.diagonal(), keyed.sum(axis=1)
        rest = keyed.sum() - 2 * sums + variances
        by_item = {
            "factor": factor,
            "reversed": signs < 0,
            "item_rest": (sums - variances) / np.sqrt(variances * rest),
            "alpha_if_dropped": _alpha(len(own) - 1, variances.sum() - variances, rest),
        }
        items.append(pd.DataFrame(by_item, names))
    if not scales:
        return {}
    return {
        "reliability": pd.DataFrame.from_dict(scales, "index"),
        "item_reliability": pd.concat(items),
    }


def _alpha(count: int, of_items: Array, of_sum: Array) -> Array:
    """Cronbach (1951)."""
    return count / (count - 1) * (1 - of_items / of_sum) if count > 1 else np.nan * of_sum


def _omega(covariance: Array) -> float:
    """McDonald's (1999) omega total, from one factor of the scale's own correlations."""
    if len(covariance) < 3:
        return np.nan
    roots = np.sqrt(covariance.diagonal())
    matrix = covariance / roots / roots[:, None]
    found = extraction.extract(matrix, Inspection.of(matrix).unexplained, 1, "minres", _ITERATIONS)
    return float(1 - np.sum(1 - found.loadings**2) / matrix.sum())


def scale_findings(tables: dict[str, pd.DataFrame]) -> list[str]:
    if "reliability" not in tables:
        return []
    scales, items = tables["reliability"], tables["item_reliability"]
    alphas = ", ".join(
        f"{alpha:.2f} for {FACTORS(name)}" for name, alpha in scales["alpha"].head(8).items()
    )
    if len(rest := scales["alpha"][8:]):
        alphas += f", and at least {rest.min():.2f} for the {len(rest)} others"
    sentences = [f"As summed scales, the factors' items have a Cronbach's alpha of {alphas}."]
    if items["reversed"].any():
        sentences.append(
            f"Keyed against the rest of their scale, and reversed for these figures: "
            f"{listing(items.index[items['reversed']], 12)}."
        )
    gains = items["alpha_if_dropped"] - scales["alpha"][items["factor"]].to_numpy()
    if len(weak := items.index[gains > 0.02]):
        sentences.append(f"Their scale's alpha would be higher without {listing(weak)}.")
    return sentences
