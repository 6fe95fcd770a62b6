"""An xlsx workbook with some cells filled in, and its sheets, formats, formulas and charts intact.

Libraries that edit workbooks drop charts and the results of formulas, so this edits the cells' XML.
"""

import io
import posixpath
import re
import zipfile
from functools import partial
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import pandas as pd
import xlsxwriter

from karhunen._files.reading.parsing.written import Original
from karhunen._files.writing.signature import PROPERTIES, signed

_BOOK, _LINKS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
_ROW = re.compile(rb'(<row\b[^>]*?\br="(\d+)"[^>]*(?<!/)>)(.*?)</row>', re.DOTALL)
_CELL = re.compile(rb"<c\b([^>]*?)(?:/>|>(.*?)</c>)", re.DOTALL)
_PLACE, _STYLE = re.compile(rb'\br="([A-Z]+)\d+"'), re.compile(rb'\bs="\d+"')
_SPANS = re.compile(rb'\sspans="[^"]*"')
_TYPES = "[Content_Types].xml"
_CHAIN = re.compile(rb"<(?:Override|Relationship)\b[^>]*calcChain\.xml[^>]*/>")
_FOLLOWS_CELLS = re.compile(rb"<f [^>]*\bt=|<f\b[^>]*>[^<]*(?:[A-Z]\$?\d|\[)")
"""A formula that is shared with other cells, or that refers to any."""
_CALCULATION = re.compile(rb"<calcPr\b(?![^>]*fullCalcOnLoad)")


def filled_workbook(original: Original, estimates: pd.DataFrame) -> bytes | None:
    """Return the workbook with the estimates; None if it is no xlsx.

    A blank that is a formula of other cells stays, and follows them.
    """
    if (sheet := original.sheet) is None or original.rows is None:
        return None
    cells: dict[int, dict[bytes, Any]] = {}
    for name, column in estimates.set_axis(original.rows).items():
        letters = xlsxwriter.utility.xl_col_to_name(
            sheet.first_column + original.places[name]
        ).encode()
        for row, value in column.dropna().items():
            cells.setdefault(row, {})[letters] = value
    with sheet.workbook.open() as stream:
        if not zipfile.is_zipfile(stream):
            return None
        with zipfile.ZipFile(stream) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
    is_plain = b"macroEnabled" not in members.get(_TYPES, b"macroEnabled")
    if not (is_plain and _BOOK in members and (part := _part_of(sheet.name, members)) in members):
        return None
    members[part] = _ROW.sub(partial(_filled_row, cells), members[part])
    if cells:
        return None
    # The order of calculation may name a formula that has gone. Spreadsheets make it anew.
    members.pop("xl/calcChain.xml", None)
    for name in (_TYPES, _LINKS):
        members[name] = _CHAIN.sub(b"", members[name])
    # Formulas that refer to the filled cells have results from before.
    members[_BOOK] = _CALCULATION.sub(b'<calcPr fullCalcOnLoad="1"', members[_BOOK])
    if PROPERTIES in members:
        members[PROPERTIES] = signed(members[PROPERTIES], "rows")
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def _part_of(sheet: str, members: dict[str, bytes]) -> str:
    """Return the name in the archive of a sheet's XML."""
    entries = ElementTree.fromstring(members[_BOOK]).iterfind(".//{*}sheet")
    keys = [
        value
        for x in entries
        if x.get("name") == sheet
        for key, value in x.items()
        if key.endswith("}id")
    ]
    targets = (
        x.get("Target", "") for x in ElementTree.fromstring(members[_LINKS]) if x.get("Id") in keys
    )
    return posixpath.join("/xl", next(targets, "")).lstrip("/")


def _filled_row(cells: dict[int, dict[bytes, Any]], row: re.Match[bytes]) -> bytes:
    """Return a row with its estimates, which are then taken out of `cells`."""
    if (number := int(row[2])) not in cells:
        return row[0]
    found = [(_PLACE.search(cell[1]), cell) for cell in _CELL.finditer(row[3])]
    old = {place[1]: cell for place, cell in found if place}
    if len(old) < len(found):
        return row[0]
    new = {letters: cell[0] for letters, cell in old.items()}
    for letters, value in cells.pop(number).items():
        if letters in old and _FOLLOWS_CELLS.search(old[letters][2] or b""):
            continue
        style = _STYLE.search(old[letters][1]) if letters in old else None
        start = b'<c r="%s%d" %s' % (letters, number, style[0] if style else b"")
        if isinstance(value, float):
            new[letters] = start + f"><v>{float(value)!r}</v></c>".encode()
        else:  # An answer in words, or more digits than a sheet's numbers have.
            new[letters] = (
                start + f' t="inlineStr"><is><t>{escape(str(value))}</t></is></c>'.encode()
            )
    ordered = (new[letters] for letters in sorted(new, key=lambda x: (len(x), x)))
    return _SPANS.sub(b"", row[1]) + b"".join(ordered) + b"</row>"
