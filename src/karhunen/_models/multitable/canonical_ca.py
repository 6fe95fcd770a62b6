"""Canonical correspondence analysis."""

from typing import Any

import numpy as np

from karhunen._models.base.checked_rows import reserve_copies
from karhunen._models.base.method import Command
from karhunen._models.multitable.constrained import CONSTRAINED_TABLES, DESIGN_FLAGS, Constrained
from karhunen._models.recoding.counts import margins_of, new_profiles, row_profiles
from karhunen._results.captions import AxisNames
from karhunen._results.description import Description
from karhunen._roles.study import Needs, Roles, Study
from karhunen._sources.arrays import Array, reciprocal
from karhunen._stored import stored
from karhunen._tables.table import Table


@stored("CanonicalCA")
class CanonicalCA(Constrained):
    """Canonical correspondence analysis: the axes of a table of counts that constraints predict.

    `fit(X, Y)` takes the counts, such as sites by species, and then the constraints, which may be
    numbers or categories. Scores are those of vegan's `cca` in scaling 2.

    Parameters
    ----------
    n_components : int, float, "auto" or None
        A number of axes, or a share of the explained inertia to exceed. "auto" is up to five.
        None keeps all.
    conditions : names or None
        Columns of the second table to partial out before the others are fitted.
    strata : name, labels or None
        The column of the second table within whose groups the rows are permuted.
    n_permutations : int
        How many shuffles of the rows to test against. Zero leaves the tests out.
    random_state : int, generator or None
        Seeds the permutations.

    Attributes
    ----------
    components_ : array of shape (k, p)
        The axes in the chi-square metric, as unit rows whose largest entry is positive.
    eigenvalues_, explained_variance_ratio_ : arrays of shape (k,)
        The inertia of the fitted rows along each axis, and its share of the total.
    total_inertia_ : float
        The table's chi-square, divided by its total count.
    n_components_, n_features_in_, feature_names_in_

    Notes
    -----
    New rows, tests and limits are as in `RDA`, and an analysis reads a blank count as 0. Where the
    rows have unequal masses, the tests shuffle the residuals of the tested constraints and weight
    them anew (ter Braak and te Beest 2022).

    Examples
    --------
    >>> import karhunen as kh
    >>> counts = [[9, 1, 0], [6, 3, 1], [2, 6, 2], [1, 3, 6], [0, 1, 9]]
    >>> model = kh.CanonicalCA().fit(counts, [10, 20, 30, 40, 50])
    >>> model.eigenvalues_.round(3), round(model.total_inertia_, 3)
    (array([0.588]), 0.756)
    """

    _method = Constrained._method.extended(
        command=Command(
            "canonical-ca",
            question="How does the environment explain counts of species?",
            is_common=True,
            flags=["n_components", *DESIGN_FLAGS],
            defaults={"n_components": "auto"},
            prints={"eigenvalues": "Constrained inertia", **CONSTRAINED_TABLES},
            reads="response",
        ),
        needs=Needs(cells="counts", response="table"),
        tags=(*Constrained._method.tags, "positive_only"),
        axis_names=AxisNames("CCA", "axis"),
    )
    _column_masses: Array
    _total: float

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        conditions: Any = None,
        strata: Any = None,
        n_permutations: int = 999,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.conditions = conditions
        self.strata = strata
        self.n_permutations = n_permutations
        self.random_state = random_state

    def _learn(self, table: Table) -> dict[str, Any]:
        margins = margins_of(table)
        return {"_column_masses": margins.column_masses, "_total": margins.total}

    def _centred(self, table: Table, is_new: bool = False) -> tuple[Array, Array]:
        reserve_copies(table)
        masses = self._column_masses
        block = (new_profiles if is_new else row_profiles)(table, masses).source.collect()
        totals = np.asarray(block.weights)
        rows = np.asarray(block.dense(), float) - masses
        rows *= reciprocal(np.sqrt(masses))
        rows[totals == 0] = 0
        # Profiles that differ by their rounding alone are the same.
        rows[np.abs(rows) <= 64 * np.finfo(float).eps * np.sqrt(masses)] = 0
        return rows, totals / self._total

    def _row_length(self, total: float, n_rows: int) -> float:
        return 1.0

    def _study(self, data: Any, roles: Roles) -> Study:
        return super()._study(data, roles).with_blanks_as_zeros("read as a count of 0")

    def _describe(self, study: Study) -> Description:
        methods = (
            "Row profiles were compared by the chi-square distance, and weighted by their totals "
            "(ter Braak 1986)."
        )
        unit = reciprocal(np.sqrt(self._column_masses))
        description = self._description(study, "Canonical correspondence analysis", methods, unit)
        description.measure = "inertia"
        return description
