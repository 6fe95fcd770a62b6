"""Tables whose variables run down the rows: telling them, and turning them."""

import re
from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from karhunen._messages import Option, by_caller, listing, plural, quoted
from karhunen._roles.exports import export_columns
from karhunen._sources.arrays import Array
from karhunen._tables.attached import KEEPS_ROWS, attach_conventions, conventions_of, notes_of
from karhunen._tables.categories import level_text
from karhunen._tables.kinds import distinct_labels, kind_of
from karhunen.errors import DataError

_AXIS = re.compile(
    r"wave ?(len|num)|wellen|longueur d|raman|(chemical|chem\.?) ?shift|2.?(theta|θ)|"
    r"^(wl|wn|lambda|λ|nm|ppm|m/?z|[kme]?ev|1/cm|cm.?-?1|cm⁻¹)$|[(\[ ](nm|1/cm|cm.?-1|cm⁻¹)[)\]]?$"
)
_FEATURE = re.compile(
    r"(?<![a-z])(gene|probe|transcript|feature|otu|asv|protein|peptide|metabolite|ensembl|symbol)"
)
_FEATURE_NAME = re.compile(r"ENS[A-Z]*[GT]\d{6}|(OTU|ASV|gene)[ _]?\d|\d+(_[a-z])?_at$|ILMN_", re.I)
_TIME = re.compile(r"time|date|day|hour|week|month|year|depth|age|^t$", re.IGNORECASE)
_KEY = re.compile(r"(?i:entrez|(^|[\W_])id$)|[a-z]I[dD]$")
_FEWEST_POINTS = 20
_MANY_ROWS = 500
_TALLIES = ("__", "N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous")
"""What HTSeq and STAR list among the genes."""


def _is_axis(values: pd.Series | pd.Index, fewest: int) -> bool:
    is_ordered = values.is_monotonic_increasing or values.is_monotonic_decreasing
    return bool(len(values) >= fewest and is_ordered and values.is_unique)


def is_spectral_axis(column: pd.Series | pd.Index) -> bool:
    name = str(column.name).lower().replace("_", " ")
    return bool(_AXIS.search(name)) and _is_axis(column, _FEWEST_POINTS)


