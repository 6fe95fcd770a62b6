"""A sample sheet joined to the table that it describes."""

from collections.abc import Hashable
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd

from karhunen._messages import listing, plural
from karhunen._roles.guesses import label_column
from karhunen._roles.pairing import (
    PAIRED_IN_ORDER,
    Key,
    best_match,
    keys_of,
    order_by_shared_columns,
    overlap,
)
from karhunen._roles.study import Roles
from karhunen._roles.transposing import transpose_table
from karhunen._tables.attached import (
    LABELS,
    MEASURED,
    attach,
    attach_conventions,
    attached,
    conventions_of,
    with_notes,
)
from karhunen._tables.categories import level_text
from karhunen._tables.frames import as_pandas
from karhunen._tables.genotypes import FAMILY_AND_MEMBER
from karhunen._tables.names import check_distinct
from karhunen._tables.table import as_frame
from karhunen.errors import DataError, ParameterError

_KEY_COLUMNS = 12


def join_samples(data: object, roles: Roles) -> tuple[pd.DataFrame, Roles]:
    """Return the table with the sheet's columns added, and roles that keep them passive."""
    samples = roles.samples.to_frame() if isinstance(roles.samples, pd.Series) else roles.samples
    if (sheet := as_pandas(samples)) is None:
        raise ParameterError("samples must be a frame, with a row for each sample.")
    check_distinct(sheet.columns)
    frame = as_frame(data)
    check_distinct(frame.columns)
    sheet = _keyed_by_family(sheet, frame)
    chosen = roles.labels if roles.labels in frame.columns else None
    ours, theirs = label_column(frame, chosen), label_column(sheet, None)
    if chosen is None:
        rows = list(keys_of(frame, [ours, theirs], repeats=True))
    else:
        rows = [Key.of(chosen, frame[chosen])]
    keys = list(keys_of(sheet, [theirs, ours]))
    match = best_match(rows, keys)
    across = best_match([Key.of(None, frame.columns)], keys)
    has_headings = isinstance(frame.columns[-1], str)
    if across and has_headings and (match is None or overlap(*across) > overlap(*match)):
        frame = transpose_table(
            frame, chosen, int(np.argmax(across[0].labels.isin(across[1].labels)))
        )
        match = best_match([Key.of(frame.index.name, frame.index)], keys)
        note = "The table was transposed, as the sample sheet names its columns."
        frame = with_notes(frame.reset_index(), frame, note)
    if match is None and not sheet.index.equals(frame.index) and _have_same_numbers(sheet, frame):
        match = Key.of(None, frame.index), Key.of(None, sheet.index)
    passive: tuple[Hashable, ...] = ()
    is_whole = match and match[1].labels.is_unique
    if not is_whole and (shared := order_by_shared_columns(frame, sheet)):
        beside = sheet.iloc[shared[1]].drop(columns=shared[0])
        notes = [f"The sample sheet was joined by {listing(shared[0])}."]
    elif match is None:
        beside, notes = _join_in_order(sheet, frame, rows, keys)
    else:
        beside, notes = _join_by_key(sheet, frame, *match)
        is_label = match[0].column is not None and match[0].labels.is_unique
        roles = replace(roles, labels=match[0].column) if is_label else roles
        passive = () if is_label else (match[0].column,)
    beside = beside.rename(columns=lambda x: f"{x} (samples)" if x in frame.columns else x)
    notes = [f"Sample sheet: {note}" for note in sheet.attrs.get("notes", ())] + notes
    joined = with_notes(pd.concat([frame, beside.set_axis(frame.index)], axis=1), frame, *notes)
    for key in (LABELS, MEASURED):
        attach(joined, key, attached(sheet, key))
    of_sheet = conventions_of(sheet)
    codes = {name: of_sheet.codes_of(name) for name in beside.columns}
    kinds = {name: kind for name, kind in of_sheet.kinds.items() if name in beside.columns}
    attach_conventions(joined, conventions_of(frame).with_codes(codes).with_kinds(kinds))
    return joined, replace(roles, samples=None, passive=(*passive, *beside.columns))


