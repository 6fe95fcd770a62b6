"""The flags that commands share. `--help` imports this, so it stays light."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, make_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_type_hints

from cyclopts import Parameter, Token, convert, validators

from karhunen._files.atomic import expand_home
from karhunen._files.reading.options import ReadOptions

LONE_HYPHEN = "\N{SYMBOL FOR START OF TEXT}"
"""Stands in for "-", which cyclopts would take for a flag."""


def strictly(hint: Any, tokens: Sequence[Token]) -> Any:
    """Convert as cyclopts does, except that 2.6 is not taken for a whole number."""
    if int in (hint, *get_args(hint)):
        for token in tokens:
            if not token.value.lstrip("+-").isdecimal():
                raise ValueError(f"{token.value!r} is not a whole number.")
    value = convert(hint, ["-" if token.value == LONE_HYPHEN else token.value for token in tokens])
    return expand_home(value) if isinstance(value, Path) else value


def _share(text: str) -> float:
    text = re.sub("^0,", "0.", text)
    return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


def _count_or_share(_: Any, tokens: Sequence[Token]) -> int | float | str:
    text = tokens[0].value.strip()
    if text.isdecimal() and int(text):
        return int(text)
    if text in ("auto", "cv", "mle"):
        return text
    with suppress(ValueError):
        if 0 < (share := _share(text)) < 1:
            return share
    raise ValueError("Give a number of components, or a share of the variance such as 0.9.")


def _frequency(_: Any, tokens: Sequence[Token]) -> int | float:
    text = tokens[0].value.strip()
    return int(text) if text.isdecimal() else _share(text)


def _counts(_: Any, tokens: Sequence[Token]) -> tuple[int, ...]:
    parts = [part.strip() for token in tokens for part in token.value.split(",")]
    if not all(part.isdecimal() for part in parts):
        raise ValueError("Give whole numbers, such as 4 or 5,3,2.")
    return tuple(map(int, parts))


def _ranks(_: Any, tokens: Sequence[Token]) -> Any:
    text = tokens[0].value.strip()
    parts = [part.strip() for part in text.lower().replace("x", ",").split(",")]
    if all(part.isdecimal() for part in parts):
        return tuple(map(int, parts)) if len(parts) > 1 else int(text)
    try:
        return _share(text)
    except ValueError:
        raise ValueError("Give a number, one for each mode such as 3,2,2, or a share.") from None


def _numbers_or_names(_: Any, tokens: Sequence[Token]) -> Any:
    parts = [part.strip() for part in tokens[0].value.split(",")]
    return tuple(int(part) if part.isdecimal() else part for part in parts)


def _by_axis(_: Any, tokens: Sequence[Token]) -> dict[str, str]:
    """Read PC1=income,PC2=age. A name alone is for the first axis."""
    parts = [x for token in tokens for x in re.split(r",\s*(?=[PR]C\d+=)", token.value, flags=re.I)]
    pairs = (re.fullmatch(r"(?:([PR]C\d+)=)?(.*)", part, re.I | re.S) for part in parts)
    return {pair[1] or "PC1": pair[2] for pair in pairs if pair}


COLUMN, FILE, STEP = (Parameter(metavar=word) for word in ("COLUMN", "FILE", "STEP"))
"""What a flag names, for its help and for a form."""
Column = Annotated[str | None, COLUMN]
Columns = Annotated[tuple[str, ...], COLUMN]
File = Annotated[str | None, FILE]
COLUMN_OR_FILE = Parameter(metavar="COLUMN|FILE")

CONVERTERS: dict[str, tuple[Any, Parameter]] = {
    "bool": (bool | None, Parameter()),
    "scaling": (
        bool | Literal["pareto", "binomial"] | None,
        Parameter(metavar="[pareto]", show_choices=False),
    ),
    "int": (int | None, Parameter()),
    "float": (float | None, Parameter()),
    "str": (str | None, Parameter()),
    "column": (str | None, COLUMN),
    "columns": (tuple[str, ...] | None, COLUMN),
    "steps": (tuple[str, ...] | None, STEP),
    "counts": (tuple[int, ...] | None, Parameter(converter=_counts)),
    "count_or_share": (Any, Parameter(converter=_count_or_share, n_tokens=1, metavar="K")),
    "frequency": (Any, Parameter(converter=_frequency, n_tokens=1, metavar="N")),
    "ranks": (Any, Parameter(converter=_ranks, n_tokens=1, metavar="K")),
    "by_axis": (
        Any,
        Parameter(converter=_by_axis, n_tokens=1, allow_repeating=True, metavar="PC1=COLUMN"),
    ),
    "modes": (Any, Parameter(converter=_numbers_or_names, n_tokens=1, metavar="MODES")),
}
"""How the text of a method's flag is read. Once pydantic is loaded, cyclopts checks the types."""