def _columns_are_alike(values: Array) -> bool:
    """Whether columns share a profile, as samples do and variables seldom do."""
    cells = pd.DataFrame(values[:: 1 + len(values) // 2000, :30].real.astype(float))
    sizes = cells.abs().mean()
    correlations = cells.rank().corr().to_numpy()[np.triu_indices(cells.shape[1], 1)]
    return bool(sizes.max() < 20 * sizes.min() and np.mean(correlations > 0.7) > 0.5)


def _are_curves(values: Array) -> bool:
    cells = values[:, :30].real.astype(float)
    return bool(np.median(np.mean(np.diff(cells, axis=0) ** 2, axis=0) / cells.var(axis=0)) < 0.05)


def orientation_doubt(values: Array, labels: pd.Index, first: Hashable) -> str | None:
    """Return a sentence if the rows look like wavelengths or genes."""
    n, p = values.shape
    if n < _FEWEST_POINTS or p < 2:
        return None
    with np.errstate(all="ignore"):
        if is_spectral_axis(labels) or _has_unnamed_axis(values, labels, first):
            kind = "the points of spectra"
        elif n > 2 * p and _are_features(values, labels):
            kind = "genes or other features"
        else:
            return None
    remedy = by_caller(
        command=f"pass {Option('transpose', True)}", python="analyse the transposed table"
    )
    return (
        f"The {plural(n, 'row')} look like {kind}, and were analysed as observations. If each "
        f"column is a sample, {remedy}."
    )


def _has_unnamed_axis(values: Array, labels: pd.Index, first: Hashable) -> bool:
    """Whether the columns are curves that are all alike, over points that are not times."""
    written = pd.Series(labels[:2000].astype(str)).str.extract(r"^(\d+(?:\.\d+)?) ?\D{0,6}1?$")[0]
    for axis, name, rest in (
        (written, labels.name, values),
        (values[:2000, 0].real, first, values[:, 1:]),
    ):
        points = pd.Series(axis).astype(float)
        is_years = points.min() > 1700 and points.max() < 2100
        is_elapsed = points.min() in (0, 1) or points.min() > 1e7
        is_time = is_years or is_elapsed or _TIME.search(str(name))
        if not is_time and _is_axis(points, 50) and rest.shape[1] > 2:
            return _are_curves(rest) and _columns_are_alike(rest)
    return False


def _are_features(values: Array, labels: pd.Index) -> bool:
    heading = _FEATURE.search(str(labels.name).lower())
    if heading and (heading[1] != "probe" or len(values) >= _MANY_ROWS):  # German for a sample.
        return True
    if np.mean([bool(_FEATURE_NAME.match(str(label))) for label in labels[:50]]) > 0.5:
        return True
    some = values[:_MANY_ROWS].real.astype(float)
    is_counts = len(some) == _MANY_ROWS and not np.any(some % 1 > 0) and np.nanmin(some) == 0
    is_lopsided = is_counts and np.nanmean(some) > 2 * np.nanmedian(some)
    is_named = labels.dtype.kind not in "iufM" and values.shape[1] > 3
    return bool(is_lopsided and is_named and _columns_are_alike(values))


def transpose_table(
    frame: pd.DataFrame, heading: Hashable | None = None, start: int = 0
) -> pd.DataFrame:
    """Return the table turned, with the old header as its index.

    The variables are named by the `heading`, a labelled index, the first column of text, or the
    wavelengths that spectra have down their first column. Columns before `start` describe them.
    """
    words = [name for name, column in frame.items() if kind_of(column) != "number"]
    first, notes = frame.iloc[:, 0], notes_of(frame)
    is_indexed = frame.index.name is not None or frame.index.dtype.kind not in "iu"
    if heading is None and not is_indexed:
        is_named = start or _FEATURE.search(str(first.name).lower()) or _KEY.search(str(first.name))
        is_named = is_named and not np.any(pd.to_numeric(first, errors="coerce") % 1 > 0)
        is_named = is_named and (first.is_unique or first.name in words)
        if is_named or not words:
            heading = first.name if is_named or _is_axis(first, 10) else None
        else:
            heading = words[0]
    if heading is not None:
        if frame[heading].isna().any():
            raise DataError(
                f"Column {quoted(heading)} has to name every variable, and has a blank."
            )
        names = _variable_names(frame[heading])
        notes.append(f"Transposed, with column {quoted(heading)} naming the variables.")
    elif is_indexed:
        names = list(frame.index)
    else:
        names = [f"row {number}" for number in range(1, len(frame) + 1)]
    program, added = export_columns(frame.columns)
    if words := [name for name in words if name != heading]:
        notes.append(f"Set aside before transposing, as they are not numbers: {listing(words)}.")
    if added := [name for name in added if name != heading and name not in words]:
        notes.append(f"Set aside before transposing, as added by {program}: {listing(added)}.")
    aside = [*words, *added, *[heading] * (heading is not None)]
    leading = frame.columns[:start] if start < frame.shape[1] / 2 + 1 else ()
    if before := [name for name in leading if name not in aside]:
        notes.append(f"Set aside before transposing, as the sheet lacks them: {listing(before)}.")
    result = frame.drop(columns=[*aside, *before]).T.set_axis(names, axis=1)
    if tallies := [name for name in names if str(name).startswith(_TALLIES)]:
        result = result.drop(columns=tallies)
        notes.append(f"Set aside as reads that belong to no gene: {listing(tallies)}.")
    if len(repeated := result.columns[result.columns.duplicated()].unique()):
        result = result.set_axis(distinct_labels(result.columns), axis=1)
        notes.append(f"Numbered the variables that share a name: {listing(repeated)}.")
    result.attrs = {"notes": notes, KEEPS_ROWS: frame.attrs.get(KEEPS_ROWS, False)}
    turned = replace(conventions_of(frame), column_na={}, kinds={}, units={}, is_transposed=True)
    attach_conventions(result, turned)
    return result.rename_axis("observation" if "observation" not in names else "observation_")


def _variable_names(labels: pd.Series) -> list[str]:
    """Return labels as text. Numbers get six digits, unless it takes more to tell them apart."""
    names = [f"{label:g}" if isinstance(label, float) else str(label) for label in labels]
    return names if len(set(names)) == labels.nunique() else list(map(level_text, labels))
