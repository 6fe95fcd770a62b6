"""A whole method in one file, as CONTRIBUTING.md shows it. A test copies it into the package."""

from typing import Any, Self

import pandas as pd

from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import check_real
from karhunen._models.base.estimator import Transformer
from karhunen._models.base.method import GENERAL, Command, Figure, Method
from karhunen._models.pca.pca import PCA, Held
from karhunen._results.captions import Caption
from karhunen._results.description import Description
from karhunen._results.result import Result
from karhunen._roles.study import Study
from karhunen._sources.arrays import reciprocal
from karhunen._stored import stored


@stored("LevelledPCA", _held="_pca")
class LevelledPCA(Transformer):
    """PCA in which each column is weighted by a power of its spread.

    Parameters
    ----------
    n_components : int, float or None
        A number of components, or a share of the variance.
    levelling : "pareto" or "none"
        Divide each column's variance by its standard deviation, or leave it.

    Examples
    --------
    >>> LevelledPCA(1).fit_transform([[0, 1], [4, 1], [8, 1]]).ravel()
    array([-2.,  0.,  2.])
    """

    _method = Method(
        command=Command(
            "levelled-pca",
            flags=["n_components", "levelling"],
            defaults={"n_components": 2},
            prints={"levels": "Weights of the columns"},
        ),
        tags=("sparse", "float32"),
        captions={"levels": Caption("Levels", "Each column's weight.", is_main=True)},
        figures=(Figure("levels", "Bars of the levels", ["levels"]), *GENERAL),
    )
    _held: PCA

    def __init__(self, n_components: int | float | None = None, *, levelling: str = "pareto"):
        self.n_components = n_components
        self.levelling = levelling

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the components."""
        is_pareto = check.choice("levelling", self.levelling, ("pareto", "none")) == "pareto"
        table = check_real(self._training(X)[0])
        weights = reciprocal(Held(PCA(1).fit(table)).decomposition.spread) ** is_pareto
        pca = PCA(self.n_components, column_weights=weights).fit(table)
        self._adopt(table, {"_held": pca, "n_components_": pca.n_components_})
        return self

    def transform(self, X: Any) -> Any:
        """Return the scores of rows."""
        return Held(self._held).scores(self._table(X))

    def _describe(self, study: Study) -> Description:
        found = Held(self._held).describe(study)
        found.tables["levels"] = pd.DataFrame(self._held.column_weights, study.table.column_labels)
        return found


def levels(result: Result, *, caption: bool = True, ax: Any = None) -> Any:
    """Draw the weight of each column."""
    from karhunen._drawing.canvas import finish, start  # So that a fit loads no matplotlib.

    weights = result.tables["levels"].squeeze()
    (ax := start(ax)).bar(range(len(weights)), weights)
    return finish(ax, ["A taller bar is a column of smaller spread."], caption)
