"""Groups of equal weight along the first axis, as a wealth index has."""

import numpy as np
import pandas as pd

from karhunen._models.base import parameters as check
from karhunen._models.pca.pca import PCA
from karhunen._results.description import Description
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array
from karhunen._sources.device import on_host
from karhunen.errors import ParameterError

_TIED = 1e-12
"""Of the largest score. Two that differ by less are those of like rows."""


def add_quantiles(description: Description, model: object, study: Study, count: int) -> None:
    """Add each row's group and the groups' bounds, and have the model keep those for new rows."""
    if check.whole("quantiles", count, 2) > study.n_rows:
        raise ParameterError(
            f"{study.n_rows:,} rows cannot fill {count:,} quantiles. Ask for fewer."
        )
    if not isinstance(model, PCA) or "row_coordinates" not in description.tables:
        raise ParameterError("Quantiles are of the rows' scores in a PCA. Leave them out.")
    scores = on_host(model._normalise(model._scores(study.table)))
    if scores.dtype.kind == "c" or not scores.size:
        raise ParameterError("Quantiles need a real first axis. Leave them out.")
    first, masses = scores[:, 0], study.masses
    model._quantile_cuts = cuts = quantile_cuts(first, masses, count)
    groups = 1 + np.searchsorted(cuts, first)
    summary = {
        "rows": np.bincount(groups - 1, minlength=count),
        "proportion": np.bincount(groups - 1, masses, count),
        "lower": np.r_[np.nan, cuts],
        "upper": np.r_[cuts, np.nan],
    }
    description.tables |= {
        "quantiles": pd.DataFrame({"PC1": first, "quantile": groups}, study.index),
        "quantile_groups": pd.DataFrame(summary, pd.RangeIndex(1, count + 1, name="quantile")),
    }
    weighted = "weighted " * (study.weights is not None)
    description.methods += (
        f" The rows were cut into {count} groups at the {weighted}quantiles of the first axis, "
        "from its low end; rows with the same score stayed together."
    )
    if np.ptp(summary["proportion"]) > max(0.25 / count, 2.5 * masses.max()):
        description.closing.append(
            f"Many rows share a score, so the {count} quantile groups are uneven: they hold from "
            f"{summary['proportion'].min():.0%} to {summary['proportion'].max():.0%} of the whole."
        )


def quantile_cuts(scores: Array, masses: Array, count: int) -> Array:
    """Return the bounds between groups, each halfway from a quantile to the next higher score.

    A quantile is the least score by which its share of the weight has been reached.
    """
    order = np.argsort(scores)[masses[np.argsort(scores)] > 0]
    ordered = scores[order].astype(float)
    slack = _TIED * np.abs(ordered).max()
    ends = np.flatnonzero(np.diff(ordered, append=np.inf) > slack)
    reached = np.cumsum(masses[order])[ends]
    last = ends[np.searchsorted(reached, np.arange(1, count) / count - 1e-9)]
    following = np.r_[ordered[1:], ordered[-1] + 2 * slack]
    return np.asarray((ordered[last] + following[last]) / 2)
