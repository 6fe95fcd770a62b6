"""Redundancy analysis."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import checked_cells
from karhunen._models.base.estimator import LinearMap, centred_map
from karhunen._models.base.method import Command
from karhunen._models.multitable.constrained import CONSTRAINED_TABLES, DESIGN_FLAGS, Constrained
from karhunen._models.multitable.paired_tables import Standardiser
from karhunen._results.captions import AxisNames
from karhunen._results.description import Description, and_scaled, scaling_note
from karhunen._roles.study import Needs, Study
from karhunen._sources.arrays import Array
from karhunen._stored import stored
from karhunen._tables.table import Table


@stored("RDA")
class RDA(Constrained):
    """Redundancy analysis: the principal components of what constraints predict of a table.

    `fit(X, Y)` takes the responses and then the constraints, which may be numbers or categories.
    Scores are those of vegan's `rda` in scaling 2.

    Parameters
    ----------
    n_components : int, float, "auto" or None
        A number of axes, or a share of the explained variance to exceed. "auto" is up to five.
        None keeps all.
    scale : bool or "pareto"
        Standardise the responses. vegan's rda does not.
    conditions : names or None
        Columns of the second table to partial out before the others are fitted.
    strata : name, labels or None
        The column of the second table within whose groups the rows are permuted.
    n_permutations : int
        How many shuffles of the rows to test against. Zero leaves the tests out.
    random_state : int, generator or None
        Seeds the permutations.
    preprocess : list of str or None
        As in `PCA`.

    Attributes
    ----------
    components_ : array of shape (k, p)
        The axes, as unit rows whose largest entry is positive.
    eigenvalues_, explained_variance_ratio_ : arrays of shape (k,)
        The variance of the fitted rows along each axis, and its share of the total.
    total_inertia_ : float
        The summed variance of the responses.
    n_components_, n_features_in_, feature_names_in_

    Notes
    -----
    `transform(X)` gives the observed scores, and `transform(X, Y)` the fitted ones too. With
    conditions, new rows need those columns, which `apply --samples FILE` joins. A level that the
    fit never saw is an error, as is a blank category. A constraint that follows from earlier ones
    is left out with a warning.

    The tests run in `analyze`. Each constraint gets a partial F against the model of all the
    others, whose residuals are shuffled (Freedman and Lane 1983), so their order does not matter.
    The first 10 axes are tested, and on large tables only the overall test runs. There is no scheme
    for serial designs, and there are no row weights. The fit holds about three dense copies of the
    table.

    In this and the other methods for several tables, an analysis estimates blank numbers from the
    rest of their table. Whole numbers in a first column that the tables share are labels if they
    count the rows off, have a name such as `id`, or stand in the same order in every table. Others
    need `labels`.

    Examples
    --------
    >>> import karhunen as kh
    >>> rda = kh.RDA().fit([[1, 1], [1, 2], [4, 4], [5, 4]], ["dry", "dry", "wet", "wet"])
    >>> rda.eigenvalues_.round(4), round(rda.total_inertia_, 4)
    (array([6.1667]), 6.5)
    """

    _method = Constrained._method.extended(
        command=Command(
            "rda",
            question="How much of this table does a second one explain?",
            is_common=True,
            flags=["n_components", "scale", *DESIGN_FLAGS],
            defaults={"n_components": "auto", "scale": True},
            prints={"eigenvalues": "Constrained variance", **CONSTRAINED_TABLES},
            reads="response",
        ),
        needs=Needs(response="table"),
        axis_names=AxisNames("RDA", "axis"),
    )
    _standardiser: Standardiser
    _divisor: int

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        scale: bool | str = False,
        conditions: Any = None,
        strata: Any = None,
        n_permutations: int = 999,
        random_state: Any = 0,
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.conditions = conditions
        self.strata = strata
        self.n_permutations = n_permutations
        self.random_state = random_state
        self.preprocess = preprocess

    def _learn(self, table: Table) -> dict[str, Any]:
        values = checked_cells(table, "X", copies=3)
        standardiser = Standardiser.of(values, check.scale(self.scale), ddof=1)
        return {"_standardiser": standardiser, "_divisor": len(values) - 1}

    def _centred(self, table: Table, is_new: bool = False) -> tuple[Array, Array]:
        rows = self._standardiser(checked_cells(table, "X", copies=3))
        return rows, np.full(len(rows), 1 / self._divisor)

    def _linear_map(self) -> LinearMap | None:
        if self._of_conditions is not None:
            return None
        centre, gain = self._standardiser.centre.value, self._standardiser.gain
        return centred_map(centre, gain, self._axes.T * self._stretch)

    def _row_length(self, total: float, n_rows: int) -> float:
        return float((total / (n_rows - 1)) ** 0.25)

    def _describe(self, study: Study) -> Description:
        methods = f"Responses were centred{and_scaled(self.scale)}; variances divide by n - 1."
        unit = np.full(self._axes.shape[1], 1 / self._row_length(self.total_inertia_, study.n_rows))
        description = self._description(study, "Redundancy analysis", methods, unit)
        tables, r2 = description.tables, description.statistics["r2"]
        signs = np.sign(tables["column_coordinates"])
        tables["column_correlations"] = signs * np.sqrt(tables["column_cos2"])
        n_given, n = int(self._is_given.sum()), study.n_rows
        if (freedom := n - 1 - len(self._is_given)) > 0:
            left = 1 - description.statistics.get("conditioned_r2", 0)
            adjusted = (n - 1) * (left / (n - 1 - n_given) - (left - r2) / freedom)
            description.statistics["adjusted_r2"] = adjusted
            explained = description.findings[0][:-1]
            description.findings[0] = f"{explained} (adjusted R² {adjusted:.3f})."
        description.notes.insert(0, scaling_note(self.scale, "response"))
        return description
