"""The rows that survey exports put between the column names and the answers."""

from collections.abc import Sequence
from statistics import median

from karhunen._files.reading.parsing.header import Row, Shape
from karhunen._roles.exports import export_columns

_IMPORT_ID = '{"ImportId"'
_SENTENCE = 4
"""Words. Units have fewer."""
_KINDS_OF_ANSWER = ("Response", "Open-Ended Response")
"""What SurveyMonkey writes under a question that has no parts."""


def question_rows(rows: Sequence[Row], shape: Shape) -> list[Row]:
    """Return the rows under the first that are questions or their identifiers, and not data."""
    for count, row in enumerate(rows[1:3], 1):
        if 2 * sum(cell.startswith(_IMPORT_ID) for cell in row.cells) > row.filled:
            return list(rows[1 : count + 1])
    if len(rows) < 4 or shape.tally(rows[0])[0] or not shape.fits(rows[0]):
        return []
    names, below = rows[0].cells, rows[1].cells
    added = set(export_columns(names)[1])
    own = [cell for name, cell in zip(names, below, strict=False) if name in added]
    # Every response has a time or a number among these.
    if added and not any(cell[:1].isdigit() for cell in own):
        return [rows[1]]
    lengths = [len(below[j].split()) for j in shape.numeric if j < len(below)]
    is_wordy = len(lengths) > 2 and median(lengths) >= _SENTENCE and shape.is_data(rows[2])
    return [rows[1]] if is_wordy and rows[0].filled >= rows[1].filled else []


def named_by_questions(names: list[str], questions: Row) -> tuple[list[str], dict[str, str]]:
    """Return the names, with a question's part above any column that has none, and the wordings."""
    texts = [" ".join(cell.split()) for cell in questions.cells] + [""] * len(names)
    texts = [
        "" if text.startswith(_IMPORT_ID) or text in _KINDS_OF_ANSWER else text for text in texts
    ]
    heads_parts = [
        bool(name and not after and text)
        for name, after, text in zip(names, [*names[1:], "x"], texts, strict=False)
    ]
    names = [
        text if text and (is_head or not name) else name
        for name, text, is_head in zip(names, texts, heads_parts, strict=False)
    ]
    return names, {x: text for x, text in zip(names, texts, strict=False) if text not in ("", x)}
