"""`karhunen app`: start the server, open its page, and clear up afterwards."""

import secrets
import socket
import tempfile
import webbrowser
from contextlib import suppress
from pathlib import Path
from threading import Thread

from karhunen._cli.terminal import tell
from karhunen.errors import FileError

_TICK = 0.1
_FORGOTTEN = 24 * 3600
"""Seconds without an open page, after which it quits, since it may have no window to close."""


def app(file: Path | None = None, /, *, no_browser: bool = False) -> None:
    """Open the workbench, a page in your browser in which a whole job needs no typing.

    Parameters
    ----------
    file
        A file or folder of data, or a saved model, to start with.
    no_browser
        Only print the page's address.
    """
    import asyncio

    if file and not file.exists():
        raise FileError(f"There is no file {file}. Check the name and the folder.")
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="karhunen-app-", ignore_cleanup_errors=True) as folder,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        asyncio.run(_serve(listener, Path(folder), file and file.absolute(), not no_browser))


async def _serve(listener: socket.socket, folder: Path, file: Path | None, opens: bool) -> None:
    import asyncio

    import uvicorn

    from karhunen._app.guard import Guard
    from karhunen._app.site import build_site
    from karhunen._app.workbench import Workbench

    bench, secret = Workbench(folder), secrets.token_urlsafe(24)
    guard = Guard(build_site(bench, secret), listener.getsockname()[1], secret)
    # Without a log, as each request's path holds the secret.
    config = uvicorn.Config(
        guard,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        if file:
            bench.start(bench.fetch(file))
        print(guard.address, flush=True)
        tell("note", ["The workbench is at this address. Stop it with its Quit button, or Ctrl+C."])
        if opens:  # A browser that runs in the terminal would not return.
            Thread(target=webbrowser.open, args=[guard.entrance], daemon=True).start()
        while not (server.should_exit or serving.done() or bench.is_closed):
            await asyncio.sleep(_TICK)
            guard.idle += _TICK  # A clock might count the time for which a laptop slept.
            server.should_exit |= guard.idle > _FORGOTTEN
    finally:
        await bench.close()
        server.should_exit = True
        await serving