def _keyed_by_family(sheet: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
    """Give the table's labels to a sheet that names samples as PLINK does, by FID and IID."""
    headings = {str(name).lstrip("#").upper(): name for name in sheet.columns}
    if frame.index.name == FAMILY_AND_MEMBER and not {"FID", "IID"} <= set(headings):
        headings |= _family_headings(sheet, frame.index)
    if frame.index.name not in ("IID", FAMILY_AND_MEMBER) or "IID" not in headings:
        return sheet
    labels = sheet[headings["IID"]].map(level_text)
    is_joined = frame.index.name != "IID"
    if "FID" in headings:
        pairs = sheet[headings["FID"]].map(level_text) + "_" + labels
        full_names = frame.index if is_joined else frame["FID"] + "_" + frame.index
        if is_joined or pairs.isin(full_names).any():  # Otherwise one side has no real families.
            known = dict(zip(full_names, frame.index, strict=True))
            labels = pairs.map(lambda pair: known.get(pair, pair))
    elif is_joined:
        raise DataError(
            "The samples' IIDs repeat in other families, so the sample sheet needs their FIDs too. "
            "Add a column FID."
        )
    rest = sheet.drop(columns=[headings[x] for x in ("FID", "IID") if x in headings])
    return rest.set_axis(pd.Index(labels, name=frame.index.name))


def _family_headings(sheet: pd.DataFrame, labels: pd.Index) -> dict[str, Hashable]:
    """Return the two columns that hold FID and IID, under whatever headings."""
    texts = {name: sheet[name].map(level_text) for name in sheet.columns[:_KEY_COLUMNS]}
    for family, member in permutations(texts, 2):
        pairs = texts[family] + "_" + texts[member]
        if pairs.isin(labels).sum() > min(len(sheet), len(labels)) / 2:
            return {"FID": family, "IID": member}
    return {}


def _join_by_key(
    sheet: pd.DataFrame, frame: pd.DataFrame, ours: Key, theirs: Key
) -> tuple[pd.DataFrame, list[str]]:
    """Return the sheet's row for each row of the table."""
    written = sheet.index if theirs.column is None else pd.Index(sheet[theirs.column])
    cells = sheet if theirs.column is None else sheet.drop(columns=theirs.column)
    is_copy = cells.astype(str).assign(**{"": theirs.labels}).duplicated().to_numpy()
    is_used = ~written.isna() & ~is_copy
    keys, written = theirs.labels[is_used], written[is_used]
    if not keys.is_unique:
        repeated = listing(written[keys.duplicated()].unique())
        raise DataError(
            f"The sample sheet repeats {repeated} in its {theirs.place}, with different details. "
            "Give each sample one row."
        )
    places = keys.get_indexer(ours.labels)
    notes = [f"The sample sheet was joined by its {theirs.place}."]
    if (places < 0).any():
        labels = frame.index if ours.column is None else frame[ours.column]
        notes.append(
            f"The sample sheet lacks {plural(int(np.sum(places < 0)), 'row')} of the table, "
            f"analysed all the same: {listing(labels[places < 0], 10)}."
        )
    if len(spare := written[~keys.isin(ours.labels)]):
        notes.append(
            f"The table lacks {len(spare):,} of the sheet's samples: {listing(spare, 10)}."
        )
    return cells[is_used].reset_index(drop=True).reindex(places), notes


def _have_same_numbers(sheet: pd.DataFrame, frame: pd.DataFrame) -> bool:
    """Whether the table's rows were picked or reordered from those that the sheet describes."""
    are_ranges = isinstance(sheet.index, pd.RangeIndex) and isinstance(frame.index, pd.RangeIndex)
    return not are_ranges and bool(frame.index.isin(sheet.index).all())


def _join_in_order(
    sheet: pd.DataFrame, frame: pd.DataFrame, rows: list[Key], keys: list[Key]
) -> tuple[pd.DataFrame, list[str]]:
    """Pair the rows in their order, if one of the tables has nothing to name them by."""
    has_labels = (
        label_column(each, None) is not None or not isinstance(each.index, pd.RangeIndex)
        for each in (sheet, frame)
    )
    if len(sheet) == len(frame) and not all(has_labels):
        return sheet, [PAIRED_IN_ORDER]
    theirs, ours = (listing(each[0].labels, 3) if each else "nothing" for each in (keys, rows))
    raise DataError(
        f"The sample sheet names {theirs}, and the table's rows are named by {ours} and its "
        f"columns by {listing(frame.columns, 3)}. Give the samples the same names in both."
    )
