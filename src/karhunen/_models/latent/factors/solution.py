"""From correlations to rotated factors and the weights that score them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from karhunen._linalg.basics.spectrum import leading
from karhunen._linalg.fitted import rotation
from karhunen._messages import listing, parameter, plural, warn
from karhunen._models.base import parameters as check
from karhunen._models.latent.factors import extraction
from karhunen._models.latent.factors.adequacy import Inspection, chance_eigenvalues, fit_statistics
from karhunen._models.latent.factors.correlations import Correlations
from karhunen._models.latent.factors.extraction import Extraction, most_factors
from karhunen._models.latent.factors.words import SALIENT
from karhunen._sources.arrays import Array, DType
from karhunen._tables.table import Table
from karhunen.errors import DataError, ParameterError

_EXACT = 1e-7


def check_parameters(model: Any, p: int) -> None:
    check.choice("method", model.method, extraction.METHODS)
    check.choice("rotation", model.rotation, (None, *rotation.ROTATIONS))
    check.choice("scores", model.scores, ("regression", "bartlett"))
    check.choice("missing", model.missing, (None, "raise", "impute", "pairwise", "listwise"))
    check.choice("correlation", model.correlation, ("pearson", "polychoric"))
    check.whole("max_iter", model.max_iter)
    if model.kaiser_normalization is not None:
        check.flag("kaiser_normalization", model.kaiser_normalization)
    if p < 2:
        raise DataError("The data has 1 feature(s) (column), and so no correlations to factor.")
    count, most = model.n_components, most_factors(p)
    if count is not None and check.whole("n_components", count) > most:
        raise ParameterError(
            f"{p:,} columns can identify at most {plural(most, 'factor')}: with {count:,}, the "
            "model has more parameters than there are correlations. Ask for fewer, or use PCA."
        )
    if not most:
        warn(
            "Two columns cannot identify a factor: only the product of their loadings is known, "
            "and they were made equal in size. Add a third column."
        )


def recommended(eigenvalues: Array, chance: Array) -> int:
    return leading(eigenvalues > chance)


def fit_factors(model: Any, table: Table, given: Correlations, dtype: DType) -> dict[str, Any]:
    """Return the fitted attributes."""
    matrix, p, count = given.matrix, len(given.matrix), model.n_components
    seen = Inspection.of(matrix)
    if seen.inverse is None:
        _report_singular(seen, table, given.n, model.method)
    chance = None
    if count is None:
        chance = chance_eigenvalues(matrix, given.n, check.seed(model.random_state), given.items)
        count = max(min(recommended(seen.values, chance), most_factors(p)), 1)
    extract = partial(
        extraction.extract, matrix, seen.unexplained, method=model.method, limit=model.max_iter
    )
    found = extract(int(count))
    _check_needed(matrix, found, extract)
    _report_extraction(found, table)
    loadings, noise = (
        rotation.arranged(found.loadings, np.eye(count), 0).pattern,
        found.uniquenesses,
    )
    turned = _along_scales(_rotated(loadings, model.rotation, model.kaiser_normalization))
    precision = seen.inverse
    if precision is None:
        precision = np.linalg.inv(loadings @ loadings.T + np.diag(noise))
    weights = precision @ turned.structure
    if model.scores == "bartlett":
        weights = turned.pattern / noise[:, None]
        weights = np.linalg.solve(turned.pattern.T @ weights, weights.T).T
    numbers = {
        "loadings_": turned.pattern,
        "components_": (turned.pattern / np.linalg.norm(turned.pattern, axis=0)).T,
        "structure_": turned.structure,
        "factor_correlation_": turned.correlation,
        "uniquenesses_": noise,
        "communalities_": np.sum(loadings**2, axis=1),
        "explained_variance_ratio_": turned.variances / p,
    }
    if given.centre is not None:
        numbers |= {"mean_": given.centre.value, "scale_": given.spread}
    return {name: value.astype(dtype) for name, value in numbers.items()} | {
        "statistics_": fit_statistics(matrix, seen, loadings, noise, given.n),
        "n_components_": int(count),
        "n_iter_": found.iterations,
        "_correlation": matrix,
        "_precision": precision,
        "_chance": chance,
        "_centre": given.centre and given.centre.normalised(),
        "_spread": given.spread,
        "_unrotated": loadings,
        "_noise": noise,
        "_weights": weights,
        "_dtype": dtype,
    }


def _along_scales(turned: rotation.Rotation) -> rotation.Rotation:
    """Point each factor the way of most of its items, or else of the sum of their loadings.

    Its largest loading may well be that of a reversed item.
    """
    sizes = np.abs(turned.pattern)
    own = turned.pattern * (sizes >= np.maximum(sizes.max(axis=1, keepdims=True), SALIENT))
    votes = np.sign(own).sum(axis=0)
    signs = np.where(np.where(votes, votes, own.sum(axis=0).round(4)) < 0, -1, 1)
    return replace(
        turned,
        pattern=turned.pattern * signs,
        matrix=turned.matrix * signs,
        correlation=turned.correlation * signs * signs[:, None],
    )


def _rotated(loadings: Array, method: str | None, kaiser: bool | None) -> rotation.Rotation:
    """Where `kaiser` is None, R's habits: only varimax is normalised, also on the way to promax."""
    if method is None:
        return rotation.arranged(loadings, np.eye(loadings.shape[1]), 0)
    if kaiser is None and method == "promax":
        first = rotation.rotate(loadings, "varimax")
        matrix = first.matrix @ rotation.promax_matrix(first.pattern)
        found = rotation.arranged(loadings, matrix, first.error)
    else:
        found = rotation.rotate(loadings, method, method == "varimax" if kaiser is None else kaiser)
    if found.error > rotation.TOLERANCE:
        warn(f"The {method} rotation stopped {found.error:.0e} short. Rotate fewer factors.")
    return found


