"""What is remembered of how a file was read, and how that steers the reading of a later one."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from karhunen._files.atomic import digest_of
from karhunen._files.reading.input_file import Input
from karhunen._files.reading.options import ReadOptions, is_limited
from karhunen._files.reading.parsing.recoding import own_options
from karhunen._messages import Option, listed
from karhunen._tables.conventions import ColumnKind, Conventions

_OF_ONE_FILE = (
    "format",
    "sheet",
    "sep",
    "decimal",
    "thousands",
    "header",
    "drop_rows",
    "keep_rows",
)


def recalled(options: ReadOptions, sources: Sequence[Input], notes: list[str]) -> ReadOptions:
    """Return the options with those that an earlier reading implies.

    The very same file is read as it was then. Any other gets only what holds for its kind.
    """
    known, given = options.known, options.given
    is_same_sheet = given.get("sheet") in (None, known.own_options.get("sheet"))
    if (
        known.own_options
        and is_same_sheet
        and known.digest == digest_of(x.content for x in sources)
    ):
        again = {name: x for name, x in known.own_options.items() if name not in given}
        if {"decimal", "thousands"} & set(given):
            again = {name: x for name, x in again.items() if name not in ("decimal", "thousands")}
        options = replace(options, **{x: again[x] for x in again if x not in ("text", "numeric")})
        if flags := [Option(name) for name in again if name in _OF_ONE_FILE]:
            notes.append(f"This is the file that was fitted, so it got the same {listed(flags)}.")
    return replace(
        options,
        na=tuple(dict.fromkeys([*options.na, *known.na])),
        zero=options.zero or tuple(x for x in known.zero if x not in options.na),
        date_format=options.date_format or known.date_format,
        rename_duplicates=options.rename_duplicates or known.renames_duplicates,
    )


def remembered(
    found: Conventions, options: ReadOptions, sources: Sequence[Input], names: Sequence[Hashable]
) -> Conventions:
    """Return what a reader `found` in the cells of these columns, with what it was told."""
    everywhere = tuple(code for code in options.na if not is_limited(code))
    own = own_options(names, options)
    told: dict[Hashable, ColumnKind] = {}
    for name in names:
        if options.is_text(name) or options.is_numeric(name):
            told[name] = "text" if options.is_text(name) else "numeric"
    limited = {name: tuple(x for x in own[name].na if x not in options.na) for name in own}
    return replace(
        found.with_codes(limited),
        na=everywhere,
        zero=options.zero,
        column_zero=options.known.column_zero,
        kinds={**found.kinds, **told},
        encoding=options.encoding,
        date_format=options.date_format or found.date_format,
        vector=options.vector,
        renames_duplicates=options.rename_duplicates,
        digest=digest_of(x.content for x in sources),
        own_options=options.given,
    )
