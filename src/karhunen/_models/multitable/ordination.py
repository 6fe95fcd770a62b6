"""The tables and words of a constrained ordination, in vegan's scaling 2."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from karhunen._models.base import parameters as check
from karhunen._models.multitable.constrained import Constrained
from karhunen._models.multitable.permutation import compact, f_test
from karhunen._models.pca.estimator import PCA
from karhunen._models.pca.options import options_of
from karhunen._models.pca.spectrum import whole_spectrum
from karhunen._option import parameter
from karhunen._results.axes import LEVEL
from karhunen._results.axis_names import AxisNames
from karhunen._results.clouds import by_component, cloud, variance_table
from karhunen._results.description import Description
from karhunen._results.supplementary import correlations_with
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array, reciprocal
from karhunen._tables.names import component_names, listing, percent, plural, quoted
from karhunen._tables.table import as_table
from karhunen._text import listed
from karhunen.errors import DataError

_TESTED_AXES = 10
_TEST_WORK = 10**11
"""Multiplications that the tests of single axes and constraints may take."""
_INFLATED = 20
_RESIDUAL_AXES = 2
_ALIASED = 1e-6


@dataclass(frozen=True)
class _Fit:
    """The training rows again. Matrices are weighted by the roots of the rows' weights."""

    model: Constrained
    table: Array
    roots: Array
    design: Array
    whole: Array
    """The design with every column of every constraint, those that follow from others too."""

    @property
    def freedom(self) -> int:
        return len(self.table) - 1 - int(self.design.shape[1])


def describe(
    model: Constrained, study: Study, title: str, methods: str, unit: Array
) -> Description:
    """`unit` turns the columns' loadings into their scores."""
    constraints, total = model._constraints, model.total_inertia_
    frame, conditions, strata = model._parted(study.y)
    k, names = model.n_components_, study.table.column_labels
    rows, weights = model._centred(study.table)
    rows = model._partial(rows, frame)
    masses, roots, matrix = weights / weights.sum(), np.sqrt(weights), constraints.matrix(frame)
    places, fitted = rows @ model._axes.T, model._fitted_scores(frame)
    scores, reach = places * model._stretch, np.einsum("ij,ij->i", rows, rows)
    rows *= roots[:, None]
    design = matrix[:, constraints.used] * roots[:, None]
    fit = _Fit(model, rows, roots, design, matrix * roots[:, None])
    loadings, eigenvalues = model._axes.T * np.sqrt(model._spectrum[:k]), model._spectrum
    spread = reciprocal(np.einsum("ij,ij->j", rows, rows))[:, None]
    agreement = np.diag(correlations_with(scores, fitted, masses))
    tables = {
        "eigenvalues": variance_table(eigenvalues, eigenvalues / total),
        "components": variance_table(eigenvalues[:k], eigenvalues[:k] / total),
        "column_coordinates": by_component(loadings * unit[:, None], names),
        "column_cos2": by_component(loadings**2 * spread, names),
        "column_contributions": by_component(model._axes.T**2, names),
        **cloud("row", study.index, places, reach, masses),
        "row_coordinates": by_component(scores, study.index),
        "row_fitted_coordinates": by_component(fitted, study.index),
        "fitted_correlations": by_component(agreement[None], ["correlation"]),
        **_constraint_tables(fit, matrix, fitted, masses),
        **_residual_tables(fit, study, unit),
    }
    r2 = min(float(eigenvalues.sum()) / total, 1.0)
    found = Description(title, methods, tables, {"total_inertia": total, "r2": r2}, masses=masses)
    found.methods += (
        f" The constraints were {listing(constraints.columns[len(conditions) :], 20)}. Scores are "
        "in scaling 2, and those of the rows come from the table itself (WA scores)."
    )
    after = ""
    if conditions:
        share = found.statistics["conditioned_r2"] = 1 - float(np.sum(rows**2)) / total
        found.methods += f" The effects of {listing(conditions, 20)} were partialled out first."
        after = f", beyond the {percent(share)} that {listing(conditions)} can"
    if constraints.coding.columns:
        found.notes.append(
            f"Constraints taken as categories: {listing(constraints.coding.columns)}."
        )
    inflation = tables["constraint_inflation"]["vif"]
    if len(inflated := inflation.index[inflation > _INFLATED]):
        found.notes.append(
            f"Nearly collinear, with variance inflation over {_INFLATED}: {listing(inflated)}. "
            "Their separate effects cannot be told apart."
        )
    _add_extra_rows(found, model, study)
    found.findings.append(
        f"The constraints explain {percent(r2)} of the variation in the table{after}."
    )
    if fit.freedom > 0 and model.n_permutations:
        _add_tests(found, fit, fitted, strata)
    found.findings += _gradients(tables, model._method.axis_names) if design.shape[1] > 1 else []
    found.n_axes = len(found.tables["eigenvalues"])
    return found


