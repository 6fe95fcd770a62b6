"""The server's addresses: the page, its changes, the user's actions, and files in and out."""

import asyncio
import mimetypes
from contextlib import suppress
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from karhunen._app import uploads
from karhunen._app.actions import act, batch_folder
from karhunen._app.downloads import IN_PLACE, downloads_of
from karhunen._app.form_fields import METHOD, label_of, spoken
from karhunen._app.notices import describe_option, method_name
from karhunen._app.records import COLUMNS_A_PAGE, ROLE_WORDS
from karhunen._app.setup import SECOND
from karhunen._app.suitability import sorted_methods
from karhunen._app.workbench import Workbench
from karhunen._catalogue import COMMANDS
from karhunen._messages import command_line, printable, shortened
from karhunen.errors import LimitError

_WAIT = 25
"""The seconds for which a page's request waits for a change."""
_TEMPLATES = Environment(
    loader=PackageLoader("karhunen._app", "page"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_FUNCTIONS = (
    command_line,
    describe_option,
    downloads_of,
    label_of,
    method_name,
    sorted_methods,
    spoken,
)
_TEMPLATES.globals |= {function.__name__: function for function in _FUNCTIONS} | {
    "COLUMNS_A_PAGE": COLUMNS_A_PAGE,
    "COMMANDS": COMMANDS,
    "IN_PLACE": IN_PLACE,
    "METHOD": METHOD,
    "ROLE_WORDS": ROLE_WORDS,
    "SECOND": SECOND,
    "uploads": uploads,
}
_TEMPLATES.policies["json.dumps_kwargs"] = {"default": vars}  # For the records.
_TEMPLATES.filters["short"] = lambda text, limit=40: printable(shortened(str(text), limit))


def build_site(bench: Workbench, secret: str) -> Starlette:
    # Windows' registry may call a script plain text, which a browser would not run.
    mimetypes.add_type("text/javascript", ".js")

    def render() -> str:
        text = _TEMPLATES.get_template("workbench.html").render(bench=bench)
        return text.encode(errors="replace").decode()  # Typed text may hold half a character.

    async def page(request: Request) -> Response:
        """Return the page; but if it is the version that the asker has, first await a change."""
        if request.query_params.get("since") == str(bench.version) and not bench.is_closed:
            with suppress(TimeoutError):
                await asyncio.wait_for(bench.changed.wait(), _WAIT)
        return HTMLResponse(render())

    async def action(request: Request) -> Response:
        answer = {}
        with bench.telling_errors():
            answer = await act(bench, await request.json())
        return JSONResponse(answer | {"page": render()})

    async def upload(request: Request) -> Response:
        batch, name = (
            batch_folder(bench, request.path_params["batch"]),
            request.query_params["name"],
        )
        if "content-length" not in request.headers or "transfer-encoding" in request.headers:
            return Response("A file must come with its size.", 411)
        try:
            size = int(request.headers["content-length"])
            await uploads.receive(request.stream(), size, batch, name)
        except (LimitError, OSError, ClientDisconnect) as error:
            status = 413 if isinstance(error, LimitError) else 400
            return Response(
                f"The file could not be taken. {error}", status, {"Connection": "close"}
            )
        return Response(status_code=204)

    async def download(request: Request) -> Response:
        number, kind = request.path_params["number"], request.path_params["kind"]
        run = bench.runs.by_number.get(number)
        if not (run and (path := await bench.runs.make(run, kind))):
            return Response("There is no such file.", 404, media_type="text/plain")
        if "save" in request.query_params or kind != IN_PLACE:
            return FileResponse(path, filename=run.name_of(path))
        # The report has a policy of its own, by which only its script may run.
        return FileResponse(path, headers={"Content-Security-Policy": "frame-ancestors 'self'"})

    routes = [
        Route("/", page),
        Route("/act", action, methods=["POST"]),
        Route("/uploads/{batch:int}", upload, methods=["PUT"]),
        Route("/runs/{number:int}/{kind}", download),
        Mount("/page", StaticFiles(directory=str(files("karhunen._app") / "page"))),
    ]
    return Starlette(routes=[Mount(f"/{secret}", routes=routes)])
