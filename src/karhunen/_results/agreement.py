"""Several tables' views of the same rows: where they agree, and how sure their mean is."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from karhunen._linalg.basics.axes import leading_phases
from karhunen._messages import listing, percent, quoted
from karhunen._results.captions import DIMENSIONS
from karhunen._results.description import Description, variance_table
from karhunen._sources.arrays import Array, reciprocal
from karhunen._tables.names import by_component

PARTIAL_AXES = 10
RESAMPLES = 2000
_FEWEST_RESAMPLED = 3


def partial_tables(
    partial: Array, index: pd.Index, groups: pd.Index, votes: Array, masses: Array | None
) -> dict[str, pd.DataFrame]:
    """`partial` is rows by groups by axes, and its mean by `votes` gives the rows' scores."""
    n, count, k = partial.shape
    table = by_component(partial.reshape(-1, k), index.repeat(count))
    table.insert(0, "group", pd.Categorical.from_codes(np.tile(np.arange(count), n), groups))
    if masses is None:
        return {"row_partial_coordinates": table}
    shares = votes / votes.sum()
    between = masses @ (shares @ partial) ** 2
    agreement = between * reciprocal(masses @ (shares @ partial**2))
    return {
        "row_partial_coordinates": table,
        "group_agreement": by_component(agreement[None], ["agreement"]),
    }


def agreement_findings(tables: Mapping[str, pd.DataFrame], nouns: str) -> list[str]:
    rv = tables["rv"]
    if len(rv) < 2:
        return []
    rows, columns = np.triu_indices(len(rv), 1)
    values = rv.to_numpy()[rows, columns]
    most, least = (
        f"{listing(rv.index[[rows[j], columns[j]]])} (RV {values[j]:.2f})"
        for j in (values.argmax(), values.argmin())
    )
    sentences = [
        f"The two {nouns} have an RV coefficient of {values[0]:.2f}."
        if len(rv) == 2
        else f"The {nouns} most alike are {most}, and the least alike are {least}."
    ]
    for axis, shares in (
        tables["group_contributions"].iloc[:, :2].rename(columns=DIMENSIONS).items()
    ):
        leading = shares[shares >= 0.75 / len(rv)].sort_values(ascending=False)
        sentences.append(
            f"{axis} is common to all the {nouns}."
            if len(leading) == len(rv)
            else f"{axis} comes mostly from {listing(leading.index, 4)} ({leading.sum():.0%})."
        )
    return sentences


def add_interstructure(description: Description, weights: Array, nouns: str) -> None:
    """Add the tables' weights, and the principal components of their RV matrix."""
    rv = description.tables["rv"]
    values, vectors = np.linalg.eigh(rv.to_numpy())
    values, vectors = np.maximum(values[::-1], 0), vectors[:, ::-1][:, :PARTIAL_AXES]
    vectors = vectors * leading_phases(vectors.T, 1e-8) * np.sqrt(values[:PARTIAL_AXES])
    description.tables["group_summary"]["weight"] = weights
    description.tables |= {
        "rv_eigenvalues": variance_table(values, values / len(rv)),
        "rv_coordinates": by_component(vectors, rv.index),
    }
    if len(rv) > 2:
        lightest = f"{quoted(rv.index[weights.argmin()])} weighs least"
        ratio = weights.min() / weights.max()
        description.findings.append(
            f"What the {nouns} have in common is {percent(values[0] / len(rv))} of their structure"
            + (f"; {lightest}, at {ratio:.0%} of the heaviest." if ratio < 0.995 else ".")
        )


def resampled_shares(weights: Array) -> Array:
    """Return each table's share in each bootstrap sample of the tables (Abdi and others 2009).

    The seed is fixed, so that tables and figures rest on the same samples.
    """
    counted = weights > 0
    draws = np.random.default_rng(0).multinomial(counted.sum(), counted / counted.sum(), RESAMPLES)
    return np.asarray(draws * weights / (draws @ weights)[:, None])


def add_bootstrap(description: Description, partial: Array, weights: Array) -> None:
    if np.count_nonzero(weights) < _FEWEST_RESAMPLED:
        return
    spread = np.cov(resampled_shares(weights).T)
    variances = np.maximum(np.sum((spread @ partial) * partial, axis=1), 0)
    index = description.tables["row_coordinates"].index
    description.tables["row_standard_errors"] = by_component(np.sqrt(variances), index)
    description.methods += (
        f" Confidence regions come from {RESAMPLES:,} bootstrap samples of the tables."
    )
