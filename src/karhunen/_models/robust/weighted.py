"""PCA that estimates the relevance of each row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from karhunen._messages import parameter, plural, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.method import GENERAL, Command, Figure
from karhunen._models.robust.reweighted import PRINTED, Reweighted, describe
from karhunen._models.robust.reweighting import FULL_WEIGHT, NO_WEIGHT, Search, graded
from karhunen._results.captions import Caption
from karhunen._results.description import Description
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array
from karhunen._stored import stored


@stored("WeightedPCA")
class WeightedPCA(Reweighted):
    """PCA in which a row counts for less the further it lies from the model.

    Weights and model are iterated until they agree. For weights that you already know, use
    `PCA().fit(X, sample_weight=...)`.

    Parameters
    ----------
    n_components, scale, support_fraction, missing, random_state
        As in `RobustPCA`, whose fit is the start.
    tol : float
        The root mean square change of the weights at which to stop.
    max_iter : int
        The most rounds of reweighting.
    preprocess : list of str or None
        As in `PCA`.

    Attributes
    ----------
    weights_ : array of shape (n,)
        Each row's relevance, from zero to one.
    n_iter_ : int
    outliers_, score_distances_, orthogonal_distances_, score_cutoff_, orthogonal_cutoff_
        As in `RobustPCA`.
    components_, loadings_, explained_variance_, explained_variance_ratio_, mean_, scale_
        As in `PCA`.
    n_components_ : int

    Examples
    --------
    >>> import numpy as np, karhunen as kh
    >>> X = np.random.default_rng(0).normal(size=(200, 3)) * [5, 0.1, 0.1]
    >>> X[:2] = [[1, 0, 0], [1, 0, 9]]
    >>> kh.WeightedPCA(1).fit(X).weights_[:2]
    array([1., 0.])
    """

    _method = Reweighted._method.extended(
        command=Command(
            "weighted-pca",
            flags=["n_components", "scale", "support_fraction", "max_iter"],
            defaults={"scale": True},
            prints=PRINTED,
        ),
        captions={
            "row_relevance": Caption(
                "Weights of the rows",
                "How much each row counts, from 0 to 1.",
                "even",
                keep="smallest",
            )
        },
        figures=(Figure("row_weights", "Weights of the rows", ["row_relevance"]), *GENERAL),
    )
    n_iter_: int
    _weight_of = graded

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        scale: bool | str = False,
        support_fraction: float = 0.75,
        missing: str | None = None,
        tol: float = 1e-6,
        max_iter: int = 1000,
        random_state: Any = 0,
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.support_fraction = support_fraction
        self.missing = missing
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.preprocess = preprocess

    def _weigh(self, search: Search, k: int) -> tuple[Array, dict[str, Any]]:
        tolerance, limit = check.fraction("tol", self.tol), check.whole("max_iter", self.max_iter)
        found = search.relevances(k, tolerance, limit)
        if not found.converged:
            warn(
                f"The weights still changed by {found.change:.1e} after "
                f"{plural(found.iterations, 'iteration')}, where {tolerance:g} was wanted. "
                f"Raise {parameter('max_iter')}, or ask for fewer components."
            )
        return found.point, {"n_iter_": found.iterations}

    def _describe(self, study: Study) -> Description:
        methods = (
            "Rows were weighted by the greater of their score and orthogonal distances, as normal "
            f"scores: one up to {FULL_WEIGHT:g}, falling by Tukey's biweight to zero at "
            f"{NO_WEIGHT:g}. The weights were iterated to convergence from a ROBPCA fit."
        )
        found, weights = describe(self, study, "Weighted PCA", methods), self.weights_
        found.tables["row_relevance"] = pd.DataFrame({"weight": weights}, study.index)
        full, none = int(np.sum(weights == 1)), int(np.sum(weights == 0))
        found.findings.insert(
            0,
            f"{plural(full, 'row has', 'rows have')} full weight, {len(weights) - full - none:,} "
            f"less, and {none:,} none.",
        )
        return found