def _constraint_tables(
    fit: _Fit, matrix: Array, fitted: Array, masses: Array
) -> dict[str, pd.DataFrame]:
    constraints = fit.model._constraints
    names, count = constraints.names, len(constraints.numbers)
    is_own = constraints.owners >= len(fit.model._conditions)
    correlations = correlations_with(fitted, matrix, masses)
    triangle = np.asarray(np.linalg.qr(fit.design, "r"))
    inflation = np.sum(np.linalg.inv(triangle) ** 2, axis=1) * np.sum(triangle**2, axis=0)
    tables = {
        "constraint_coordinates": by_component(correlations[:count], names[:count])[is_own[:count]],
        "constraint_coefficients": by_component(
            fit.model._slopes * fit.model._stretch, names[constraints.used]
        ),
        "constraint_inflation": pd.DataFrame({"vif": inflation}, names[constraints.used]),
    }
    if is_own[count:].any():
        varies = (constraints.standardiser.gain[count:] > 0) & is_own[count:]
        members = (matrix[:, count:][:, varies] > 0) * masses[:, None]
        centres = members.T @ fitted / members.sum(axis=0)[:, None]
        tables["constraint_centroids"] = by_component(centres, names[count:][varies])
    return tables


def _residual_tables(fit: _Fit, study: Study, unit: Array) -> dict[str, pd.DataFrame]:
    """The PCA of what the constraints leave, in the same scaling."""
    total, basis = fit.model.total_inertia_, np.linalg.qr(fit.design)[0]
    residuals = as_table(fit.table - basis @ (basis.T @ fit.table))
    settings = options_of(PCA(center=False, ddof=0), residuals).settings
    whole = whole_spectrum(residuals.source, settings)
    values = whole.deviations[: max(fit.freedom, 0)] ** 2 * study.n_rows
    if not len(values := values[values > 1e-24 * total]):
        return {}
    axes, lengths = whole.axes[: len(values)][:_RESIDUAL_AXES], np.sqrt(values[:_RESIDUAL_AXES])
    scores = residuals.dense() @ axes.T / lengths * fit.model._row_length(total, study.n_rows)
    labels = [f"RES{number}" for number in range(1, len(values) + 1)]
    columns = pd.DataFrame(axes.T * lengths * unit[:, None], study.table.column_labels)
    rows = pd.DataFrame(scores / fit.roots[:, None], study.index)
    return {
        "residual_eigenvalues": variance_table(values, values / total).set_axis(labels),
        "row_residual_coordinates": rows.set_axis(labels[: len(axes)], axis=1),
        "column_residual_coordinates": columns.set_axis(labels[: len(axes)], axis=1),
    }


def _add_extra_rows(found: Description, model: Constrained, study: Study) -> None:
    if (extra := study.extra_rows) is None:
        return
    if model._conditions and (study.extra_y is None or study.extra_y.isna().any(axis=None)):
        found.notes.append("The supplementary rows lack conditions, and so were not placed.")
        return
    rows = model._partial(model._centred(extra, is_new=True)[0], study.extra_y)
    places, reach = rows @ model._axes.T, np.einsum("ij,ij->i", rows, rows)
    found.tables |= cloud("supplementary_row", extra.index, places, reach, None)
    found.tables["supplementary_row_coordinates"] *= model._stretch
    fitted = np.full(places.shape, np.nan)
    if study.extra_y is not None and (known := study.extra_y.notna().all(axis=1).to_numpy()).any():
        try:
            fitted[known] = model._fitted_scores(study.extra_y[known])
        except DataError as error:
            found.notes.append(f"The supplementary rows have no fitted scores. {error}")
        else:
            found.tables["supplementary_row_fitted_coordinates"] = by_component(fitted, extra.index)


