"""A PCA of each window of a series."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from karhunen._analysis.analyze import build_result, recommend_count
from karhunen._analysis.readying import ready_study
from karhunen._linalg.routes.windows import Spectra, Windows
from karhunen._messages import Caution, Option, as_text, collected_warnings, percent, plural, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.protocol import clone
from karhunen._models.pca.pca import PCA, Held
from karhunen._results.description import Description, and_scaled, scaling_note, variance_table
from karhunen._results.result import Result
from karhunen._roles.study import Roles, Study
from karhunen._sources.arrays import Array, reciprocal, result_type
from karhunen._sources.memory import reserve
from karhunen._tables.names import by_component
from karhunen._tables.preprocessing.recipe import requested_steps
from karhunen._tables.preprocessing.steps import describe_steps, without_conditions
from karhunen._tables.times import strict_order
from karhunen.errors import DataError, ParameterError

_FEWEST_ROWS = 3


def rolling(table: Any, model: PCA | None = None, window: int = 250, step: int = 1) -> Result:
    """Follow a PCA through time, with a fit of each window of consecutive rows.

    Any dates put the rows in order, and the columns get their roles as in `analyze`. Each axis is
    matched in order and sign to the one before it, so its eigenvalue may cross another's.

    Parameters
    ----------
    table : frame or array
    model : PCA
        It is cloned. By default a standardised one, of the count recommended for all the rows.
    window : int
        The rows in each window.
    step : int
        The rows from one window to the next. The last window ends with the last row.

    Returns
    -------
    Result
        `window_eigenvalues` and `window_shares` have a row for each window, under the label of its
        last row, and `window_axes` one for each column in each. The model is that of all the rows.

    Notes
    -----
    Each window has its own centring and scaling, and the accuracy of a fit of its own.

    The steps "diff" and "logdiff" need the series in memory, and without dates they follow the
    table's order. A fit and `transform` then have one row fewer, and `apply` leaves the earliest
    row blank. A blank cell makes two changes blank. An analysis skips a wholly empty row, such as a
    holiday.

    Examples
    --------
    >>> import numpy as np, karhunen as kh
    >>> X = np.random.default_rng(0).normal(size=(300, 4))
    >>> kh.rolling(X, kh.PCA(2), window=100, step=50).tables["window_eigenvalues"].shape
    (5, 2)
    """
    chosen = PCA(scale=True) if model is None else model
    return rolling_with(table, chosen, Roles(), window, step, model is None)


def rolling_with(
    table: Any, model: Any, roles: Roles, window: int, step: int, recommend: bool
) -> Result:
    """Do what `rolling` does, given the roles. With `recommend`, the count is chosen here."""
    window, step = check.whole("window", window, _FEWEST_ROWS), check.whole("step", step)
    if not isinstance(model, PCA) or model.rotation or model.scale == "binomial":
        raise ParameterError("Windows need a kh.PCA, without a rotation or binomial scaling.")
    if model.forgetting_factor != 1 or roles.n_samples is not None:
        raise ParameterError("Windows need rows that count alike: no matrix, and no forgetting.")
    model = clone(model)
    study = ready_study(table, model, replace(roles, is_timed=True))
    if study.n_rows < window:
        raise DataError(
            f"The table has {plural(study.n_rows, 'row')} to analyse, and a window of {window:,} "
            f"needs as many. Give a shorter {Option('window').label}."
        )
    if choice := recommend and recommend_count(model, study, True):
        model.n_components = max(choice.recommended, 1)
    with collected_warnings() as warnings:
        model._learn_study(study)
        order = strict_order(study.times, study.index)
        windows = _windows(model, study, order, window, step)
        spectra = _along_model(windows.solve(), Held(model).axes)
        if (worst := spectra.errors.max()) > (wanted := Held(model).decomposition.info.tolerance):
            warn(f"A window reached a relative error of {worst:.1e}, where {wanted:g} was wanted.")
    ends = order[np.array(windows.starts) + window - 1]
    description = _describe(model, study, spectra, ends, windows)
    description.notes += dict.fromkeys(
        [*map(Caution, warnings), *([choice.reason] if choice else [])]
    )
    return build_result(model, study, description)


def _windows(model: PCA, study: Study, order: Array, length: int, step: int) -> Windows:
    held = Held(model)
    if held.decomposition.dtype.kind == "c":
        raise DataError("Complex data not supported in windows. Split it into its two parts.")
    cells = held.completed(study.table).dense()[order]
    weights = np.ones(len(cells)) if study.weights is None else study.weights[order]
    count = min(model.n_components_, length - held.options.settings.center)
    if not count or (isinstance(model.n_components, int) and count < model.n_components):
        raise ParameterError(
            f"A window of {length:,} rows cannot have {plural(model.n_components_, 'component')}."
        )
    size = 40 * count * (cells.shape[1] + count) * (len(cells) - length + step) // step
    reserve(size, "The axes of every window", "Take a longer step, or fewer components.")
    settings = replace(held.options.settings, n_components=count, solver="auto")
    settings = replace(settings, fills_mean=False, given_scale=None)
    cells = cells if cells.dtype.kind in "iu" else cells.astype(result_type(cells.dtype))
    return Windows(cells, weights, length, step, count, settings)


def _along_model(spectra: Spectra, axes: Array) -> Spectra:
    """Point each series of axes the way of the model's, on the whole."""
    agreement = np.einsum("wkp,kp->k", spectra.axes, axes[: spectra.axes.shape[1]])
    return spectra._replace(axes=spectra.axes * np.where(agreement < 0, -1, 1)[:, None])


def _describe(
    model: PCA, study: Study, spectra: Spectra, ends: Array, windows: Windows
) -> Description:
    labels, names = study.index[ends], study.table.column_labels
    shares = by_component(spectra.values * reciprocal(spectra.totals)[:, None], labels)
    axes = by_component(spectra.axes.mT.reshape(-1, windows.count), labels.repeat(len(names)))
    axes.insert(
        0, "column", pd.Categorical.from_codes(np.tile(range(len(names)), len(ends)), names)
    )
    whole = variance_table(model.explained_variance_, model.explained_variance_ratio_)
    tables = {
        "window_eigenvalues": by_component(spectra.values, labels),
        "window_shares": shares,
        "window_axes": axes,
        "components": whole,
        "eigenvalues": whole,
        "column_coordinates": by_component(model.loadings_, names),
    }
    if study.times is not None:
        tables["window_times"] = study.times.iloc[ends].set_axis(labels).to_frame("time")
    first, steps = shares.iloc[:, 0], without_conditions(requested_steps(model._schema.steps))
    findings = [
        f"In {plural(len(ends), 'window')} of {windows.length:,} rows, PC1 holds from "
        f"{percent(first.min())} of the variance (in that up to {as_text(first.idxmin())}) to "
        f"{percent(first.max())} (up to {as_text(first.idxmax())})."
    ]
    notes = [scaling_note(model.scale)]
    if study.blank is not None or any(each.rule.learns for each in model._schema.steps):
        notes.append("Blanks and steps were settled from all the rows, later ones included.")
    methods = f"The columns were first preprocessed: {describe_steps(steps)}. " * bool(steps)
    methods += (
        f"A window of {windows.length:,} rows moved on by {windows.step:,} at a time. In each, the "
        f"columns were {'centred' if model.center else 'left uncentred'}{and_scaled(model.scale)}. "
        "Each axis was matched in order and sign to the one most like it in the window before."
    )
    return Description("Rolling principal component analysis", methods, tables, {}, notes, findings)
