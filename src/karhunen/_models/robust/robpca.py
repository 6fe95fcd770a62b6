"""Robust PCA, for outlying rows."""

from collections.abc import Sequence
from typing import Any

from karhunen._models.base.method import Command
from karhunen._models.robust.reweighted import PRINTED, Reweighted, describe
from karhunen._models.robust.reweighting import Search, hard
from karhunen._results.description import Description
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array
from karhunen._stored import stored


@stored("RobustPCA")
class RobustPCA(Reweighted):
    """The PCA of the regular rows, and the outliers, after Hubert's ROBPCA.

    The table may have more columns than rows.

    Parameters
    ----------
    n_components : int, float or None
        A number of components, or a share of the variance. By default, as recommended.
        The variance is that of the regular rows, and the recommendation that of parallel analysis.
    scale : bool or "pareto"
        Divide each column by its standard deviation among the regular rows.
    support_fraction : float
        The share of the rows known to be regular, from 0.5 to 1. The rest may lie anywhere.
    missing : None, "raise" or "impute"
        "impute" estimates NaN cells from the robust model.
    random_state : int, generator or None
        Seeds the directions along which outliers are sought.
    preprocess : list of str or None
        As in `PCA`.

    Attributes
    ----------
    outliers_ : boolean array of shape (n,)
        The rows beyond either cut-off.
    score_distances_, orthogonal_distances_ : arrays of shape (n,)
        How far each row lies along the components, in standard deviations, and off them.
    score_cutoff_, orthogonal_cutoff_ : float
        About 2.5% of regular rows pass each.
    weights_ : array of shape (n,)
        One for the rows that shaped the model, and zero for the others.
    components_, loadings_, explained_variance_, explained_variance_ratio_, mean_, scale_
        As in `PCA`.
    n_components_ : int

    Examples
    --------
    >>> import numpy as np, karhunen as kh
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 3)) * [5, 0.1, 0.1]
    >>> X[:40, 2] += 30
    >>> model = kh.RobustPCA(1).fit(X)
    >>> abs(model.components_).round(1), bool(model.outliers_[:40].all())
    (array([[1., 0., 0.]]), True)
    """

    _method = Reweighted._method.extended(
        command=Command(
            "robust-pca",
            flags=["n_components", "scale", "support_fraction"],
            defaults={"scale": True},
            prints=PRINTED,
        ),
    )
    _weight_of = hard

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        scale: bool | str = False,
        support_fraction: float = 0.75,
        missing: str | None = None,
        random_state: Any = 0,
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.support_fraction = support_fraction
        self.missing = missing
        self.random_state = random_state
        self.preprocess = preprocess

    def _weigh(self, search: Search, k: int) -> tuple[Array, dict[str, Any]]:
        return search.regular_rows(k).astype(float), {}

    def _describe(self, study: Study) -> Description:
        methods = (
            "Outlying rows were given weight zero by ROBPCA (Hubert, Rousseeuw and Vanden Branden "
            f"2005), starting from the least outlying {100 * self.support_fraction:g}%; "
            f"{int(self.weights_.sum()):,} rows kept weight one."
        )
        return describe(self, study, "Robust PCA", methods)
