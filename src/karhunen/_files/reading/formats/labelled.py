"""Files of SPSS, Stata and SAS, whose variables and values carry labels."""

import io
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from karhunen._files.reading.input_file import Input
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing.assembly import with_options
from karhunen._files.reading.parsing.written import Original, Written
from karhunen._files.reading.wording import columns_named
from karhunen._messages import Option, listed, quoted
from karhunen._roles.answers import BATTERY, is_in_order, is_rating
from karhunen._sources.extras import require
from karhunen._sources.memory import reserve
from karhunen._tables.attached import LABELS, attach, attach_conventions
from karhunen._tables.categories import folded, level_text
from karhunen._tables.conventions import Conventions
from karhunen._tables.missing_codes import Codes

ValueLabels = Mapping[str, Mapping[Any, str]]
_NO_ANSWER = re.compile(
    r"\b((don.?t|do not) know|refus(ed|al)|no (answer|response|opinion)|can.?(no)?t (choose|say)|"
    r"not (applicable|asked|answered|stated|sure)|does ?n.?t apply|does not apply|inapplicable|"
    r"prefer not to|keine angabe|wei(ß|ss) nicht|ne sait pas|no sabe)\b|"
    r"^(dk|n/?a|missing|skipped)$",
    re.IGNORECASE,
)
_SPAN = re.compile(r"[DM]?TIME\d|HHMM|TIME$")
_BYTES_PER_CELL = 24


def read_labelled(
    kind: str, source: Input, options: ReadOptions, notes: list[str], written: Written
) -> pd.DataFrame:
    frame, meta = _load(kind, source, options)
    for name in [name for name, dtype in frame.dtypes.items() if dtype.kind == "O"]:
        frame[name] = frame[name].mask(frame[name].isin([""])).infer_objects()
    declared = [name for name, ranges in meta.missing_ranges.items() if ranges]
    if declared:
        notes.append(f"In {columns_named(declared)}, values that are declared missing are blanks.")
    worded = [x for x in filter(options.is_text, frame) if meta.variable_value_labels.get(x)]
    frame = with_options(frame, source.name, options.without(worded))
    values: ValueLabels = {
        x: own
        for x, own in meta.variable_value_labels.items()
        if x in frame and not options.is_numeric(x)
    }
    values = _without_non_answers(frame, values, notes)
    items, scored = _items(values), list[str]()
    wordings = {name: text for name, text in meta.column_names_to_labels.items() if text}
    for name, labels in values.items():
        order = sorted(labels) if frame[name].dtype.kind in "iuf" else labels
        words = list(dict.fromkeys(labels[code] for code in order))
        is_given = any(
            2 * len({*map(folded, x)} & {*map(folded, words)}) > len(words) for x in options.scales
        )
        if (
            is_given
            or options.is_text(name)
            or options.kind_of(name) == "answers"
            or not is_in_order(words)
        ):
            frame[name] = frame[name].map(lambda x, own=labels: own.get(x, x), na_action="ignore")
        elif name in items and frame[name].dtype.kind in "iuf":
            scored += [name] * (not is_rating(words))
            scale = ", ".join(
                f"{level_text(code)} = {label}" for code, label in sorted(labels.items())
            )
            wordings[name] = f"{wordings.get(name, '')} ({scale})".strip()
        elif _is_covered(frame[name], labels):
            is_ordered = name in items or meta.variable_measure.get(name) == "ordinal"
            frame[name] = pd.Categorical(frame[name].map(labels), words, ordered=is_ordered)
    if scored:
        notes.append(
            f"In {columns_named(scored)}, the codes are taken for scores ({Option('text')})."
        )
    if classes := [name for name in values if frame[name].dtype == "category"]:
        notes.append(
            f"In {columns_named(classes)}, labels stand for the codes ({Option('numeric')})."
        )
    attach(frame, LABELS, wordings)
    if written is not None:
        written.append(Original(_non_answers(kind, source, options, frame)))
    attach_conventions(frame, Conventions(column_na=_declared_codes(frame, meta.missing_ranges)))
    return frame


def _non_answers(kind: str, source: Input, options: ReadOptions, frame: pd.DataFrame) -> Any:
    """Return what the file has in the cells that were made blank, such as "Refused"."""
    read = getattr(require("pyreadstat", "stats"), f"read_{kind}")
    asked = {"user_missing": True} if kind == "sav" else {}
    with source.open() as stream:
        raw, meta = read(io.BytesIO(stream.read()), encoding=options.encoding, **asked)
    raw = raw[~np.isin(raw.index + 1, options.drop_rows)].set_axis(frame.index)
    found = {}
    for name in frame:
        if len(cells := raw[name][frame[name].isna() & raw[name].notna() & ~raw[name].isin([""])]):
            is_number = frame[name].dtype.kind in "iuf"
            labels = {} if is_number else meta.variable_value_labels.get(name, {})
            found[name] = pd.Series(
                [labels.get(x, level_text(x)) for x in cells], cells.index, object
            )
    return pd.DataFrame(found, frame.index, dtype=object)


