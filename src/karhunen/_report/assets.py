"""The templates, styles and scripts in `page/`."""

from importlib.resources import files

from jinja2 import Environment, FunctionLoader, StrictUndefined, Template


def asset(name: str) -> str:
    return (files("karhunen._report") / "page" / name).read_text("utf-8")


_ENVIRONMENT = Environment(
    loader=FunctionLoader(asset),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def page_template(name: str) -> Template:
    """Return a template that escapes whatever is put into it."""
    return _ENVIRONMENT.get_template(name)
