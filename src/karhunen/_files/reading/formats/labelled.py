"""Files of SPSS, Stata and SAS, whose variables and values carry labels."""

import io
import re
from collections import Counter
from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from karhunen._files.reading.input_file import InputFile
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing.assembly import apply_options
from karhunen._files.reading.parsing.written import Original, Written
from karhunen._files.reading.wording import columns_named
from karhunen._messages import Option, listing
from karhunen._roles.answers import BATTERY, is_in_order, is_rating
from karhunen._sources.extras import require
from karhunen._sources.memory import reserve
from karhunen._tables.attached import LABELS, attach, attach_conventions
from karhunen._tables.categories import fold_text, level_text
from karhunen._tables.conventions import Conventions
from karhunen._tables.missing_codes import Codes

_ValueLabels = Mapping[str, Mapping[Any, str]]
_NO_ANSWER = re.compile(
    r"\b((don.?t|do not) know|refus(ed|al)|no (answer|response|opinion)|can.?(no)?t (choose|say)|"
    r"not (applicable|asked|answered|stated|sure)|does ?n.?t apply|does not apply|inapplicable|"
    r"prefer not to|keine angabe|wei(ß|ss) nicht|ne sait pas|no sabe)\b|"
    r"^(dk|n/?a|missing|skipped)$",
    re.IGNORECASE,
)
_SPAN = re.compile(r"[DM]?TIME\d|HHMM|TIME$")
_BYTES_PER_CELL = 24
_DECLARED = {"sav": {"user_missing": True}}
"""Only with this setting does pyreadstat give the values that SPSS declares missing."""


def read_labelled(
    kind: str, source: InputFile, options: ReadOptions, notes: list[str], written: Written
) -> pd.DataFrame:
    """Read a file of SPSS, Stata or SAS, with each labelled code as a score or as its label."""
    frame, meta = _load(kind, source, options)
    for name in [name for name, dtype in frame.dtypes.items() if dtype.kind == "O"]:
        frame[name] = frame[name].mask(frame[name].isin([""])).infer_objects()
    declared = [name for name, ranges in meta.missing_ranges.items() if ranges]
    if declared:
        notes.append(f"In {columns_named(declared)}, values that are declared missing are blanks.")
    worded = [x for x in filter(options.is_text, frame) if meta.variable_value_labels.get(x)]
    frame = apply_options(frame, source.name, options.without(worded))
    coded = meta.variable_value_labels
    values: _ValueLabels = {x: coded[x] for x in coded if x in frame and not options.is_numeric(x)}
    values = _blank_non_answers(frame, values, notes)
    items = _items(values)
    scored: list[str] = []
    wordings = {name: text for name, text in meta.column_names_to_labels.items() if text}
    for name, labels in values.items():
        order = sorted(labels) if frame[name].dtype.kind in "iuf" else labels
        words = list(dict.fromkeys(labels[code] for code in order))
        answers = set(map(fold_text, words))
        is_scale = any(2 * len(answers & {*map(fold_text, x)}) > len(words) for x in options.scales)
        is_text = options.is_text(name) or options.kind_of(name) == "answers"
        if is_scale or is_text or not is_in_order(words):
            frame[name] = frame[name].map(lambda x, to=labels: to.get(x, x), na_action="ignore")
        elif name in items and frame[name].dtype.kind in "iuf":
            scored += [name] * (not is_rating(words))
            scale = ", ".join(f"{level_text(code)} = {labels[code]}" for code in order)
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


def _reader(kind: str, source: InputFile, options: ReadOptions) -> Callable[..., Any]:
    """Return a function that reads the file with pyreadstat, and gives a frame and metadata."""
    read = getattr(require("pyreadstat", "stats"), f"read_{kind}")
    with source.open() as stream:
        content = stream.read()
    return lambda **settings: read(io.BytesIO(content), encoding=options.encoding, **settings)


