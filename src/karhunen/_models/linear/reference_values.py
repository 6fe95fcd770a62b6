"""Responses that a calibration's other rows contradict, as a mistyped reference value is."""

from typing import Any
from warnings import catch_warnings

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import clone

from karhunen._models.base.warn import collected_warnings
from karhunen._option import Option
from karhunen._roles.study import Study, response_frame
from karhunen._roles.verdicts import Doubt
from karhunen._sources.arrays import reciprocal
from karhunen._tables.names import listing
from karhunen._text import quoted
from karhunen.errors import KarhunenError

_GOOD_FIT = 0.5
"""The share of a response's variance that held-out predictions must explain, to overrule it."""
_FEWEST_ROWS = 12
_FALSE_ALARMS = 0.001
_NAMED = 3


def mistyped(model: Any, study: Study) -> pd.DataFrame:
    """Return the wild responses whose rows a good fit to the others finds ordinary.

    One of those would spoil every prediction. They have the columns `column`, `value`, `predicted`.
    """
    if not len(wild := study.wild_cells) or study.n_rows < _FEWEST_ROWS:
        return wild.iloc[:0]
    y = response_frame(study.y)
    if not len(wild := wild[wild["column"].isin(y.columns.difference(list(study.measured)))]):
        return wild.iloc[:0]
    weights = np.where(study.index.isin(wild.index), 0, study.masses * study.sample_size)
    trial = clone(model).set_params(n_components="cv", cv=10, missing="impute")
    with catch_warnings(action="ignore"), collected_warnings():
        try:
            predicted = trial.fit(study.table, y, weights).predict(study.table.dense())
        except KarhunenError:  # The fit itself will say what is wrong.
            return wild.iloc[:0]
    rows, columns = study.index.get_indexer(wild.index), y.columns.get_indexer(wild["column"])
    errors = trial.cv_errors_[:, columns]
    wild = wild.assign(predicted=predicted[rows, columns])
    margin = (wild["high"] - wild["low"]) / 2
    is_ordinary = wild["predicted"].between(wild["low"] - margin, wild["high"] + margin)
    return wild[is_ordinary & (errors[trial.n_components_] ** 2 < (1 - _GOOD_FIT) * errors[0] ** 2)]


def left_out_doubt(cells: pd.DataFrame) -> Doubt:
    readings = "; ".join(
        f"in row {quoted(label)}, {quoted(cell['column'])} reads {cell['value']:.7g} where the "
        f"other rows predict {cell['predicted']:.4g}"
        for label, cell in cells.iterrows()
    )
    undo = Option("numeric", list(cells["column"].unique()))
    return Doubt(
        f"Left out of the fit, as mistyped: {readings}. Correct it; or, if it is right, pass "
        f"{undo}."
    )


def misfits(observed: pd.DataFrame, predicted: pd.DataFrame, wild: pd.Index) -> list[str]:
    """Name the responses that lie far further from their predictions than normal errors would."""
    errors = (observed - predicted).to_numpy(float)
    errors = np.abs(errors - np.median(errors, axis=0))
    if (n := len(errors)) < _FEWEST_ROWS:
        return []
    # The deviation from the 80% point of the errors, which is as exact as one from half the rows.
    spread = np.quantile(errors, 0.8, axis=0) / special.ndtri(0.9)
    spread = np.maximum(spread, 1e-6 * observed.std().to_numpy())
    excess = (
        errors * reciprocal(spread) / -special.stdtrit(n / 2, _FALSE_ALARMS / (2 * errors.size))
    )
    excess[observed.index.isin(wild)] = 0
    rows, columns = np.nonzero(excess > 1)
    order = np.argsort(-excess[rows, columns], kind="stable")
    sentences = [
        f"In row {quoted(observed.index[i])}, {quoted(observed.columns[j])} reads "
        f"{observed.iat[i, j]:.7g} where the model predicts {predicted.iat[i, j]:.4g}."
        for i, j in zip(rows[order[:_NAMED]], columns[order[:_NAMED]], strict=True)
    ]
    if len(rest := observed.index[rows[order[_NAMED:]]].unique()):
        sentences.append(f"The model is also far off in the rows {listing(rest)}.")
    return sentences