def _declared_codes(frame: pd.DataFrame, declared: Mapping[str, Any]) -> Codes:
    """Return the single numbers that are declared missing, which an export would write as such."""
    singles = {
        name: tuple(level_text(x["lo"]) for x in ranges if x["lo"] == x["hi"])
        for name, ranges in declared.items()
        if name in frame and frame[name].dtype.kind in "iuf"
    }
    return {name: codes for name, codes in singles.items() if codes}


def _load(kind: str, source: Input, options: ReadOptions) -> tuple[pd.DataFrame, Any]:
    pyreadstat = require("pyreadstat", "stats")
    read = getattr(pyreadstat, f"read_{kind}")
    with source.open() as stream:
        content = stream.read()
    try:
        # Only this way does it give SPSS's declarations.
        asked = {"user_missing": True} if kind == "sav" else {}
        meta = read(io.BytesIO(content), metadataonly=True, encoding=options.encoding, **asked)[1]
        cells = (meta.number_rows or 0) * meta.number_columns
        reserve(_BYTES_PER_CELL * cells, f"Reading {source.name}", "Save it as CSV or Parquet.")
        frame = read(io.BytesIO(content), encoding=options.encoding)[0]
        # pyreadstat makes a time of day of a span, and so drops its whole days.
        if spans := [
            x for x, own in meta.original_variable_types.items() if _SPAN.match(own or "")
        ]:
            plain = {"usecols": spans, "disable_datetime_conversion": True}
            for name, cells in read(io.BytesIO(content), encoding=options.encoding, **plain)[
                0
            ].items():
                if ((cells < 0) | (cells >= 24 * 3600)).any():
                    frame[name] = pd.to_timedelta(cells, "s")
    except (
        pyreadstat.ReadstatError,
        pyreadstat.PyreadstatError,
        ValueError,
        OverflowError,
    ) as error:
        raise source.damaged(
            f"is truncated, damaged or needs {Option('encoding')} ({error})"
        ) from None
    for name in frame.columns[frame.dtypes == "O"]:
        # In microseconds, as nanoseconds end in 2262 and "no end" is often written as 9999.
        if pd.api.types.infer_dtype(frame[name]) in ("date", "datetime"):
            frame[name] = frame[name].where(frame[name].notna(), None).to_numpy().astype("M8[us]")
    for name, ranges in meta.missing_ranges.items():
        labels = meta.variable_value_labels.get(name, {})
        meta.variable_value_labels[name] = {
            code: label
            for code, label in labels.items()
            if not any(each["lo"] <= code <= each["hi"] for each in ranges)
        }
    return frame, meta


def _without_non_answers(frame: pd.DataFrame, values: ValueLabels, notes: list[str]) -> ValueLabels:
    """Blank the codes that are labelled "Don't know" and the like, though not declared missing."""
    kept, met = {}, dict[str, list[str]]()
    for name, labels in values.items():
        is_numeric = frame[name].dtype.kind in "iuf"
        labels = {code: x for code, x in labels.items() if isinstance(code, str) != is_numeric}
        codes = [code for code, label in labels.items() if _NO_ANSWER.search(label.strip())]
        answers = [code for code in labels if code not in codes]
        if is_numeric and answers:  # In the middle of a scale, "Not sure" is a point on it.
            is_inner = [min(answers) < code < max(answers) for code in codes]
            is_point = is_in_order(labels[code] for code in sorted(answers))
            codes = [
                x for x, inner in zip(codes, is_inner, strict=True) if not (inner and is_point)
            ]
        for code in [code for code in codes if (frame[name] == code).any()]:
            frame[name] = frame[name].mask(frame[name] == code)
            met.setdefault(labels[code], []).append(name)
        if labels := {code: label for code, label in labels.items() if code not in codes}:
            kept[name] = labels
    if met:
        names = list(dict.fromkeys(name for own in met.values() for name in own))
        notes.append(
            f"In {columns_named(names)}, read {listed(map(quoted, met))} as missing "
            f"({Option('numeric')})."
        )
    return kept


def _is_covered(column: pd.Series, labels: Mapping[Any, str]) -> bool:
    return bool(column.notna().any() and column.dropna().isin(list(labels)).all())


def _items(values: ValueLabels) -> set[str]:
    """Return the labelled columns whose codes are scores: ratings, and any battery of questions.

    The level of measurement that a file declares is too often its program's default to go by.
    """

    def marks(name: str) -> list[object]:
        return [tuple(values[name].items()), (re.sub(r"[\d_]+[a-z]?$", "", name), *values[name])]

    sharing = Counter(marks(name)[0] for name in values)
    sharing.update([marks(name)[1] for name in values if sharing[marks(name)[0]] < BATTERY])
    return {
        name
        for name, labels in values.items()
        if max(sharing[mark] for mark in marks(name)) >= BATTERY or is_rating(labels.values())
    }