def _non_answers(kind: str, source: InputFile, options: ReadOptions, frame: pd.DataFrame) -> Any:
    """Return what the file has in the cells that were made blank, such as "Refused"."""
    raw, meta = _reader(kind, source, options)(**_DECLARED.get(kind, {}))
    raw = raw[~np.isin(raw.index + 1, options.drop_rows)].set_axis(frame.index)
    blanked = {}
    for name in frame:
        if len(cells := raw[name][frame[name].isna() & raw[name].notna() & ~raw[name].isin([""])]):
            is_number = frame[name].dtype.kind in "iuf"
            labels = {} if is_number else meta.variable_value_labels.get(name, {})
            texts = [labels.get(x, level_text(x)) for x in cells]
            blanked[name] = pd.Series(texts, cells.index, object)
    return pd.DataFrame(blanked, frame.index, dtype=object)


def _declared_codes(frame: pd.DataFrame, declared: Mapping[str, Any]) -> Codes:
    """Return the single numbers that are declared missing, which an export would write as such."""
    singles = {
        name: tuple(level_text(x["lo"]) for x in ranges if x["lo"] == x["hi"])
        for name, ranges in declared.items()
        if name in frame and frame[name].dtype.kind in "iuf"
    }
    return {name: codes for name, codes in singles.items() if codes}


def _load(kind: str, source: InputFile, options: ReadOptions) -> tuple[pd.DataFrame, Any]:
    """Return the file's frame and pyreadstat's metadata, less the labels of declared blanks."""
    library = require("pyreadstat", "stats")
    read = _reader(kind, source, options)
    try:
        _, meta = read(metadataonly=True, **_DECLARED.get(kind, {}))
        n_cells = (meta.number_rows or 0) * meta.number_columns
        reserve(_BYTES_PER_CELL * n_cells, f"Reading {source.name}", "Save it as CSV or Parquet.")
        frame, _ = read()
        # pyreadstat makes a time of day of a span, and so drops its whole days.
        spans = [x for x, form in meta.original_variable_types.items() if _SPAN.match(form or "")]
        if spans:
            seconds, _ = read(usecols=spans, disable_datetime_conversion=True)
            for name, cells in seconds.items():
                if ((cells < 0) | (cells >= 24 * 3600)).any():
                    frame[name] = pd.to_timedelta(cells, "s")
    except (library.ReadstatError, library.PyreadstatError, ValueError, OverflowError) as error:
        problem = f"is truncated, damaged or needs {Option('encoding')} ({error})"
        raise source.damaged(problem) from None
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


def _blank_non_answers(frame: pd.DataFrame, values: _ValueLabels, notes: list[str]) -> _ValueLabels:
    """Blank the codes that are labelled "Don't know" and the like, though not declared missing."""
    remaining, met = {}, dict[str, list[str]]()
    for name, labels in values.items():
        is_numeric = frame[name].dtype.kind in "iuf"
        labels = {code: x for code, x in labels.items() if isinstance(code, str) != is_numeric}
        codes = [code for code, label in labels.items() if _NO_ANSWER.search(label.strip())]
        answers = [code for code in labels if code not in codes]
        if is_numeric and answers and is_in_order(labels[code] for code in sorted(answers)):
            # In the middle of a scale, "Not sure" is a point on it.
            codes = [code for code in codes if not min(answers) < code < max(answers)]
        for code in [code for code in codes if (frame[name] == code).any()]:
            frame[name] = frame[name].mask(frame[name] == code)
            met.setdefault(labels[code], []).append(name)
        if labels := {code: label for code, label in labels.items() if code not in codes}:
            remaining[name] = labels
    if met:
        names = columns_named(dict.fromkeys(chain.from_iterable(met.values())))
        notes.append(f"In {names}, read {listing(met)} as missing ({Option('numeric')}).")
    return remaining


def _is_covered(column: pd.Series, labels: Mapping[Any, str]) -> bool:
    return bool(column.notna().any() and column.dropna().isin(list(labels)).all())


def _items(values: _ValueLabels) -> set[str]:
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
