"""One table, perhaps with a response or new rows."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar

from karhunen._cli.flags import COLUMN_OR_FILE, Column, Columns, File, LayoutFlags, own_reading
from karhunen._files.reading.options import ReadOptions
from karhunen._files.remote import names_file
from karhunen.errors import ParameterError

CheckReading, ResponseReading, TestReading = map(own_reading, ("check", "y", "test"))


@dataclass(frozen=True, kw_only=True)
class Input:
    file_help: ClassVar[str] = "The data; - for standard input."
    is_table: ClassVar[bool] = True
    """Whether the command has the flags for reading a table and for the roles of its columns."""
    takes: ClassVar[tuple[str, ...]] = ("rows",)
    """What its file may hold: "rows", a "matrix", an "array", a "field", or a format's own that is
    "scanned"; nothing, if only its user can tell whether a file suits."""
    main: ClassVar[tuple[str, ...]] = ()
    """Those of its flags that most jobs need."""

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        """Return the file as a frame, or as a scan if it holds genotypes or AnnData."""
        from karhunen._cli.loading import read
        from karhunen._files.annotated_files import is_annotated
        from karhunen._files.scan import scan_files

        if is_annotated(file) and reading.format is None and not layout.transpose:
            return scan_files(file, reading)
        return read(file, layout, reading)

    def new_rows(self, file: str, prefix: str, flags: Any, data: Any, layout: LayoutFlags) -> Any:
        """Read a file of further rows, as a model of the first would."""
        from karhunen._cli.loading import read_further
        from karhunen._tables.attached import conventions_of

        read = partial(self.read, file, replace(layout, transpose=False))
        return read_further(read, prefix, flags, conventions_of(data))

    def further_files(self) -> list[str]:
        """Return the other files that are read, which must not be written over."""
        return []

    def is_own_output(self, path: Path) -> bool:
        """Whether a file is one of the `further_outputs` of an earlier run."""
        return False

    def further_outputs(self) -> list[Path]:
        """Return the files that `write` will write."""
        return []

    def complete(self, model: Any, data: Any, roles: Any, layout: LayoutFlags) -> Any:
        """Set the model's parameters that depend on the data, and return the roles."""
        return roles

    def analyse(self, data: Any, model: Any, roles: Any) -> Any:
        """Return the `Result`."""
        from karhunen._analysis.analyze import analyze_with

        return analyze_with(data, model, roles)

    def write(self, result: Any) -> list[Path]:
        """Write any files that only this kind of input has, and return them."""
        return []


@dataclass(frozen=True, kw_only=True)
class TableOrMatrix(Input):
    """
    Parameters
    ----------
    matrix
        The file holds the correlations or covariances of so many rows: whole, or one triangle.
    """

    matrix: int | None = None

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        from karhunen._files.read_table import read_matrix

        if self.matrix is None:
            return super().read(file, layout, reading)
        return read_matrix(file, reading)

    def complete(self, model: Any, data: Any, roles: Any, layout: LayoutFlags) -> Any:
        return replace(roles, n_samples=self.matrix)


@dataclass(frozen=True, kw_only=True)
class WithConditions(Input):
    """
    Parameters
    ----------
    conditions
        Columns whose effects are regressed out first, such as batch,age.
    protect
        Columns whose effects must stay when those of the conditions are taken out.
    """

    conditions: Columns = ()
    protect: Columns = ()

    def complete(self, model: Any, data: Any, roles: Any, layout: LayoutFlags) -> Any:
        given = {"conditions": self.conditions or None, "protect": self.protect or None}
        return replace(super().complete(model, data, roles, layout), **given)


@dataclass(frozen=True, kw_only=True)
class Resampled(WithConditions, TableOrMatrix):
    """
    Parameters
    ----------
    bootstrap
        Draw this many resamples, for confidence intervals.
    quantiles
        Cut the rows into so many groups of equal weight along the first axis.
    window
        Follow the components through time, in windows of so many rows.
    step
        The rows from one window to the next; by default one.
    """

    takes = ("rows", "scanned")
    bootstrap: int | None = None
    quantiles: int | None = None
    window: int | None = None
    step: int | None = None

    def complete(self, model: Any, data: Any, roles: Any, layout: LayoutFlags) -> Any:
        from karhunen._analysis.analyze import usual_scale

        model.scale = usual_scale(data) if model.scale is True else model.scale
        return super().complete(model, data, roles, layout)

    def analyse(self, data: Any, model: Any, roles: Any) -> Any:
        from karhunen._analysis.analyze import analyze_with
        from karhunen._analysis.rolling import rolling_with

        recommend = model.n_components is None
        if self.window is None and self.step is None:
            return analyze_with(data, model, roles, recommend, self.bootstrap or 0, self.quantiles)
        if self.window is None:
            raise ParameterError("--step needs --window.")
        if self.bootstrap or self.quantiles:
            raise ParameterError("With --window, leave out --bootstrap and --quantiles.")
        step = 1 if self.step is None else self.step
        return rolling_with(data, model, roles, self.window, step, recommend)


