"""Multiple factor analysis."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from karhunen._models.multitable.grouped import GROUPS_COMMAND, Grouped, describe_groups
from karhunen._results.description import Description
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array
from karhunen._stored import stored


@stored("MFA")
class MFA(Grouped):
    """Multiple factor analysis: a PCA of groups of columns, in which no group can dominate.

    Each group is divided by its own first eigenvalue. A group may hold numbers, categories or both.

    Parameters
    ----------
    n_components : int, float, "auto" or None
        A number of components, or a share of the variance to exceed. "auto" is up to five.
        None keeps all.
    groups : mapping, list of sizes or None
        Each group's name and columns, or the sizes of consecutive groups. None groups columns by
        the first word or level of their names, or else makes each a group of its own.
    scale : bool or names of groups
        Standardise the numeric columns.
        With names, only those of these groups.
    preprocess : list of str or None
        Steps that the numbers of each group go through first, in order, such as log or clr.

    Attributes
    ----------
    components_ : array of shape (k, p)
        The axes of the weighted table: its numeric columns, and then any levels.
    eigenvalues_, explained_variance_ratio_ : arrays of shape (k,)
    rv_, lg_ : frames of groups by groups
        How alike two groups are, from 0 to 1; and how many strong directions they share.
    groups_ : dict
        Each group's columns.
    n_components_, n_features_in_, feature_names_in_

    Notes
    -----
    A group's columns may be names, a range `first:last` or a pattern such as `odour*`. Groups must
    not overlap, and `fit` ignores columns outside them. The data may also be a mapping, list or 3-D
    stack of tables, with one group each. If names repeat among those, columns are called
    `table.column`. Without `groups`, names such as `odour_fruit` make groups only if every such
    group has two columns.

    A group of categories is coded as in `MCA`, and one of both kinds as in `FAMD`. A group whose
    columns are all supplementary is placed in `supplementary_group_coordinates`.
    `row_partial_coordinates` has each group's view of each row, on up to 10 axes, and a row is the
    mean of those.

    The fit needs a matrix of columns by columns, or one of rows by rows for each group if that is
    smaller.

    Examples
    --------
    >>> import karhunen as kh
    >>> X = [[1, 1, 2], [1, 2, 1], [4, 4, 3], [5, 4, 6]]
    >>> mfa = kh.MFA(2, groups={"look": [0, 1], "taste": [2]}).fit(X)
    >>> mfa.eigenvalues_.round(3), mfa.rv_.round(3).loc["look", "taste"].item()
    (array([1.823, 0.202]), 0.682)
    """

    _method = Grouped._method.extended(
        command=replace(
            GROUPS_COMMAND,
            name="mfa",
            question="What do groups of columns show when each weighs the same?",
        )
    )
    lg_: pd.DataFrame

    def _sizes(self, firsts: Array, norms: Array) -> Array:
        return firsts

    def _balance(self, products: Array, names: pd.Index) -> dict[str, Any]:
        return {"_votes": np.ones(len(names)), "lg_": pd.DataFrame(products, names, names)}

    def _describe(self, study: Study) -> Description:
        methods = "Each group was divided by its first eigenvalue (Escofier and Pagès 1994)."
        description = describe_groups(self, study, "Multiple factor analysis", methods)
        description.tables["lg"] = self.lg_.copy()
        return description
