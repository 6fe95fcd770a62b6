"""STATIS: the compromise of several tables about the same rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from karhunen._models.multitable.grouped import GROUPS_COMMAND, Grouped, describe_groups
from karhunen._models.multitable.likeness import compromise_weights
from karhunen._results.agreement import add_interstructure
from karhunen._results.description import Description
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array
from karhunen._stored import stored


@stored("STATIS")
class STATIS(Grouped):
    """STATIS: the compromise of several tables, in which those that agree with the rest weigh most.

    Each table's cross-products are scaled to unit norm, and the weights are the first eigenvector
    of the RV matrix, as in ade4. A single table keeps its units.

    Parameters
    ----------
    n_components : int, float, "auto" or None
        A number of components, or a share of the variance to exceed. "auto" is up to five.
        None keeps all.
    groups : mapping, list of sizes or None
        Each table's name and columns, as in `MFA`. Tables may also be passed one by one.
    scale : bool or names of groups
        Standardise the numeric columns.
        With names, only those of these tables.
    preprocess : list of str or None
        Steps that the numbers of each group go through first, in order, such as log or clr.

    Attributes
    ----------
    components_ : array of shape (k, p)
        The axes of the weighted tables, side by side.
    eigenvalues_, explained_variance_ratio_ : arrays of shape (k,)
        Those of the compromise.
    rv_ : frame of tables by tables
        How alike two tables are, from 0 to 1.
    weights_ : series
        Each table's weight. Their squares sum to one.
    groups_ : dict
        Each table's columns.
    n_components_, n_features_in_, feature_names_in_

    Notes
    -----
    Groups, tables and limits are as in `MFA`, but a row is the mean of its partial points by
    `weights_`.

    Examples
    --------
    >>> import karhunen as kh
    >>> tables = {"Ann": [[1, 1], [1, 2], [4, 4], [5, 4]], "Bo": [[2], [1], [5], [6]]}
    >>> tables["Cy"] = [[3], [1], [1], [2]]
    >>> kh.STATIS(2).fit(tables).weights_.round(2).to_dict()
    {'Ann': 0.71, 'Bo': 0.7, 'Cy': 0.13}
    """

    _method = Grouped._method.extended(
        command=replace(
            GROUPS_COMMAND,
            name="statis",
            question="What do several tables agree on?",
        )
    )
    weights_: pd.Series

    def _sizes(self, firsts: Array, norms: Array) -> Array:
        return norms

    def _balance(self, products: Array, names: pd.Index) -> dict[str, Any]:
        weights = np.maximum(compromise_weights(products), 0)
        alone = {"_units": np.ones(1)} if len(names) == 1 else {}
        return {"_votes": weights, "weights_": pd.Series(weights, names), **alone}

    def _describe(self, study: Study) -> Description:
        methods = (
            "Each group's cross-products were scaled to unit norm, and weighted by the first "
            "eigenvector of the RV matrix (Lavit and others 1994)."
        )
        description = describe_groups(self, study, "STATIS", methods)
        add_interstructure(description, self._votes, "groups")
        return description
