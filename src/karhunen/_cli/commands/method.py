"""The command that every method shares: read, analyse, print, write."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from cyclopts import Parameter

from karhunen._cli import flags
from karhunen._cli.methods.base import MethodFlags
from karhunen._cli.terminal import tell
from karhunen._files.atomic import together
from karhunen._files.reading.options import ReadOptions


def command_for(kind: type[MethodFlags]) -> Callable[..., None]:
    def command(
        file: str,
        /,
        *,
        method: Any = None,
        layout: flags.Layout = None,
        roles: flags.Roles = None,
        output: flags.Output = None,
        reading: flags.Reading = None,
    ) -> None:
        run(
            file,
            method or kind(),
            layout or flags.LayoutFlags(),
            roles or flags.RoleFlags(),
            output or flags.OutputFlags(),
            reading or ReadOptions(),
        )

    command.__annotations__["method"] = Annotated[kind | None, Parameter(name="*", group="Method")]
    for name in kind.unlisted:
        hint = command.__annotations__[name]
        command.__annotations__[name] = Annotated[hint, Parameter(show=False)]
    summary = (kind.__doc__ or "").partition("\n")[0]
    command.__doc__ = (
        f"{summary}\n\nParameters\n----------\nfile\n    The data; - for standard input."
    )
    return command


def run(
    file: str,
    method: MethodFlags,
    layout: flags.LayoutFlags,
    roles: flags.RoleFlags,
    output: flags.OutputFlags,
    reading: ReadOptions,
) -> None:
    from karhunen._cli.outputs import check_outputs
    from karhunen._cli.tables import roles_of
    from karhunen._files.export import checked_suffix, is_workbook

    if output.report:
        checked_suffix(output.report, (".html", ".htm"))
    inputs = [file, *method.inputs()]
    workbook = output.out if output.out and is_workbook(output.out) else None
    check_outputs([output.report, output.save, workbook], inputs)
    data = method.read(file, layout, reading)
    read = partial(method.read, layout=layout, reading=reading)
    deliver(method.analyse(data, roles_of(data, layout, roles), read), method, output, inputs)


def deliver(result: Any, method: MethodFlags, output: flags.OutputFlags, inputs: list[str]) -> None:
    """Write the files and then print, so that a closed pipe costs none of them."""
    import karhunen as kh
    from karhunen._cli.outputs import check_outputs
    from karhunen._cli.summary import as_json, as_text
    from karhunen._files.export import exported_files

    if output.out and output.out.is_dir():
        check_outputs([output.report, output.save, *exported_files(result, output.out)], inputs)
    writers = ((output.out, "export"), (output.save, "save"), (output.report, "report"))
    with together():
        written = [getattr(kh, writer)(result, path) for path, writer in writers if path]
        written += method.write(result)
    tell("note", [note for note in result.notes if note not in result.findings])
    tell("wrote", written)
    shown, rows = method.shown, method.most_rows
    print(as_json(result, shown) if output.json else as_text(result, shown, rows))