Components = Annotated[
    Any, Parameter(name=["--components", "-k"], converter=_count_or_share, n_tokens=1, metavar="K")
]
Switch = Annotated[bool | None, Parameter(negative_bool="no-", show_default=True)]
"""A flag with a `--no-` form."""


@dataclass(frozen=True, kw_only=True)
class LayoutFlags:
    """
    Parameters
    ----------
    labels
        The column that names the rows. By default, text of distinct values.
    transpose
        The file has a row for each variable and a column for each observation.
    keep_codes
        Take numbers such as -999 as readings, even where they are clearly codes for missing.
    """

    labels: Column = None
    transpose: bool = False
    keep_codes: bool = False


def own_reading(prefix: str) -> Any:
    """Return the hint for a further file's reading flags, such as --samples-sheet."""
    hints = get_type_hints(ReadOptions)
    of_tables = [x for x in fields(ReadOptions) if x.compare and x.name != "chromosomes"]
    own = [(f"{prefix}_{x.name}", hints[x.name], x.default) for x in of_tables]
    flags = make_dataclass(
        "OwnReading", own, frozen=True, kw_only=True, namespace={"__module__": __name__}
    )
    return Annotated[flags | None, Parameter(name="*", show=False)]


SamplesReading = own_reading("samples")


@dataclass(frozen=True, kw_only=True)
class RoleFlags:
    """
    Parameters
    ----------
    columns
        The only columns to analyse. Separate names with commas; Q1:Q25 is a range, Q* a pattern.
    include
        Columns to analyse as well, whatever role they would get.
    exclude
        Columns to leave out.
    supplementary
        Columns to place on the axes without letting them shape the axes.
    supplementary_rows
        Rows, by label, to place in the same way.
    weights
        The column of the rows' weights.
    weight_kind
        Whether a weight counts repeats of its row, or is a survey's. Fractions are a survey's.
    samples
        A sheet that describes the rows, matched by their labels. Its columns are supplementary.
        It takes the reading flags as --samples-sheet, --samples-header and so on.
    """

    columns: Columns = ()
    include: Columns = ()
    exclude: Columns = ()
    supplementary: Columns = ()
    supplementary_rows: tuple[str, ...] = ()
    weights: Column = None
    weight_kind: Literal["repeats", "sampling"] | None = None
    samples: File = None
    samples_reading: SamplesReading = None  # type: ignore[valid-type]


@dataclass(frozen=True, kw_only=True)
class OutputFlags:
    """
    Parameters
    ----------
    report
        Write a report to this HTML file.
    out
        Write every table: as CSV files in this folder, or to this .xlsx file.
    save
        Write the model to this .npz file, for `karhunen apply`.
    tables
        Print every finding and the main tables, in place of one screen.
    json
        Print one JSON object in place of the text.
    with_data
        Put the table's cells and all its groups into the report, so that it can explain each row.
    force
        Replace files that karhunen did not write, or that have been changed since. Never an input.
    """

    report: Path | None = None
    out: Path | None = None
    save: Path | None = None
    tables: bool = False
    json: bool = False
    with_data: bool = False
    force: bool = False


@dataclass(frozen=True, kw_only=True)
class FigureFlags:
    """
    Parameters
    ----------
    figures
        Write every figure, and their captions, to this folder.
    figure_format
        PDF and SVG keep their text as text.
    figure_width
        In millimetres: about 85 for one column of a journal, and 180 for two.
    axes
        The two axes of the maps, such as 2,3. This and the next three steer the report too.
    color
        The group or other column that colours the rows. By default the group that matters most.
    shape
        A second group, which the markers stand for.
    palette
        okabe-ito (the default), tol, tol-bright, viridis, cividis or grey, which are safe for
        colour-blind readers.
    """

    figures: Path | None = None
    figure_format: Literal["pdf", "svg", "png"] = "pdf"
    figure_width: Annotated[
        float, Parameter(validator=validators.Number(gte=60, lte=400), metavar="MM")
    ] = 85
    axes: Annotated[Any, Parameter(converter=_numbers_or_names, n_tokens=1, metavar="X,Y")] = None
    color: Column = None
    shape: Column = None
    palette: str | None = None


Layout = Annotated[LayoutFlags | None, Parameter(name="*", group="Rows and columns")]
Roles = Annotated[RoleFlags | None, Parameter(name="*", group="Rows and columns")]
Output = Annotated[OutputFlags | None, Parameter(name="*", group="Output")]
Figures = Annotated[FigureFlags | None, Parameter(name="*", group="Figures")]
Reading = Annotated[ReadOptions | None, Parameter(name="*", group="Reading the file")]


@dataclass(frozen=True, kw_only=True)
class ScoreFlags:
    """
    Parameters
    ----------
    keep
        The only columns to carry through beside the scores, such as an id.
    dtype
        The type in which to write the scores.
    """

    keep: tuple[str, ...] = ()
    dtype: Literal["float16", "float32", "float64"] | None = None


Scores = Annotated[ScoreFlags | None, Parameter(name="*", group="Scores")]
