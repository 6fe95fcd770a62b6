"""Soft independent modelling of class analogy (Wold 1976)."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from karhunen._messages import Caution, listing, percent, plural, quoted
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import check_real
from karhunen._models.base.estimator import Estimator
from karhunen._models.base.method import ROW_MAP, Command, Figure, Method
from karhunen._models.base.protocol import clone
from karhunen._models.base.response import class_labels, group_codes
from karhunen._models.linear import good_rows
from karhunen._models.linear.history import History
from karhunen._models.linear.monitor import PCAMonitor
from karhunen._models.pca.pca import PCA, Held
from karhunen._results.captions import Caption
from karhunen._results.description import Description, and_scaled
from karhunen._results.supplementary_columns import class_places
from karhunen._roles.preparation import answered_study
from karhunen._roles.study import Needs, Roles, Study
from karhunen._sources.arrays import Array
from karhunen._stored import stored
from karhunen._tables.joining import check_same_order
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError, ParameterError

_FEWEST_ROWS = 5
_FEWEST_SUBJECTS = 3
_CONFUSED = 0.1
_NAMED = 3
_MAP_AXES = 2
_OF_THE_MAP = ("components", "row_coordinates", "supplementary_row_coordinates")


@stored("SIMCA")
class SIMCA(Estimator):
    """Model each class by its own PCA, and say which classes accept a row: none, one or several.

    Parameters
    ----------
    n_components : int, float, mapping or None
        The components of each class, or a share of its variance. By default, as recommended.
        A mapping gives each class its own number.
    alpha : float
        The share of a class's own rows that it should reject.
    scale : bool or "pareto"
        Standardise the columns, within each class.
    preprocess : list of str or None
        As in `PCA`.

    Attributes
    ----------
    classes_ : array
    monitors_ : dict
        The `PCAMonitor` of each class. A row is accepted if it is within both of its limits.
    t2_limits_, spe_limits_ : arrays
        Those limits, in the order of the classes.
    n_components_ : int
        The most that any class has.

    Examples
    --------
    >>> import karhunen as kh
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> kh.SIMCA(2).fit(X, y).check([X[0], [9, 1, 1, 9]]).to_numpy().tolist()
    [[True, False, False], [False, False, False]]
    """

    _method = Method(
        command=Command(
            "simca",
            question="Does a sample belong to one of the known classes, or none?",
            main=["alpha"],
            flags=["n_components", "alpha", "scale"],
            prints={
                "class_models": "The model of each class",
                "acceptance": "Shares of each class (down) that each model accepts (across)",
                "new_row_accepted": "Classes that accept the other rows",
            },
            reads="classes",
        ),
        needs=Needs(response="labels"),
        tags=("allow_nan", "sparse", "required"),
        captions={
            "class_models": Caption(
                "The model of each class",
                "Sensitivity is the share of its own rows that it accepts when they are held out, "
                "and specificity the share of the others that it rejects.",
                formats={"sensitivity": "percent", "specificity": "percent"},
                is_main=True,
                leads=True,
            ),
            "acceptance": Caption(
                "Acceptance",
                "The share of each class (down) that each model accepts (across).",
                "percent",
                is_main=True,
                has_users_columns=True,
            ),
            "new_row_accepted": Caption(
                "Classes that accept the other rows",
                "These rows took no part in the fit.",
                is_main=True,
                has_users_columns=True,
            ),
            "class_distances": Caption(
                "Distances from the classes",
                "The larger of T² and SPE, each over its limit. Up to 1, a row is accepted.",
                keep="first",
                has_users_columns=True,
            ),
        },
        figures=(
            Figure("class_distances", "Distances from the classes", ["class_distances"]),
            ROW_MAP,
        ),
    )
    classes_: Array
    monitors_: dict[Hashable, PCAMonitor]
    t2_limits_: Array
    spe_limits_: Array

    def __init__(
        self,
        n_components: int | float | Mapping[Any, int] | None = None,
        *,
        alpha: float = 0.05,
        scale: bool | str = True,
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.scale = scale
        self.preprocess = preprocess

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn a model and its limits for each class. The rows may have blanks.

        Rows with one label in `groups` are replicates, and the limits then hold for new samples.
        """
        check_same_order(y, X, "y")
        table = check_real(self._training(X)[0])
        labels = class_labels(y, table, table.source.count_rows())
        codes, names = pd.factorize(labels.to_numpy(), sort=True)
        subjects = None if groups is None else group_codes(groups, labels.index)
        codes[np.isnan(table.dense()).all(axis=1)] = -1
        # T² and SPE are independent, so this level for each gives alpha for both (Šidák 1967).
        level = 1 - (1 - check.fraction("alpha", self.alpha)) ** 0.5
        monitors = {}
        for code, name in enumerate(np.asarray(names).tolist()):
            rows = _rows_of_class(name, table, codes == code, subjects)
            monitor = PCAMonitor(self._count_for(name), scale=self.scale, alpha=level)
            try:
                monitors[name] = monitor.fit(rows)
            except (DataError, ParameterError) as error:
                kind = DataError if isinstance(error, DataError) else ParameterError
                raise kind(f"Class {quoted(name)}: {error}") from None
        state = {
            "classes_": np.asarray(names),
            "monitors_": monitors,
            "t2_limits_": np.array([monitor.t2_limit_ for monitor in monitors.values()]),
            "spe_limits_": np.array([monitor.spe_limit_ for monitor in monitors.values()]),
            "n_components_": max(monitor.n_components_ for monitor in monitors.values()),
        }
        self._adopt(table, state)
        return self

    def _count_for(self, name: Hashable) -> Any:
        if not isinstance(self.n_components, Mapping):
            return self.n_components
        if name not in self.n_components:
            raise ParameterError(f"n_components has no number for the class {quoted(name)}.")
        return self.n_components[name]

    def check(self, X: Any) -> pd.DataFrame:
        """Return a column of true and false for each class: whether it accepts each row."""
        return self._distances(self._table(X)) <= 1

    _apply = check

    def _distances(self, table: Table) -> pd.DataFrame:
        """Return each row's distance from each class, as a multiple of its limit."""
        columns = {name: monitor._excess(table) for name, monitor in self.monitors_.items()}
        frame = pd.DataFrame(columns)
        return frame.set_axis(table.row_labels(len(frame)))

    def _study(self, data: Any, roles: Roles) -> Study:
        return answered_study(data, roles, self._method.needs)

    def _fit_study(self, study: Study) -> None:
        if study.weights is not None:
            raise ParameterError("SIMCA takes no row weights. Leave them out.")
        self.fit(study.table, study.y, study.replicates)

    def _describe(self, study: Study) -> Description:
        labels = class_labels(study.y, study.table, study.n_rows)
        labels = labels.rename(labels.name if isinstance(labels.name, str) else "class")
        distances, names = self._distances(study.table), list(self.monitors_)
        is_member = labels.to_numpy()[:, None] == self.classes_
        groups = study.replicates
        subjects = None if groups is None else group_codes(groups, study.index)
        scarce = []
        for j, (name, monitor) in enumerate(self.monitors_.items()):
            rows = _rows_of_class(name, study.table, is_member[:, j], subjects)
            if rows.subjects is not None and rows.subjects.max() < monitor.n_components_ + 2:
                scarce.append(name)
            distances.iloc[is_member[:, j], j] = _held_out_excess(monitor, rows)
        accepted, sizes = (distances <= 1).to_numpy(), is_member.sum(axis=0)
        counts = is_member.T @ accepted.astype(float)
        others = np.where(sizes < len(labels), len(labels) - sizes, np.nan)
        models = {
            "rows": sizes,
            "components": [monitor.n_components_ for monitor in self.monitors_.values()],
            "sensitivity": counts.diagonal() / sizes,
            "specificity": 1 - (counts.sum(axis=0) - counts.diagonal()) / others,
        }
        tables = {
            "class_models": pd.DataFrame(models, names),
            "acceptance": pd.DataFrame(counts / sizes[:, None], names, names),
            "class_distances": distances,
            **self._overview(study, labels),
        }
        findings = _findings(tables["acceptance"], accepted, is_member)
        if scarce:
            findings.append(
                Caution(
                    f"The limits of {listing(scarce)} are wide, as the rows are replicates of "
                    "hardly more samples than there are components. Add samples, or take fewer "
                    "components."
                )
            )
        if (extra := study.extra_rows) is not None:
            tables["new_row_accepted"] = new = self.check(extra)
            if len(strangers := new.index[~new.any(axis=1)]):
                findings.append(f"Of the other rows, no class accepts {listing(strangers)}.")
        methods = (
            f"Each class of {quoted(labels.name)} was centred{and_scaled(self.scale)}, and given "
            "its own PCA (Wold 1976). A row was accepted if its T² and its squared prediction "
            f"error were both within limits that together reject {100 * self.alpha:g}% of the "
            "class. A class's own rows were judged by fits without them"
            f"{' or their replicates' * (groups is not None)}."
        )
        if self.n_components is None:
            methods += " Parallel analysis chose the number of components of each."
        if study.blank is not None:
            methods += " Missing cells were estimated within each class's model."
        methods += " The map is a PCA of all the rows, which takes no part in that."
        held = f"{plural(len(names), 'class has', 'classes each have')} a model."
        return Description("SIMCA", methods, tables, findings=findings, held=held)

    def _overview(self, study: Study, labels: pd.Series) -> dict[str, pd.DataFrame]:
        """Return the tables of a map of all the rows."""
        count = min(_MAP_AXES, study.table.source.n_columns)
        pca = PCA(count, scale=self.scale, missing="impute").fit(study.table)
        tables = Held(pca).describe(study).tables
        places = class_places(tables["row_coordinates"].to_numpy(), labels, study)
        return {name: x for name, x in tables.items() if name in _OF_THE_MAP} | places


