"""What a method's command can say about itself."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, ClassVar

from karhunen._catalogue import ESTIMATORS, located
from karhunen._cli.flags import LayoutFlags
from karhunen._files.atomic import expanded
from karhunen._files.reading.options import ReadOptions


@dataclass(frozen=True, kw_only=True)
class MethodFlags:
    """A method's command. Its fields are the estimator's parameters; None keeps their default."""

    estimator: ClassVar[str]
    shown: ClassVar[dict[str, str]] = {}
    """The tables to print after the variances, with their headings."""
    most_rows: ClassVar[int | None] = None
    """How much of each to print, where the usual number of rows is too few."""
    unlisted: ClassVar[tuple[str, ...]] = ()
    """Which of "layout", "roles" and "reading" the command refuses, and its help leaves out."""

    def parameters(self) -> dict[str, Any]:
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in given.items() if value is not None}

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        """Return the data to analyse."""
        from karhunen._cli.tables import read

        return read(file, layout, reading)

    def analyse(self, data: Any, roles: Any, read: Any) -> Any:
        """Return the `Result`. `read(file)` reads a further table in the same way."""
        from karhunen._analysis.analyze import analyze_with

        return analyze_with(data, self.model(), roles)

    def model(self, *dropped: str) -> Any:
        """Return the estimator, given all fields but the `dropped` ones."""
        parameters = {name: x for name, x in self.parameters().items() if name not in dropped}
        return located(ESTIMATORS[self.estimator])(**parameters)

    def write(self, result: Any) -> list[Path]:
        """Write any files that only this command has, and return them."""
        return []

    def inputs(self) -> list[str]:
        """Return the further files that the command reads, which must not be written over."""
        return []


@dataclass(frozen=True, kw_only=True)
class ResponseFlags(MethodFlags):
    """
    Parameters
    ----------
    y
        The response: the names of columns, or a second file with the same rows.
    y_columns
        The only columns to take from a second file.
    """

    y: tuple[str, ...] = ()
    y_columns: tuple[str, ...] = ()

    def inputs(self) -> list[str]:
        return [name for name in self.y if expanded(name).is_file()]

    def analyse(self, data: Any, roles: Any, read: Any) -> Any:
        from karhunen._analysis.analyze import analyze_with
        from karhunen._cli.tables import picked, response

        y = response(self.y, data, read)
        if self.y_columns:
            y = picked(y, self.y_columns, data, roles.labels)
        return analyze_with(data, self.model("y", "y_columns"), replace(roles, y=y))
