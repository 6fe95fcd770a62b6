"""Tables whose variables run down the rows: telling them, and turning them."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from karhunen._sources.arrays import Array
from karhunen._tables.attached import KEEPS_ROWS
from karhunen._tables.categories import level_text
from karhunen._tables.exports import export_columns
from karhunen._tables.kinds import kind_of
from karhunen._tables.names import listing, plural
from karhunen._text import quoted
from karhunen.errors import DataError

_AXIS = re.compile(
    r"wave ?(len|num)|wellen|longueur d|raman|(chemical|chem\.?) ?shift|2.?(theta|θ)|"
    r"^(wl|wn|lambda|λ|nm|ppm|m/?z|[kme]?ev|1/cm|cm.?-?1|cm⁻¹)$|[(\[ ](nm|1/cm|cm.?-1|cm⁻¹)[)\]]?$"
)
_FEATURE = re.compile(
    r"(?<![a-z])(gene|probe|transcript|feature|otu|asv|protein|peptide|metabolite|ensembl|symbol)"
)
_FEATURE_NAME = re.compile(r"ENS[A-Z]*[GT]\d{6}|(OTU|ASV|gene)[ _]?\d|\d+(_[a-z])?_at$|ILMN_", re.I)
_FEWEST_POINTS = 20
_MANY_ROWS = 500


def _is_axis(values: pd.Series | pd.Index, fewest: int) -> bool:
    is_ordered = values.is_monotonic_increasing or values.is_monotonic_decreasing
    return bool(len(values) >= fewest and is_ordered and values.is_unique)


def is_spectral_axis(column: pd.Series | pd.Index) -> bool:
    name = str(column.name).lower().replace("_", " ")
    return bool(_AXIS.search(name)) and _is_axis(column, _FEWEST_POINTS)


def _columns_are_alike(values: Array) -> bool:
    """Samples that are measured on the same features share a profile, as variables seldom do."""
    cells = pd.DataFrame(values[:: 1 + len(values) // 2000, :30].real.astype(float))
    sizes = cells.abs().mean()
    correlations = cells.rank().corr().to_numpy()[np.triu_indices(cells.shape[1], 1)]
    return bool(sizes.max() < 20 * sizes.min() and np.mean(correlations > 0.7) > 0.5)


def _are_curves(values: Array) -> bool:
    cells = values[:, :30].real.astype(float)
    return bool(np.median(np.mean(np.diff(cells, axis=0) ** 2, axis=0) / cells.var(axis=0)) < 0.05)


def orientation_doubt(values: Array, labels: pd.Index) -> str | None:
    """Return a sentence if the rows look like wavelengths or genes."""
    (n, p), kind = values.shape, None
    if n < _FEWEST_POINTS or p < 2:
        return None
    with np.errstate(all="ignore"):
        if is_spectral_axis(labels) or _has_unnamed_axis(values, labels):
            kind = "the points of spectra"
        elif n > 2 * p and _are_features(values, labels):
            kind = "genes or other features"
    if kind is None:
        return None
    return (
        f"The {plural(n, 'row')} look like {kind}, and were analysed as observations. If each "
        "column is a sample, pass --transpose (in Python, analyse the transposed table)."
    )


def _has_unnamed_axis(values: Array, labels: pd.Index) -> bool:
    for axis, rest in ((labels[:2000], values), (values[:2000, 0].real, values[:, 1:])):
        points = pd.to_numeric(pd.Series(axis, dtype=object), errors="coerce").astype(float)
        is_years = points.min() > 1700 and points.max() < 2100
        if (
            100 <= points.min() < 20_000
            and not is_years
            and _is_axis(points, 50)
            and rest.shape[1] > 2
        ):
            return _are_curves(rest) and _columns_are_alike(rest)
    return False


def _are_features(values: Array, labels: pd.Index) -> bool:
    if _FEATURE.search(str(labels.name).lower()):
        return True
    if np.mean([bool(_FEATURE_NAME.match(str(label))) for label in labels[:50]]) > 0.5:
        return True
    some = values[:_MANY_ROWS].real.astype(float)
    is_counts = len(some) == _MANY_ROWS and not np.any(some % 1 > 0) and np.nanmin(some) == 0
    is_lopsided = is_counts and np.nanmean(some) > 2 * np.nanmedian(some)
    is_named = labels.dtype.kind not in "iufM" and values.shape[1] > 3
    return bool(is_lopsided and is_named and _columns_are_alike(values))


def transposed(frame: pd.DataFrame, heading: Hashable | None = None) -> pd.DataFrame:
    """Return the table turned, with the old header as its index.

    The variables are named by the `heading`, a labelled index, the first column of text, or the
    wavelengths that spectra have down their first column.
    """
    words = [name for name, column in frame.items() if kind_of(column) != "number"]
    first, notes = frame.iloc[:, 0], list(frame.attrs.get("notes", ()))
    is_indexed = frame.index.name is not None or frame.index.dtype.kind not in "iu"
    if heading is None and not is_indexed:
        is_named = _FEATURE.search(str(first.name).lower()) and not np.any(
            pd.to_numeric(first, errors="coerce") % 1 > 0
        )
        if is_named or not words:
            heading = first.name if is_named or _is_axis(first, 10) else None
        else:
            heading = words[0]
    if heading is not None:
        if frame[heading].isna().any():
            raise DataError(
                f"Column {quoted(heading)} has to name every variable, and has a blank."
            )
        names = _names(frame[heading])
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
    cells = frame.drop(columns=[*words, *added, *[heading] * (heading is not None)])
    result = cells.T.set_axis(names, axis=1)
    result.attrs = {"notes": notes, KEEPS_ROWS: frame.attrs.get(KEEPS_ROWS, False)}
    return result.rename_axis("observation" if "observation" not in names else "observation_")


def _names(labels: pd.Series) -> list[str]:
    """Numbers get six digits, unless it takes more to tell them apart."""
    names = [f"{label:g}" if isinstance(label, float) else str(label) for label in labels]
    return names if len(set(names)) == labels.nunique() else list(map(level_text, labels))
