"""What is remembered of how a file was read, and how that steers the reading of a later one.

The very file of a fit is known by a hash of its size and its first and last megabyte.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from karhunen._files.atomic import digest_of
from karhunen._files.reading.input_file import InputFile
from karhunen._files.reading.options import ReadOptions, is_limited
from karhunen._files.reading.parsing.recoding import options_by_column
from karhunen._messages import Option, listed
from karhunen._tables.conventions import ColumnKind, Conventions

_OF_ONE_FILE = "format sheet sep decimal thousands header drop_rows keep_rows".split()


def recall_options(
    options: ReadOptions, sources: Sequence[InputFile], notes: list[str]
) -> ReadOptions:
    """Return the options, completed from how the file that a model was fitted on was read.

    That very file is read as it was then. Any other gets only what holds for its kind.
    """
    known, given = options.known, options.given
    earlier = known.own_options
    is_same_sheet = given.get("sheet") in (None, earlier.get("sheet"))
    if earlier and is_same_sheet and known.digest == digest_of(x.content for x in sources):
        overruled = {*given, "text", "numeric"}
        if "decimal" in given or "thousands" in given:
            overruled |= {"decimal", "thousands"}
        reused = {name: value for name, value in earlier.items() if name not in overruled}
        options = replace(options, **reused)
        if flags := [Option(name) for name in reused if name in _OF_ONE_FILE]:
            notes.append(f"This is the file that was fitted, so it got the same {listed(flags)}.")
    return replace(
        options,
        na=tuple(dict.fromkeys([*options.na, *known.na])),
        zero=options.zero or tuple(x for x in known.zero if x not in options.na),
        date_format=options.date_format or known.date_format,
        rename_duplicates=options.rename_duplicates or known.renames_duplicates,
    )


def record_conventions(
    inferred: Conventions,
    options: ReadOptions,
    sources: Sequence[InputFile],
    names: Sequence[Hashable],
) -> Conventions:
    """Return the conventions for a model to keep: those `inferred`, and the user's options."""
    declared: dict[Hashable, ColumnKind] = {}
    for name in names:
        if options.is_text(name) or options.is_numeric(name):
            declared[name] = "text" if options.is_text(name) else "numeric"
    coded = options_by_column(names, options)
    limited = {name: tuple(x for x in coded[name].na if x not in options.na) for name in coded}
    return replace(
        inferred.with_codes(limited),
        na=tuple(code for code in options.na if not is_limited(code)),
        zero=options.zero,
        column_zero=options.known.column_zero,
        kinds={**inferred.kinds, **declared},
        encoding=options.encoding,
        date_format=options.date_format or inferred.date_format,
        vector=options.vector,
        renames_duplicates=options.rename_duplicates,
        digest=digest_of(x.content for x in sources),
        own_options=options.given,
    )
