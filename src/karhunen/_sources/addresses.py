"""Addresses such as https://host/file.csv, and how to speak of one without its credentials."""

import os
import re
from urllib.parse import unquote

_ADDRESS = re.compile(r"(\w[^:]*::)*[A-Za-z][\w+.-]+://")
_LINK = re.compile(r"::(?=[A-Za-z][\w+.-]+://)")
_HOST = re.compile(r"(\[[^\]]*\]|[^:@/]*)(:\d+)?(/|$)")
_RESERVED = re.compile(r'[\x00-\x1f<>:"|?*\\/]')
"""What some system does not allow in a file's name."""


def is_address(location: object) -> bool:
    """Whether this is an address, or a chain of them as in zip://a.csv::https://host/b.zip."""
    return isinstance(location, str) and bool(_ADDRESS.match(location))


def public_form(location: str | os.PathLike[str]) -> str:
    """Return an address without any user, password, query or fragment; and a path as it is."""
    text = os.fspath(location)
    if not is_address(text):  # A Path makes one slash of two.
        mended = re.sub(r"(?<=\w\w):[/\\](?![/\\])", "://", text)
        return public_form(mended) if is_address(mended) else text
    links = []
    for link in _LINK.split(text):
        scheme, slashes, rest = link.partition("://")
        links.append(scheme + slashes + re.split(r"[?#;]", _after_user(rest))[0])
        if scheme.startswith("http"):  # It ends a chain, so whatever follows is of its query.
            break
    return "::".join(links)


def _after_user(rest: str) -> str:
    """Drop user:password@. As people type it, a password may hold any of @ / ? and #."""
    if not _HOST.match(re.split(r"[?#]", rest)[0]) and "@" in rest:
        rest = rest.partition("@")[2]
    elif ":" not in rest.partition("/")[0]:  # Any @ is of the path, as in name@revision.
        return rest
    return rest[re.split(r"[?#]", rest)[0].rfind("@") + 1 :]


def name_in(address: str) -> str:
    """Return the name of the file or folder that an address leads to."""
    ends = (link.partition("://")[2].rstrip("/") for link in public_form(address).split("::"))
    return safe_name(unquote(next(filter(None, ends), "").rpartition("/")[2]))


def safe_name(name: str) -> str:
    """Return a name from elsewhere as one that a file can have, within its own folder."""
    return _RESERVED.sub("_", name)[-200:] if name.strip(". ") else "data"
