"""The tables and words of PLS with a response of classes: PLS-DA."""

from typing import Any

import numpy as np
import pandas as pd

from karhunen._messages import percent, plural, quoted
from karhunen._models.base import parameters as check
from karhunen._models.base.response import class_labels, group_codes
from karhunen._models.linear import class_tests, regression
from karhunen._models.linear.class_tests import Fold
from karhunen._results.description import Description
from karhunen._results.supplementary_columns import class_places
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array
from karhunen._sources.memory import fits
from karhunen._statistics.axis_tests import LEVEL
from karhunen._statistics.wilks import p_words

_USUAL_FOLDS = 10
_MOST_TESTED = 10
"""Components, unless more were chosen."""


def describe_classes(model: Any, study: Study) -> Description:
    description: Description = model._describe_components(study)
    description.title = "Partial least squares discriminant analysis"
    labels = class_labels(study.y, study.table, study.n_rows)
    labels = labels.rename(labels.name if isinstance(labels.name, str) else "class")
    names, tables = model.classes_, description.tables
    codes, responses = pd.Index(names).get_indexer(labels), model._predicted(study.table)[0]
    scaled = "standardised" if model.scale else "centred"
    description.methods += (
        f" The response was a {scaled} indicator of each of the {len(names):,} classes of "
        f"{quoted(labels.name)}, and a row was given the class of its largest prediction."
    )
    model._describe_count(description, study)
    classes = pd.DataFrame({"class": labels, "predicted": names[responses.argmax(axis=1)]})
    tables |= {
        "coefficients": model._coefficient_table(study),
        "row_classes": classes,
        "class_responses": pd.DataFrame(responses, study.index, names),
        **class_places(tables["row_coordinates"].to_numpy(), labels, study),
    }
    description.statistics["training_accuracy"] = study.masses @ (responses.argmax(1) == codes)
    if fits(64 * study.n_rows * study.table.source.n_columns * _USUAL_FOLDS) and len(codes) > 3:
        _add_held_out(description, model, study, codes)
    else:
        description.notes.append("The table could not be cross-validated, for its size.")
    if (extra := study.extra_rows) is not None:
        tables["new_row_classes"] = new = model._apply(extra)[["predicted"]]
        description.findings += new.attrs.get("notes", [])
        given = None if study.extra_y is None else pd.DataFrame(study.extra_y).iloc[:, 0]
        if given is not None and (is_known := given.notna().to_numpy()).any():
            is_right = (given.to_numpy() == new["predicted"].to_numpy())[is_known]
            description.statistics["test_accuracy"] = float(is_right.mean())
            description.findings.append(
                f"Of {plural(len(is_right), 'new row')}, {percent(is_right.mean())} are put in "
                "the right class."
            )
    return description


def _add_held_out(description: Description, model: Any, study: Study, codes: Array) -> None:
    """Add the held-out confusion table and the permutation test."""
    names, k, is_scaled = model.classes_, model.n_components_, bool(model.scale)
    g, weights, groups = len(names), study.masses * study.sample_size, model._fold_groups(study)

    def folds_for(cv: Any) -> tuple[list[Fold], str]:
        made = regression.make_folds(cv, codes[:, None], groups, study.table, model.random_state)
        folds = []
        for split in made.splits:
            seen = weights * np.bincount(split[0], minlength=len(codes))
            cells = model._rows_for_fold(study, seen).dense()
            folds.append(Fold.of(cells, weights, split, model.scale))
        return folds, made.words

    folds, words = folds_for(model.cv)
    indicators = np.eye(g)[codes]
    responses = class_tests.held_out_responses(folds, indicators, k, is_scaled)
    used = ~np.isnan(responses[:, 0]) & (weights > 0)
    held, own = responses[used].argmax(axis=1), weights[used]
    counts = np.bincount(codes[used] * g + held, own, g * g).reshape(g, g)
    accuracy = float(counts.trace() / counts.sum())
    misses, spread = (
        own @ (indicators[used] - x) ** 2 for x in (responses[used], study.masses @ indicators)
    )
    q2 = float(1 - misses.sum() / spread.sum())
    description.tables["confusion"] = pd.DataFrame(
        counts if study.weights is not None else counts.round().astype(int), names, names
    )
    description.tables["row_classes"]["held_out"] = pd.Series(names[held], study.index[used])
    description.statistics |= {"held_out_accuracy": accuracy, "q2": q2}
    description.methods += f" Accuracy was estimated by cross-validation over {words}."
    description.findings.append(
        f"{percent(accuracy)} of the rows are put in the right class when held out (Q² {q2:.2f}); "
        f"always guessing the largest class gives {percent(counts.sum(1).max() / counts.sum())}."
    )
    if study.weights is not None or study.follows_response:
        why = "With weights" if study.weights is not None else "After a step that saw the classes"
        description.notes.append(f"{why}, there is no permutation test.")
        return
    # Folds that were made with an eye on the classes would favour their true order.
    folds = folds if check.is_whole(model.cv) else folds_for(_USUAL_FOLDS)[0]
    most = max(min(_MOST_TESTED, *(len(fold.squares) for fold in folds)), 1)
    tried = range(1, most + 1) if model._folds or not k else range(k, k + 1)
    units = None if groups is None else group_codes(groups, study.index)
    seed = check.seed(model.random_state)
    if not (test := class_tests.permutation_test(folds, codes, units, tried, is_scaled, seed)):
        description.notes.append("The rows are too many to shuffle, and so there is no such test.")
        return
    description.statistics["p_value"], count = test
    verdict = "Shuffled classes seldom do as well"
    if test[0] > LEVEL:
        verdict = "Shuffled classes often do as well, so any gaps on the map may be chance"
    description.findings.append(f"{verdict} ({p_words(test[0])}, by {count} permutations).")
    description.methods += (
        f" The held-out Q² was compared with that of {count} permutations of the classes"
        f"{', which kept to the groups' * (units is not None)}."
    )