@dataclass(frozen=True, kw_only=True)
class WithRowsToCheck(Input):
    """
    Parameters
    ----------
    check
        A file of new rows to check against the limits.
        It takes the reading flags as --check-sheet, --check-drop-rows and so on.
    """

    main = ("check",)
    check: File = None
    check_reading: CheckReading = None  # type: ignore[valid-type]

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        known = replace(reading.known, keeps_empty_rows=True)
        return super().read(file, layout, replace(reading, known=known))

    def further_files(self) -> list[str]:
        return [] if self.check is None else [self.check]

    def complete(self, model: Any, data: Any, roles: Any, layout: LayoutFlags) -> Any:
        if self.check is None:
            return roles
        return replace(
            roles, new_rows=self.new_rows(self.check, "check", self.check_reading, data, layout)
        )


@dataclass(frozen=True, kw_only=True)
class Response(Input):
    """
    Parameters
    ----------
    y
        The response: the names of columns, or a second file with the same rows.
        That takes the reading flags as --y-sheet, --y-header and so on.
    y_columns
        The only columns to take from a second file.
    """

    main = ("y",)
    y: Annotated[tuple[str, ...], COLUMN_OR_FILE] = ()
    y_columns: tuple[str, ...] = ()
    y_reading: ResponseReading = None  # type: ignore[valid-type]

    def further_files(self) -> list[str]:
        return [name for name in self.y if names_file(name)]

    def complete(self, model: Any, data: Any, roles: Any, layout: LayoutFlags) -> Any:
        from karhunen._cli.loading import picked, read_beside, response

        y = response(self.y, data, partial(read_beside, data, flags=self.y_reading, layout=layout))
        if not self.y_columns:
            return replace(roles, y=y)
        parameters = model.get_params()
        design = [*(parameters.get("conditions") or ()), parameters.get("strata")]
        return replace(
            roles, y=picked(y, (*self.y_columns, *filter(None, design)), data, roles.labels)
        )


@dataclass(frozen=True, kw_only=True)
class Replicated(Response):
    """
    Parameters
    ----------
    groups
        The column whose labels keep replicates in one fold of the cross-validation.
    """

    groups: Column = None

    def complete(self, model: Any, data: Any, roles: Any, layout: LayoutFlags) -> Any:
        return replace(super().complete(model, data, roles, layout), fold_groups=self.groups)


@dataclass(frozen=True, kw_only=True)
class Calibration(Replicated):
    """
    Parameters
    ----------
    test
        A file of new rows with their responses, for RMSEP, bias and R².
        It takes the reading flags as --test-sheet, --test-drop-rows and so on.
    """

    test: File = None
    test_reading: TestReading = None  # type: ignore[valid-type]

    def further_files(self) -> list[str]:
        return [*super().further_files(), *filter(None, [self.test])]

    def complete(self, model: Any, data: Any, roles: Any, layout: LayoutFlags) -> Any:
        from karhunen._roles.samples import join_samples
        from karhunen._tables.names import positions

        roles = super().complete(model, data, roles, layout)
        if self.test is None:
            return roles
        new_rows = self.new_rows(self.test, "test", self.test_reading, data, layout)
        if isinstance(roles.y, list):
            own = [x for x in roles.y if x in data]
            positions(own, new_rows.columns, f"column in {self.test} called")
            if roles.samples is not None and not set(roles.y) <= set(new_rows.columns):
                new_rows = join_samples(new_rows, roles)[0]
        return replace(roles, new_rows=new_rows)


class MixedColumns(Input):
    def complete(self, model: Any, data: Any, roles: Any, layout: LayoutFlags) -> Any:
        from karhunen._tables.names import split_names

        model.categorical = list(split_names(model.categorical or (), data.columns)) or None
        return roles


class TableOrKernel(Input):
    def complete(self, model: Any, data: Any, roles: Any, layout: LayoutFlags) -> Any:
        model.scale = model.kernel != "precomputed" and model.scale
        return roles
