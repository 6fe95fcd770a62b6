"""Files at an address, fetched through fsspec to a temporary folder and then read as any others.

A fit may need many passes, and many a server cannot send a part of a file, so each is fetched once.
"""

import errno
import os
import re
import shutil
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from karhunen._files.atomic import Location, expand_home
from karhunen._files.copies import current_copies
from karhunen._sources.addresses import is_address, name_in, public_form, safe_name
from karhunen._sources.extras import require
from karhunen._sources.scratch import no_room
from karhunen.errors import FileError, KarhunenError, MissingExtraError

_PATIENCE = 60
"""The seconds for which a server may stay silent. A whole download may take any time."""
_CHUNK_BYTES = 2**20
_COMPANIONS = {".bed": (".bim", ".fam"), ".pgen": (".pvar", ".psam")}


def is_remote(location: Location) -> bool:
    """Whether this is an address of which a copy has to be fetched."""
    return is_address(location) and not str(location).startswith(("file://", "local://"))


def names_file(text: str) -> bool:
    """Whether a word that could be a column's name is that of a file."""
    return is_address(text) or expand_home(text).is_file()


def local_path(location: Location) -> Path:
    """Return the path at which a location can be read, within `keeping_copies`."""
    if not is_address(location):
        return expand_home(location)
    copies, given = current_copies(), str(location)
    address = copies.withheld.get(given, given)
    if not is_remote(address):
        path = Path(require("fsspec", "remote").url_to_fs(address)[1])
        return path if path.exists() else Path(unquote(str(path)))
    if address not in copies.paths:
        require("fsspec", "remote")
        try:
            copies.paths[address] = _fetch(address, copies.new_folder())
        except KarhunenError:
            raise
        except Exception as error:  # Each protocol's library has errors of its own.
            failure = _failure(address, error)
        if address not in copies.paths:
            raise failure  # Out here, as the first error would bring the whole address along.
    return copies.paths[address]


def _fetch(address: str, folder: Path) -> Path:
    """Copy a file, a folder or the files of a pattern, and return the path that stands for them."""
    system, path = require("fsspec", "remote").url_to_fs(address, **_web_options(address))
    system.invalidate_cache()
    target = folder / name_in(address)
    is_web = path.startswith(("http://", "https://"))
    plain = path.partition("?")[0] if is_web else path
    star = plain.find("*", plain.rfind("@") + 1 if is_web else 0)  # But not one in a password.
    if star >= 0:
        top = plain[: plain.rfind("/", 0, star) + 1]
        found = [name for name, x in system.glob(path, detail=True).items() if x["type"] == "file"]
        if not found:
            raise FileError(f'"{public_form(address)}" matches no file. Check the pattern.')
    elif path.endswith("/") if is_web else system.isdir(path):  # Any page passes for a folder.
        top, found = path, system.find(path)
    else:
        top, found = path, []
    for name in found:
        below = name.removeprefix(top).strip("/")
        parts = [safe_name(unquote(x) if is_web else x) for x in below.split("/")]
        _copy(system, name, target.joinpath(*parts))
    if not found:
        _copy(system, path, target)
        for suffix in _COMPANIONS.get(target.suffix, ()):
            beside = plain.removesuffix(target.suffix) + suffix + path[len(plain) :]
            _copy(system, beside, target.with_suffix(suffix))
    return target / "**" if star >= 0 else target


def _copy(system: Any, name: str, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists():
        raise FileError(f"Two of the files would both be called {target.name}. Rename one.")
    if system.async_impl:
        system.get_file(name, str(target))
        return
    with system.open(name) as source, target.open("wb") as file:
        shutil.copyfileobj(source, file, _CHUNK_BYTES)


def _web_options(address: str) -> dict[str, Any]:
    if not (schemes := re.findall(r"(?:^|::)(https?)://", address)):
        return {}
    timeout = require("aiohttp", "remote").ClientTimeout(None, _PATIENCE, _PATIENCE)
    # A signature holds only for the address as it was written.
    is_encoded = "%" in address and address.isascii() and " " not in address
    return {schemes[0]: {"client_kwargs": {"timeout": timeout}, "encoded": is_encoded}}


def _failure(address: str, error: BaseException) -> KarhunenError:
    """Return the error for a failed download. A library's own words may repeat credentials."""
    public = public_form(address)
    if isinstance(error, ImportError):
        return MissingExtraError(f"{public} needs a further package. {error}")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return FileError(no_room(public, error))
    while isinstance(error, FileNotFoundError) and error.__cause__:
        error = error.__cause__
    kind, number = type(error).__name__, getattr(error, "errno", None)
    if isinstance(status := getattr(error, "status", None), int):
        from http.client import responses

        cause = f"the server answered {status} {responses.get(status, '')}".strip()
    elif isinstance(error, FileNotFoundError):
        cause = "there is no such file"
    elif isinstance(error, TimeoutError):
        cause = f"the server was silent for {_PATIENCE} seconds"
    elif kind in ("ClientPayloadError", "ServerDisconnectedError"):
        cause = "the download broke off"
    elif isinstance(number, int) and number > 0 and not re.search("SSL|Certificate|DNS", kind):
        cause = os.strerror(number)
    elif public == address:  # A redirection may still have led to a signed address.
        cause = re.sub(r"\S*://\S*", "...", f"{kind}, {error}").partition("\n")[0].rstrip(". ")
    else:
        cause = kind
    return FileError(f"{public} cannot be fetched: {cause}. Check the address and any credentials.")