def _rows_of_class(
    name: Hashable, table: Table, is_member: Array, subjects: Array | None
) -> History:
    rows = replace(as_table(table.dense()[is_member]), columns=table.columns)
    if (n := int(is_member.sum())) < _FEWEST_ROWS:
        raise DataError(
            f"Class {quoted(name)} has {plural(n, 'sample')}, and its model needs {_FEWEST_ROWS}. "
            "Add rows, or leave those out."
        )
    own = np.arange(n) if subjects is None else pd.factorize(subjects[is_member])[0]
    if (count := int(own.max()) + 1) < _FEWEST_SUBJECTS:
        raise DataError(
            f"The rows of class {quoted(name)} are replicates of {plural(count, 'sample')}, and "
            f"its limits need {_FEWEST_SUBJECTS}. Add samples, or leave those rows out."
        )
    return History(rows, None, subjects=own if count < n else None)


def _held_out_excess(monitor: PCAMonitor, rows: History) -> Array:
    trial = clone(monitor.pca_).set_params(n_components=monitor.n_components_)
    held = good_rows.held_out_distances(trial, rows, rows.table, monitor.autocorrelation_, 0)
    return np.asarray(np.max(held.T / [monitor.t2_limit_, monitor.spe_limit_], axis=1))


def _findings(acceptance: pd.DataFrame, accepted: Array, is_member: Array) -> list[str]:
    counts = accepted.sum(axis=1)
    is_right = (accepted == is_member).all(axis=1)
    sentences = [
        f"{percent(is_right.mean())} of the rows are accepted by their own class alone, "
        f"{percent(np.mean(counts > 1))} by several classes, and {percent(np.mean(counts == 0))} "
        "by none."
    ]
    shares = acceptance.to_numpy() * (1 - np.eye(len(acceptance)))
    for place in np.argsort(-shares, axis=None, kind="stable")[:_NAMED]:
        own, model = np.unravel_index(place, shares.shape)
        if shares[own, model] >= _CONFUSED:
            sentences.append(
                f"The model of {quoted(acceptance.index[model])} also accepts "
                f"{percent(shares[own, model])} of {quoted(acceptance.index[own])}."
            )
    return sentences