def _add_tests(found: Description, fit: _Fit, fitted: Array, strata: Array | None) -> None:
    model, total = fit.model, float(np.sum(fit.table**2))
    count, seed = model.n_permutations, check.seed(model.random_state)
    table, constant = compact(fit.table), fit.roots[:, None]
    noise = max(total - float(model._spectrum.sum()), 0.0) / fit.freedom

    def test(given: Array, tested: Array, is_axis: bool = False) -> dict[str, float]:
        if not tested.shape[1]:
            return {"df": 0, "inertia": 0, "pseudo_f": np.nan, "p_value": np.nan}
        basis = np.linalg.qr(np.c_[constant, given])[0]
        inertia, p = f_test(table, fit.roots, basis, tested, is_axis, count, seed, strata)
        freedom = 1 if is_axis else tested.shape[1]
        ratio = inertia / freedom / noise if noise > 1e-15 * total else np.inf
        return {"df": freedom, "inertia": inertia, "pseudo_f": ratio, "p_value": p}

    given, own = fit.design[:, model._is_given], fit.design[:, ~model._is_given]
    overall = test(given, own)
    tests = {"all constraints": overall}
    found.statistics |= {name: overall[name] for name in ("pseudo_f", "p_value")}
    within = "" if strata is None else f", within {plural(strata.max() + 1, 'stratum', 'strata')}"
    found.methods += (
        f" Significance was tested with {plural(count, 'permutation')} of the rows{within}."
    )
    p = overall["p_value"]
    verdict = "more than" if p <= LEVEL else "no more than could come by"
    found.findings.append(
        f"That is {verdict} chance (pseudo-F {overall['pseudo_f']:.3g}, p = {p:.3g} in "
        f"{plural(count, 'permutation')})."
    )
    rank, axes = fit.design.shape[1], min(model.n_components_, _TESTED_AXES)
    if count * len(table) * rank * (table.shape[1] + 10 * rank) * (axes + 1) > _TEST_WORK:
        found.notes.append(
            "Single axes and constraints were not tested, which would take long at this size. "
            f"Lower {parameter('n_permutations')} to have them tested."
        )
    else:
        # Each axis is tested given the earlier ones (Legendre, Oksanen and ter Braak 2011).
        basis = np.linalg.qr(np.c_[given, own])[0]
        free = basis[:, given.shape[1] :]
        turned = free @ np.linalg.qr(free.T @ (fitted * constant), mode="complete")[0]
        worst = 0.0
        for j, name in enumerate(component_names(axes)):
            tests[name] = test(np.c_[given, turned[:, :j]], turned[:, j:], is_axis=True)
            worst = tests[name]["p_value"] = max(worst, tests[name]["p_value"])
        names, first = (
            pd.Index(model._constraints.columns, tupleize_cols=False),
            len(model._conditions),
        )
        alone = [test(*_given_the_others(fit, basis, j)) for j in range(first, len(names))]
        found.tables["constraint_tests"] = pd.DataFrame(alone, names[first:])
        if len(alone) > 1 and p <= LEVEL:
            found.findings.append(_passing(found.tables["constraint_tests"]))
    found.tables["permutation_tests"] = pd.DataFrame(tests.values(), list(tests))


def _passing(tests: pd.DataFrame) -> str:
    """Say which constraints explain something that the others do not."""
    passed = tests[tests["p_value"] <= LEVEL].sort_values(
        ["p_value", "inertia"], ascending=[True, False]
    )
    if passed.empty:
        return "No single constraint adds to the others at the 5% level: their effects overlap."
    named = listed([f"{quoted(x)} (p = {p:.3g})" for x, p in passed["p_value"].items()], 8)
    said = f"Given the others, the constraints that pass their own tests are {named}."
    failed = tests.index.difference(passed.index, sort=False)
    return f"{said} Not shown to add anything: {listing(failed)}." if len(failed) else said


def _given_the_others(fit: _Fit, basis: Array, constraint: int) -> tuple[Array, Array]:
    """Split the model's basis into all that the other constraints span, and what this one adds.

    A level that two factors share then belongs to neither, whichever comes first.
    """
    others = basis.T @ fit.whole[:, fit.model._constraints.owners != constraint]
    if not others.size:
        return basis[:, :0], basis
    left, sizes, _ = np.linalg.svd(others)
    rank = int(np.sum(sizes > _ALIASED * sizes[0]))
    return basis @ left[:, :rank], basis @ left[:, rank:]


def _gradients(tables: dict[str, pd.DataFrame], say: AxisNames) -> list[str]:
    """Say which constraint each of the first axes follows, unless the axis has failed its test."""
    sentences, tests = [], tables.get("permutation_tests", pd.DataFrame({"p_value": []}))["p_value"]
    for axis, correlations in tables["constraint_coordinates"].iloc[:, :2].items():
        is_real = not tests.reindex(["all constraints", axis]).gt(LEVEL).any()
        if is_real and correlations.abs().max() >= 0.5:
            name = correlations.abs().idxmax()
            sentences.append(
                f"Among the numeric constraints, {say(axis)} follows {quoted(name)} most closely "
                f"(correlation {correlations[name]:.2f})."
            )
    return sentences
