"""What the last components say: which columns follow from others, and which few would do."""

import numpy as np
import pandas as pd
from scipy import linalg

from karhunen._sources.arrays import Array

_SMALL_EIGENVALUE = 0.01
_MAX_RELATIONS = 20
_MAX_SUBSET = 30
_ROUNDING = 1e-13


def near_constant_relations(
    correlation: Array, mean: Array, spread: Array, names: pd.Index, n: float
) -> tuple[pd.DataFrame, int]:
    """Return equations in the data's units, and how many there are in all (Jolliffe 2002, 3.4).

    Small components mix freely, so each is solved for a column of its own, and then pruned.
    """
    p = len(names)
    values, vectors = np.linalg.eigh(correlation)
    # Unrelated columns would already give eigenvalues down to (1 - √(p/n))².
    count = int(np.sum(values < min(_SMALL_EIGENVALUE, 0.1 * (1 - np.sqrt(p / n)) ** 2)))
    rows = {}
    if count:
        # Among equals the later column is the derived one, as a total follows its parts.
        leaning = vectors[:, :count].T * (1 + 1e-6 * np.arange(p))
        order = linalg.qr(leaning, mode="r", pivoting=True)[1]
        for target in np.sort(order[:count])[:_MAX_RELATIONS]:
            used, slopes, left = _pruned_regression(correlation, target, np.sort(order[count:]), n)
            slopes = slopes * spread[target] / spread[used]
            constant = mean[target] - slopes @ mean[used]
            size = abs(mean[target]) + np.abs(slopes) @ np.abs(mean[used]) + spread[target]
            terms = [(slope, str(name)) for slope, name in zip(slopes, names[used], strict=True)]
            terms += [(constant, "")] if abs(constant) > 1e-9 * size else []
            equation = f"{names[target]} = {_sum_of(terms)}"
            rows[names[target]] = (equation, spread[target] * np.sqrt(left), 1 - left)
    return pd.DataFrame(rows.values(), rows.keys(), ["equation", "residual_sd", "r2"]), count


def _pruned_regression(
    correlation: Array, target: int, used: Array, n: float
) -> tuple[Array, Array, float]:
    """Drop, weakest first, the predictors that add next to nothing."""
    inverse = np.linalg.inv(correlation[np.ix_(used, used)])
    slopes = inverse @ correlation[used, target]
    left = max(1 - float(slopes @ correlation[used, target]), 0.0)
    while len(used) > 1:
        costs = slopes**2 / inverse.diagonal()
        weakest = int(np.argmin(costs))
        if costs[weakest] > max(left * (0.02 + 15 / n), _ROUNDING):
            break
        pivot, others = (
            inverse[weakest] / inverse[weakest, weakest],
            np.arange(len(used)) != weakest,
        )
        slopes = (slopes - pivot * slopes[weakest])[others]
        inverse = (inverse - np.outer(pivot, inverse[weakest]))[np.ix_(others, others)]
        used, left = used[others], left + costs[weakest]
    return used, slopes, left if left > _ROUNDING else 0.0


def _sum_of(terms: list[tuple[float, str]]) -> str:
    text = ""
    for factor, name in terms:
        size = f"{abs(factor):.5g}"
        term = name if name and size == "1" else f"{size} × {name}" if name else size
        text += f" {'-' if factor < 0 else '+'} {term}"
    return text[3:] if text.startswith(" +") else f"-{text[3:]}"


def variable_subset(root: Array, names: pd.Index) -> pd.DataFrame:
    """Add in turn the column that best predicts all the others (McCabe's principal variables).

    `rootᵀ root` is the covariance matrix.
    """
    left = root / np.linalg.norm(root)
    floor, chosen, gains = _ROUNDING * np.sum(left**2, axis=0), [], []
    for _ in range(min(_MAX_SUBSET, *root.shape)):
        variances = np.sum(left**2, axis=0)
        usable = variances > floor
        if not usable.any():
            break
        explained = np.sum(((left @ left.T) @ left) * left, axis=0)
        explained = np.where(usable, explained / np.where(usable, variances, 1), -1)
        best = int(np.argmax(explained >= explained.max() * (1 - 1e-9)))
        direction = left[:, best] / np.sqrt(variances[best])
        left = left - np.outer(direction, direction @ left)
        chosen.append(best)
        gains.append(explained[best])
    return pd.DataFrame({"proportion": gains, "cumulative": np.cumsum(gains)}, names[chosen])