def _report_singular(seen: Inspection, table: Table, n: float, method: str) -> None:
    p, last = len(seen.values), np.abs(seen.vectors[:, -1])
    names = listing(table.column_labels[last > 0.1 * last.max()], 8)
    if n <= p:
        cause, remedy = f"singular, as {n:g} rows are too few for {p:,} columns", "Add rows"
    elif seen.is_indefinite:
        cause = (
            f"not positive definite (it has the eigenvalue {seen.values[-1]:.2g}), as the "
            f"correlations among {names} contradict each other"
        )
        remedy = "Look for a slip, estimate blanks rather than delete pairwise"
    else:
        cause = f"singular, as the columns {names} follow exactly from each other"
        remedy = "Leave one out (a total score is the usual cause)"
    if method == "ml":
        raise DataError(
            f"The correlation matrix is {cause}, so it has no likelihood. "
            f"{remedy}, or use {parameter('method', 'minres')}."
        )
    warn(f"The correlation matrix is {cause}, so there are no tests and no KMO.")


def _check_needed(matrix: Array, found: Extraction, extract: Callable[[int], Extraction]) -> None:
    """Where fewer factors fit exactly, a further one is empty or arbitrary."""

    def is_exact(loadings: Array) -> bool:
        return bool(np.abs(np.triu(matrix - loadings @ loadings.T, 1)).max() < _EXACT)

    count = found.loadings.shape[1]
    is_spare = np.sum(found.loadings**2, axis=0).min() < _EXACT
    if not is_spare and is_exact(found.loadings):
        is_spare = is_exact(extract(count - 1).loadings if count > 1 else matrix[:, :0])
    if is_spare:
        raise ParameterError(
            f"The correlations hold fewer common factors than {count}. Ask for fewer, or use PCA."
        )


def _report_extraction(found: Extraction, table: Table) -> None:
    if found.error > extraction.TOLERANCE:
        warn(
            f"After {plural(found.iterations, 'iteration')} the uniquenesses still moved by "
            f"{found.error:.1e}, where {extraction.TOLERANCE:g} was wanted. Raise "
            f"{parameter('max_iter')}, or ask for fewer factors."
        )
    if found.is_heywood.any():
        warn(
            f"Heywood case: the factors take all the variance of "
            f"{listing(table.column_labels[found.is_heywood])}, whose uniqueness was held at "
            f"{found.uniquenesses[found.is_heywood].max():.2g}. The usual causes are too many "
            "factors, too few rows, or columns that nearly repeat each other."
        )
