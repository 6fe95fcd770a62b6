"""What MFA and STATIS share: a PCA in which each group of columns has one weight."""

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd

from karhunen._models.base import parameters as check
from karhunen._models.base.cells import check_rows, real, refusing_blanks
from karhunen._models.base.estimator import LinearMap, Transformer
from karhunen._models.base.method import CATEGORY_MAPS, MAPS, SCREE, Method
from karhunen._models.base.n_components import axis_count, is_share
from karhunen._models.multitable.group_steps import learnt_by_group, stepped
from karhunen._models.multitable.groups import (
    Groups,
    among,
    grouped_study,
    joined,
    named_tables,
    resolved,
    together,
)
from karhunen._models.multitable.likeness import (
    GROUP_CAPTIONS,
    GROUP_MAPS,
    cosines,
    inner_products,
    moments_for,
)
from karhunen._models.multitable.second import in_memory
from karhunen._models.pca.blanks import estimate_blanks
from karhunen._models.pca.estimator import PCA
from karhunen._models.pca.held import Held
from karhunen._models.recoding.mixed import MixedCoding
from karhunen._results.axis_names import DIMENSIONS
from karhunen._results.clouds import by_component
from karhunen._roles.study import Blanks, Needs, Roles, Study
from karhunen._sources.arrays import Array, result_type
from karhunen._sources.device import on_host
from karhunen._sources.source import check_some_weight, checked_weights
from karhunen._tables.frames import as_pandas
from karhunen._tables.kinds import kind_of
from karhunen._tables.names import as_names, listing, positions
from karhunen._tables.preprocessing.recipe import reads_rows, weights_before
from karhunen._tables.preprocessing.steps import Steps, parsed
from karhunen._tables.table import Table, as_frame, as_table, labels_of, labels_only
from karhunen.errors import DataError

GROUP_TABLES = {
    "group_summary": "Groups",
    "rv": "RV coefficients",
    "group_contributions": "Contributions of the groups",
}


