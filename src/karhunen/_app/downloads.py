"""The files that a run can give. Each is made, when it is first wanted, by a few more flags."""

from dataclasses import dataclass

from karhunen._app.setup import Setup

IN_PLACE = "explorer"
"""The report that the page itself shows."""


@dataclass(frozen=True)
class Download:
    title: str
    words: str
    name: str
    """The file's. A zip holds a folder of the same stem."""
    flags: tuple[str, ...]
    """The last takes the name."""

    @property
    def stage(self) -> str:
        return "Drawing the report" if self.name.endswith(".html") else "Writing the file"


def _figures(form: str, words: str) -> Download:
    flags = ("--figure-format", form, "--figures")
    return Download(f"Figures as {form.upper()}", words, f"figures-{form}.zip", flags)


_OF_ANALYSIS = {
    "report": Download(
        "Report", "One page to send on. It holds results only.", "report.html", ("--report",)
    ),
    IN_PLACE: Download(
        "Report with the data",
        "As shown here. It holds the table's cells, so that it can explain each row.",
        "report-with-data.html",
        ("--with-data", "--report"),
    ),
    "workbook": Download("Workbook", "Every table, for Excel.", "tables.xlsx", ("--out",)),
    "csv": Download(
        "Tables as CSV", "For other programs, or too many rows.", "tables.zip", ("--out",)
    ),
    "pdf": _figures("pdf", "For a journal, with their captions."),
    "png": _figures("png", "For a word processor or slides."),
    "svg": _figures("svg", "For a drawing program."),
    "model": Download("Model", "To apply to new rows later.", "model.npz", ("--save",)),
}
_OF_NEW_ROWS = {
    "workbook": Download("Workbook", "A row for each new row, for Excel.", "new.xlsx", ("--out",)),
    "csv": Download("CSV", "The same as text.", "new.csv", ("--out",)),
    IN_PLACE: Download(
        "Report", "Control charts, and each alarm's causes.", "new.html", ("--report",)
    ),
}


def downloads_of(setup: Setup) -> dict[str, Download]:
    """The first is the one that the command to repeat a run writes."""
    return _OF_NEW_ROWS if setup.model else _OF_ANALYSIS
