"""The outcome of an analysis: named, labelled tables that cannot be changed."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import pandas as pd

from karhunen._catalogue import located
from karhunen._messages import plural
from karhunen._results.captions import PRINCIPAL, AxisNames, captions_of
from karhunen._stored import stored_name
from karhunen._tables.names import suggestion

T = TypeVar("T")
_SHOWN = 10
_BEFORE_ROTATION = ("eigenvalues", "component_thresholds")


def last_step(model: Any) -> Any:
    """Return the estimator that ends a scikit-learn pipeline, or else the model itself."""
    if stored_name(type(model)):  # It is one of ours, and there is no need to load pipelines.
        return model
    from sklearn.pipeline import Pipeline

    return last_step(model.steps[-1][1]) if isinstance(model, Pipeline) else model


def is_rotated(model: Any) -> bool:
    """Whether the axes of an estimator, or of a pipeline's last step, have been rotated."""
    return bool(last_step(model)._is_rotated)


def axis_names(model: Any, before_rotation: bool = False) -> AxisNames:
    """Return what people call a model's axes, such as PC, RC or Dim."""
    names: AxisNames = last_step(model)._method.axis_names
    if names != PRINCIPAL or before_rotation or not is_rotated(model):
        return names
    return AxisNames("RC", last=last_step(model).n_components_)


def as_read(result: "Result", name: str) -> pd.DataFrame:
    """Return a table with its axes in the method's own words. Users' names stay as they are."""
    table, caption = result.tables[name], captions_of(last_step(result.model), [name])[name]
    if (say := axis_names(result.model, name in _BEFORE_ROTATION)) == PRINCIPAL:
        return table
    for column in table.columns if caption.axis_cells else ():
        if column.startswith(caption.axis_cells):
            table[column] = table[column].map(say)
    table = table.rename(index=say) if caption.is_by_axis else table
    return table if caption.has_users_columns else table.rename(columns=say)


def leading_table(result: "Result") -> str | None:
    """Return the name of the table that is read first. After a rotation, no eigenvalues are."""
    captions = captions_of(last_step(result.model), result.tables)
    passed = ("eigenvalues",) * is_rotated(result.model)
    main = (name for name, caption in captions.items() if caption.is_main and name not in passed)
    return next((name for name in main if not result.tables[name].empty), None)


class Named(Mapping[str, T]):
    """A read-only mapping. Tables are handed out as copies."""

    def __init__(self, items: Mapping[str, T]) -> None:
        self._items = dict(items)

    def __getitem__(self, name: str) -> T:
        if name not in self._items:
            raise KeyError(f"There is no {name!r} here. {suggestion(name, list(self._items))}")
        item: Any = self._items[name]
        return item.copy() if isinstance(item, pd.DataFrame) else self._items[name]

    def __contains__(self, name: object) -> bool:
        return name in self._items

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return f"<{', '.join(self._items)}>"


class Elements:
    """The tables about one kind of element, as attributes. False if there are none."""

    def __init__(self, tables: Named[pd.DataFrame], kind: str) -> None:
        self._tables, self._kind = tables, kind

    def __dir__(self) -> list[str]:
        prefix = f"{self._kind}_"
        return [name.removeprefix(prefix) for name in self._tables if name.startswith(prefix)]

    def __bool__(self) -> bool:
        return bool(dir(self))

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name.startswith("_"):
            raise AttributeError(name)
        if f"{self._kind}_{name}" not in self._tables:
            kind, known = self._kind.replace("_", " "), ", ".join(dir(self)) or "none"
            raise AttributeError(f"This analysis has no {kind} {name}. Its {kind} tables: {known}.")
        return self._tables[f"{self._kind}_{name}"]

    def __repr__(self) -> str:
        return f"<{self._kind} tables: {', '.join(dir(self)) or 'none'}>"


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What `analyze` found.

    Attributes
    ----------
    model
        A fitted clone of the estimator, or of the pipeline.
    tables : mapping
        Every table by name, as pandas frames.
    statistics : mapping
        Single numbers by name, such as limits and the recommended number of components.
    notes : tuple of str
        Each choice made for the user.
    findings : tuple of str
        The main results, in plain sentences.
    title, methods : str
        The method's name, and a paragraph that describes the analysis.
    n_rows, active_columns
        What was analysed.
    """

    model: Any
    tables: Named[pd.DataFrame]
    statistics: Named[float]
    notes: tuple[str, ...]
    findings: tuple[str, ...]
    title: str
    methods: str
    n_rows: int
    active_columns: tuple[Hashable, ...]
    _origin: ClassVar[Any] = None
    _call: ClassVar[str] = ""
    _reportable_groups: ClassVar[tuple[Hashable, ...]] = ()
    _file: ClassVar[str] = ""
    """Set by `analyze`. They are no fields, so a result with other tables starts without them."""

    def _with(self, **private: Any) -> "Result":
        vars(self).update(private)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle holds the tables, and never the data."""
        return {name: value for name, value in vars(self).items() if name != "_origin"}

    @property
    def eigenvalues(self) -> pd.DataFrame:
        """Each component's eigenvalue, proportion and cumulative proportion."""
        return self.tables["eigenvalues"]

    @property
    def rows(self) -> Elements:
        """`coordinates`, `cos2` and `contributions` of the active rows."""
        return Elements(self.tables, "row")

    @property
    def columns(self) -> Elements:
        """`coordinates`, `cos2`, `contributions` and `correlations` of the active columns."""
        return Elements(self.tables, "column")

    @property
    def categories(self) -> Elements:
        """`coordinates`, `cos2`, `v_test` and `p_value` of each category's centre."""
        return Elements(self.tables, "category")

    @property
    def supplementary_rows(self) -> Elements:
        return Elements(self.tables, "supplementary_row")

    @property
    def supplementary_columns(self) -> Elements:
        return Elements(self.tables, "supplementary_column")

    def _heading(self) -> str:
        columns = plural(len(self.active_columns), "column")
        return f"{self.title} of {plural(self.n_rows, 'row')} and {columns}"

    def _variance_table(self) -> pd.DataFrame:
        shown = as_read(self, "eigenvalues").head(_SHOWN).dropna(axis=1, how="all")
        styles = {
            name: "{:.1%}" if name in ("proportion", "cumulative") else "{:.5g}" for name in shown
        }
        table = pd.DataFrame({name: shown[name].map(form.format) for name, form in styles.items()})
        return table.rename_axis(columns="before rotation" if is_rotated(self.model) else None)

    def __repr__(self) -> str:
        variances = self._variance_table().to_string() if "eigenvalues" in self.tables else ""
        findings, notes = ("\n".join(f"- {x}" for x in y) for y in (self.findings, self.notes))
        parts = [self._heading(), findings, variances, notes]
        return "\n\n".join([*filter(None, parts), f"Tables: {', '.join(self.tables)}"])

    def _repr_html_(self) -> str:
        """The view is named and not imported, as a figure is, since it loads matplotlib."""
        return str(located("_report.notebook:as_html")(self))