class Grouped(Transformer):
    """A method supplies the weights of the groups."""

    _method = Method(
        needs=Needs(cells="mixed"),
        tags=("sparse", "float32"),
        axis_names=DIMENSIONS,
        is_nested=True,
        captions=GROUP_CAPTIONS,
        figures=(SCREE, *GROUP_MAPS, *CATEGORY_MAPS, *MAPS),
    )
    groups_: Groups
    eigenvalues_: Array
    explained_variance_ratio_: Array
    rv_: pd.DataFrame
    components_: Array
    _pca: PCA
    _mixed: MixedCoding | None
    """None where all columns are numbers, which are then read where they lie."""
    _owners: Array
    """The group of each column of the recoded table."""
    _inertias: Array
    """The variance that each has within its own group."""
    _units: Array
    _votes: Array
    """A group weighs its unit times its vote, and a row is its partial points' mean by vote."""
    _firsts: Array
    _norms: Array
    _extra_groups: list[tuple[Hashable, list[Hashable], bool]]
    """For `analyze`: each supplementary group, its columns, and whether it is standardised."""
    _used: list[Hashable]
    """The columns that are in a group."""
    _group_steps: dict[Hashable, Steps] | None = None

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        groups: Any = None,
        scale: Any = True,
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.groups = groups
        self.scale = scale
        self.preprocess = preprocess

    def _asked_steps(self) -> Steps:
        """None goes across the groups."""
        return ()

    @abstractmethod
    def _sizes(self, firsts: Array, norms: Array) -> Array:
        """Return what groups are divided by, given their first eigenvalues and their norms."""

    @abstractmethod
    def _balance(self, products: Array, names: pd.Index) -> dict[str, Any]:
        """Return `_votes` and the method's own attributes, given the divided groups' products."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the axes from one table, or from a mapping, list or stack of the groups' tables."""
        X, given = together(X, self.groups)
        frame, steps, group_steps = as_pandas(X), parsed(self.preprocess), None
        frame = in_memory(X) if steps and frame is None else frame
        rows = X if frame is None else labels_of(frame)
        whole, sample_weight = self._training(rows, sample_weight)
        groups = resolved(given, list(whole.column_labels))
        group_of = {name: place for place, own in enumerate(groups.values()) for name in own}
        used = [name for name in whole.column_labels if name in group_of]
        n = whole.source.count_rows()
        check_rows(n)
        weights = None if sample_weight is None else checked_weights(sample_weight, n)
        check_some_weight(weights)
        if steps:
            group_steps = learnt_by_group(frame, groups, steps, weights)
            frame = stepped(frame, groups, group_steps)
        mixed, names = None, used
        if frame is not None and any(kind_of(frame[name]) in ("text", "flag") for name in used):
            with refusing_blanks(whole):
                mixed, matrix = MixedCoding.learn(as_frame(frame, used), weights)
            table = replace(as_table(matrix), index=frame.index)
            names = [mixed.variables[place] for place in mixed.owners]
        else:
            table = _numbers(whole if frame is None else as_table(frame, used), used)
        owners = np.array([group_of[name] for name in names])
        index = pd.Index(list(groups), tupleize_cols=False)
        learnt = self._solve(table, weights, mixed, owners, index)
        rows = (
            whole
            if frame is None
            else replace(labels_only(frame.index, used), conventions=whole.conventions)
        )
        learnt["_group_steps"] = group_steps
        self._adopt(rows, learnt | {"groups_": groups, "_mixed": mixed, "_used": used})
        return self

    def _solve(
        self,
        table: Table,
        weights: Array | None,
        mixed: MixedCoding | None,
        owners: Array,
        names: pd.Index,
    ) -> dict[str, Any]:
        source = table.weighted(weights).source
        with refusing_blanks(table):
            moments = moments_for(source, len(names))
        spread = moments.true_norms / np.sqrt(moments.weight)
        inertias = _inertias(spread, self._scaled(names)[owners], mixed, owners)
        totals = np.bincount(owners, inertias)
        if len(flat := names[np.bincount(owners, spread > 0) == 0]):
            raise DataError(f"No column varies from row to row in {listing(flat)}. Leave it out.")
        if len(extreme := names[~((totals > 1e-140) & (totals < 1e140))]):
            raise DataError(
                f"The numbers in {listing(extreme)} are too large or too small to square. "
                "Rescale or standardise."
            )
        products, firsts = inner_products(source, moments, inertias, owners)
        units = 1 / self._sizes(firsts, norms := np.sqrt(np.diag(products)))
        learnt = {"_units": units} | self._balance(products * units * units[:, None], names)
        column_weights = inertias * (learnt["_units"] * learnt["_votes"])[owners]
        tied = 0 if mixed is None else len(mixed.coding.columns)
        rank = max(min(moments.n_weighted - 1, len(owners) - tied), 1)
        wanted = self.n_components
        count = wanted if is_share(wanted) else axis_count(wanted, rank)
        pca = PCA(count, scale=True, ddof=0, column_weights=column_weights)
        fitted = Held(pca.fit(table, sample_weight=weights)).decomposition
        values = fitted.deviations[~fitted.is_null] ** 2
        k = len(values) if is_share(wanted) else axis_count(wanted, len(values))
        dtype = result_type(table.source.dtype) if mixed is None else np.dtype(float)
        return learnt | {
            "components_": fitted.axes[:k].astype(dtype),
            "eigenvalues_": values[:k].astype(dtype),
            "explained_variance_ratio_": fitted.shares[:k].astype(dtype),
            "rv_": pd.DataFrame(cosines(products), names, names),
            "n_components_": k,
            "_pca": pca,
            "_owners": owners,
            "_inertias": inertias,
            "_firsts": firsts,
            "_norms": norms,
        }

    def _scaled(self, names: Any) -> Array:
        """Return which groups are standardised."""
        if not isinstance(self.scale, Iterable):
            return np.full(len(names), check.flag("scale", self.scale))
        return np.isin(np.arange(len(names)), positions(as_names(self.scale), list(names), "group"))

    def transform(self, X: Any) -> Any:
        """Return the scores of rows, given as to `fit`."""
        return self._scores(self._recoded(X))

    def _scores(self, table: Table) -> Any:
        with refusing_blanks(table):
            return Held(self._pca).scores(table)[:, : self.n_components_]

    def _linear_map(self) -> LinearMap | None:
        group_steps = self._group_steps or {}
        if self._mixed or not all(x.rule.is_linear for x in chain(*group_steps.values())):
            return None
        weights, offset = Held(self._pca).linear_map()
        names = list(self._schema.columns or range(self.n_features_in_))
        matrix = np.zeros((len(names), self.n_components_))
        matrix[positions(self._used, names, "column")] = weights[:, : self.n_components_]
        for name, steps in group_steps.items():
            own = positions(self.groups_[name], names, "column")
            matrix[own] = weights_before(steps, matrix[own], len(own))
        return matrix, offset[: self.n_components_]

    def _recoded(self, X: Any) -> Table:
        self._check_fitted()
        if (tables := named_tables(X)) is not None:
            if not isinstance(X, dict) and len(tables) == len(self.groups_):
                tables = dict(zip(self.groups_, tables.values(), strict=True))
            X = joined(tables, self._schema.label_column, self._used)[0]
        if self._mixed is None and not self._group_steps:
            return _numbers(self._table(X), self._used)
        frame = self._frame(in_memory(X) if self._group_steps and as_pandas(X) is None else X)
        if self._group_steps:
            frame = stepped(frame, self.groups_, self._group_steps)
        if self._mixed is None:
            return _numbers(as_table(frame), self._used)
        with refusing_blanks(labels_only(frame.index, self._used)):
            return replace(as_table(self._mixed.matrix(frame)), index=frame.index)

    def _apply(self, X: Any) -> pd.DataFrame:
        scores = on_host(self._scores(table := self._recoded(X)))
        return by_component(scores, table.row_labels(len(scores)))

    def _study(self, data: Any, roles: Roles) -> Study:
        roles = replace(roles, keeps_constants=reads_rows(parsed(self.preprocess)))
        study, groups = grouped_study(data, self.groups, roles)
        scaled = dict(zip(groups, self._scaled(list(groups)).tolist(), strict=True))
        self.groups = among(groups, study.data.columns)
        if isinstance(self.scale, Iterable):
            self.scale = [name for name in self.groups if scaled[name]]
        extra_groups = among(groups, [*study.extra_numbers, *study.groups])
        self._extra_groups = [
            (name, own, scaled[name])
            for name, own in extra_groups.items()
            if name not in self.groups
        ]
        (data, extra), pca, notes = estimate_blanks([study.data, study.extra_data], study.weights)
        blanks = Blanks.of(study.data, study.extra_data) if notes else None
        study = replace(study, data=data, extra_data=extra, estimated=blanks)
        return replace(study, blank_estimator=pca).noted(*notes)


def _numbers(table: Table, used: list[Hashable]) -> Table:
    """Return the columns that are in a group, if an array has others."""
    real(table)
    if table.source.n_columns == len(used):
        return table
    chosen = positions(used, list(table.column_labels), "column")
    return replace(table, source=table.source.select(chosen), columns=used)


def _inertias(spread: Array, is_scaled: Array, mixed: MixedCoding | None, owners: Array) -> Array:
    """Return each column's variance in its group's own PCA, MCA or FAMD."""
    deviations = spread if mixed is None else mixed.deviations
    count = len(deviations)
    with np.errstate(over="ignore", under="ignore"):
        numbers = np.where(is_scaled[:count], deviations > 0, deviations**2)
    if mixed is None:
        return numbers
    # A level's indicator has variance p(1 - p) and weight 1 / p. MCA also averages its questions.
    questions = np.bincount(owners[count:], mixed.shares, owners.max() + 1)
    questions[owners[:count]] = 1
    levels = (1 - mixed.shares) * (spread[count:] > 0) / questions[owners[count:]]
    return np.concatenate([numbers, levels])
