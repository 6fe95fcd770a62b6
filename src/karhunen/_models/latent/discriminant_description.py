"""The tables and words of a linear discriminant analysis."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from karhunen._models.latent.classes import Classes, class_labels, classes_of, held_out_codes
from karhunen._results.clouds import by_component, cloud, variance_table
from karhunen._results.description import Description
from karhunen._results.supplementary import category_tables, correlations_with
from karhunen._results.wilks import wilks_finding, wilks_tests
from karhunen._sources.arrays import Array
from karhunen._sources.device import on_host
from karhunen._tables.names import percent, plural, quoted
from karhunen._tables.study import Study

if TYPE_CHECKING:
    from karhunen._models.latent.discriminant import LDA


def describe(model: "LDA", study: Study) -> Description:
    table, k, ridge = study.table, model.n_components_, model.regularization
    names, labels = table.column_labels, class_labels(study.y, table, study.n_rows)
    labels = labels.rename(labels.name if isinstance(labels.name, str) else "class")
    classes = classes_of(table, labels, study.weights, ridge)
    scores, raw = on_host(model._scores(table, k)), model._scalings[:, :k]
    correlations = by_component(correlations_with(scores, table.dense(), study.masses), names)
    shares = study.masses[study.masses > 0]
    within = correlations_with(classes.residuals @ raw, classes.residuals, shares)
    values, g = model._eigenvalues, len(classes.names)
    eigenvalues = variance_table(values, values / (values.sum() or 1))
    found = Description(
        title="Linear discriminant analysis",
        methods=f"The axes separate the {g:,} classes of {quoted(labels.name)}, and the "
        "covariance within the classes divides by the rows less the classes. Prior probabilities "
        f"were {'the shares of the classes' if model.priors is None else 'given'}.",
        tables={
            "eigenvalues": eigenvalues,
            "components": eigenvalues[:k],
            "column_coordinates": correlations,
            "column_correlations": correlations,
            "column_coefficients": by_component(raw, names),
            "column_standardized": by_component(raw * model._spread[:, None], names),
            "column_structure": by_component(within, names),
            "column_class_means": pd.DataFrame(model.means_.T, names, classes.names),
            **cloud("row", study.index, scores, None, study.masses),
            **_class_places(scores, labels, study),
        },
        held=f"{plural(k, 'axis holds', 'axes hold')} "
        f"{percent(eigenvalues['proportion'][:k].sum())} "
        f"of the variance between the {g:,} classes of {quoted(labels.name)}.",
        notes=["Each eigenvalue is an axis's scatter between the classes over that within them."],
    )
    if ridge:
        found.methods += f" A ridge of {ridge:g} was added to the correlations within the classes."
        found.notes.append("With a ridge there are no tests, and the maps overstate the gaps.")
    else:
        tests = wilks_tests(values, classes.within.rank, g - 1, study.sample_size)
        found.tables["wilks_tests"] = tests
        found.findings.append(wilks_finding(tests, "axis", "axes"))
    _add_classification(found, model, classes, labels, study)
    if (extra := study.extra_rows) is not None:
        found.tables |= cloud("supplementary_row", extra.index, model._scores(extra, k), None, None)
        found.tables["new_row_classes"] = model._apply(extra)[["predicted", "probability"]]
    return found


def _class_places(scores: Array, labels: pd.Series, study: Study) -> dict[str, pd.DataFrame]:
    """The axes were chosen to part the classes, so the usual tests of a group do not hold."""
    own = labels.astype("category").to_frame()
    masses, n = study.masses, study.sample_size
    tables = category_tables(scores, study.groups, masses, n, None)
    places = category_tables(scores, own, masses, n, None)
    for name in ("category_coordinates", "category_members"):
        tables[name] = pd.concat([places[name], tables.get(name)])
    return tables | {"groups": own}


def _add_classification(
    found: Description, model: "LDA", classes: Classes, labels: pd.Series, study: Study
) -> None:
    chances, g = model.predict_proba(study.table), len(classes.names)
    used, names = study.masses > 0, classes.names
    rows = {"class": labels, "predicted": names[chances.argmax(axis=1)]}
    rows["probability"] = chances.max(axis=1)
    codes, weights = chances.argmax(axis=1)[used], None
    accuracy = float(study.masses[used] @ (codes == classes.codes))
    found.statistics["training_accuracy"], how = accuracy, "by the model that was fitted on them"
    if study.weights is None:
        codes = held_out_codes(classes, model._priors)
        rows["held_out"], accuracy = names[codes], float(np.mean(codes == classes.codes))
        found.statistics["held_out_accuracy"], how = accuracy, "when each is left out of the fit"
        found.methods += " Accuracy was estimated by leaving out one row at a time."
    else:
        weights = study.weights[used]
    counts = np.bincount(classes.codes * g + codes, weights, g * g).reshape(g, g)
    found.tables |= {
        "confusion": pd.DataFrame(counts, names, names),
        "row_classes": pd.DataFrame(rows, study.index),
        "row_probabilities": pd.DataFrame(chances, study.index, names),
    }
    found.findings.append(
        f"{percent(accuracy)} of the rows are put in the right class {how}; always guessing the "
        f"largest class gives {percent(classes.sizes.max() / classes.sizes.sum())}."
    )
