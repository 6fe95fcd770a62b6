"""The tables and tests of the columns that did not shape the axes."""

import pandas as pd

from karhunen._results.axes import axis_description
from karhunen._results.description import Description
from karhunen._results.group_tests import Geometry, arrow_tests, group_findings, group_tests
from karhunen._results.supplementary import category_tables, variable_tables
from karhunen._roles.study import Study
from karhunen._tables.names import listing, plural


def add_supplementary(found: Description, study: Study) -> None:
    tables = found.tables
    if "row_coordinates" not in tables or tables["row_coordinates"].empty:
        return
    scores, n = tables["row_coordinates"].to_numpy(), study.sample_size
    masses = study.masses if found.masses is None else found.masses
    if study.extra_numbers.shape[1] and "supplementary_column_coordinates" not in tables:
        tables |= variable_tables(scores, study.extra_numbers, masses, n, found.ddof)
    if study.weights is not None:
        tables["row_weights"] = pd.DataFrame({"weight": study.weights}, study.index)
    if study.extra_numbers.shape[1]:
        tables["supplementary_values"] = study.extra_numbers
    if study.groups.shape[1]:
        own = tables.get("groups")  # A method's own groups come first, and so colour the maps.
        tables["groups"] = study.groups if own is None else pd.concat([own, study.groups], axis=1)
        if "category_coordinates" not in tables:
            tables |= category_tables(scores, study.groups, masses, n, found.centre_distances)
    if (description := axis_description(tables)) is not None:
        tables["axis_description"] = description
    if extra := [*study.extra_numbers, *study.groups]:
        found.methods += f" Supplementary columns ({listing(extra)}) did not shape the axes."
    if study.extra_numbers.shape[1] and "supplementary_column_p_value" in tables:
        found.methods += " Supplementary numbers were tested for correlation with each axis."
    if study.groups.shape[1] and "eta2_p_value" in tables:
        found.methods += " On each axis, groups were compared by an F test and by v-tests."
    if found.geometry is not None and study.weights is None:
        _add_tests(found, found.geometry, study)
    if study.extra_rows is not None:
        rows = plural(len(study.extra_rows.index), "supplementary row")
        found.methods += f" The model was fitted without {rows}."


def _add_tests(found: Description, geometry: Geometry, study: Study) -> None:
    if (tests := group_tests(geometry, study.groups)) is not None:
        found.tables["group_tests"] = tests
        found.closing += group_findings(tests)
        count = tests["permutations"].min()
        how = f"with {count} permutations" if count else "with the F distribution"
        found.methods += (
            f" Groups were compared over all dimensions by PERMANOVA (Anderson 2001) {how}, and "
            "their spreads by the distances from their centres (Anderson 2006)."
        )
    if (arrows := arrow_tests(found.tables["row_coordinates"], study.extra_numbers)) is not None:
        found.tables["arrow_tests"] = arrows
        found.methods += (
            " Each number's regression on the first two axes was tested by permutation or, with "
            "very many rows, by F."
        )
