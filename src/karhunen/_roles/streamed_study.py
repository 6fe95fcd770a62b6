"""An Arrow stream as `analyze` takes it: a frame if that fits in memory, and otherwise blocks."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from karhunen._messages import listing
from karhunen._roles.guesses import label_column
from karhunen._roles.study import Needs, Roles
from karhunen._sources.arrays import result_type
from karhunen._sources.memory import available, reserve
from karhunen._tables.arrow_columns import KEY_NAME, index_columns, number_type
from karhunen._tables.arrow_rows import ArrowRows, check_repeats, open_rows, whole_rows
from karhunen._tables.arrow_source import ArrowSource, Numbers
from karhunen._tables.names import as_names, is_given_by_name, select_columns
from karhunen._tables.vectors import vector_names
from karhunen.errors import DataError

_COPIES = 8
"""Of a frame, in the course of an analysis."""


def read_stream(data: Any, roles: Roles, needs: Needs) -> tuple[Any, Roles]:
    """Return a stream's rows, and the roles. Beside embeddings, columns only describe the rows."""
    rows = whole_rows(data) if needs.takes_text else open_rows(data, available() // _COPIES)
    named = []
    for what, given in (("y", roles.y), ("weights", roles.weights), ("groups", roles.fold_groups)):
        # A long list of text is each row's class.
        if is_given_by_name(given) and len(as_names(given)) <= rows.head.num_columns:
            named += as_names(given)
        elif given is not None:
            check_repeats(data, what)
    spread = [x for name, length in rows.vectors.items() for x in vector_names(name, length)]
    names = [name for name in rows.head.column_names if name not in rows.vectors]
    asked = select_columns([*roles.columns, *roles.include, *roles.numeric], [*names, *spread])
    if rows.is_whole:
        passive = [x for x in names if spread and x not in asked and not needs.takes_text]
        return rows.frame(), replace(roles, passive=(*roles.passive, *passive))
    named += [*roles.supplementary, *[roles.labels] * (roles.labels is not None)]
    describing = {*select_columns(named, names), *index_columns(rows.head.schema)}
    measured = [
        field.name
        for field in rows.head.schema
        if field.name in rows.vectors
        or (field.name not in describing and _is_measured(field, asked, bool(spread)))
    ]
    if not measured:
        raise DataError(f"The table has no numeric column to analyse, only {listing(names)}.")
    single = [x for x in names if not pa.types.is_nested(rows.head.schema.field(x).type)]
    excluded = select_columns(roles.exclude, [*names, *spread])
    others = [x for x in single if x not in measured and (x not in excluded or x in describing)]
    roles = replace(roles, exclude=tuple(x for x in excluded if x in (*measured, *spread)))
    return _described_source(rows, measured, others, roles)


def _is_measured(field: pa.Field, asked: list[Hashable], has_vectors: bool) -> bool:
    if (dtype := number_type(field.type)) is None or field.name in asked:
        return field.name in asked
    return not (has_vectors or (dtype.kind in "iu" and KEY_NAME.fullmatch(field.name)))


def _described_source(
    rows: ArrowRows, measured: list[str], others: list[str], roles: Roles
) -> tuple[ArrowSource, Roles]:
    """Return the measured columns in blocks, with the others in memory from the same pass."""
    numbers, kept, size = Numbers(rows, measured), [], 0

    def keep(batch: pa.RecordBatch) -> None:
        nonlocal size
        kept.append(batch.select(others).take(pa.arange(0, len(batch))))  # A slice holds the rest.
        size += kept[-1].nbytes
        reserve(4 * size, f"Holding {listing(others)}", "Exclude those that are not needed.")

    n_rows = sum(len(block.values) for block in numbers.blocks(keep if others else None))
    about = pd.DataFrame(index=pd.RangeIndex(n_rows))
    if others:
        about = ArrowRows(rows.name, pa.Table.from_batches(kept)).frame()
    note = (
        "The table is too large for memory, so it was read in blocks, and its columns of numbers "
        "were not examined for totals or for codes of classes."
    )
    source = ArrowSource(
        numbers.blocks,
        len(numbers.labels),
        result_type(numbers.dtype),
        n_rows,
        numbers.labels,
        about_rows=about,
        notes=[note],
    )
    labels = label_column(about, roles.labels) if others else None
    return source, replace(roles, labels=labels)
