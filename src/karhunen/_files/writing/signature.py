"""The mark by which karhunen knows a workbook that it wrote, and that nobody has saved since.

It stands where a workbook says who saved it last and when, which every spreadsheet rewrites.
"""

import re
import zipfile
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

Content = Literal["tables", "rows"]
"""The tables of an analysis, or one table with a row for each of a file's."""
PROPERTIES = "docProps/core.xml"
_SAVED = datetime(2000, 1, 1)
_LAST_SAVE = re.compile(rb"<(?:\w+:)?(lastModifiedBy|modified)\b[^>]*?(?:/>|>([^<]*)</[^>]+>)")
_ELEMENTS = (
    '<lastModifiedBy xmlns="http://schemas.openxmlformats.org/package/2006/metadata/'
    'core-properties">{}</lastModifiedBy><dcterms:modified xmlns:dcterms="http://purl.org/dc/terms/"'
    ' xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:type="dcterms:W3CDTF">{}'
    "</dcterms:modified>"
)


def _mark(content: Content) -> tuple[str, str]:
    return f"karhunen ({content})", f"{_SAVED.isoformat()}Z"


def signing_properties(content: Content) -> dict[str, Any]:
    """Return the properties that make XlsxWriter sign a workbook."""
    return {"author": _mark(content)[0], "created": _SAVED}


def signed(properties: bytes, content: Content) -> bytes:
    """Return the XML of a workbook's properties, with the mark in it."""
    start, closing, end = _LAST_SAVE.sub(b"", properties).rpartition(b"</")
    return (
        start + _ELEMENTS.format(*_mark(content)).encode() + closing + end
        if closing
        else properties
    )


def is_signed(path: Path, content: Content) -> bool:
    try:
        with zipfile.ZipFile(path) as archive, archive.open(PROPERTIES) as member:
            found = dict(_LAST_SAVE.findall(member.read(2**16)))
    except (zipfile.BadZipFile, KeyError, OSError):
        return False
    return (found.get(b"lastModifiedBy"), found.get(b"modified")) == tuple(
        x.encode() for x in _mark(content)
    )
