"""The panel's styles, scripts and icon, at addresses that change when any of them does.

A browser can therefore keep them, and need not ask about each of a dozen modules on every page.
The version is a folder in the address, so that one module's import of another has it too.
"""

from functools import cache
from hashlib import sha256
from pathlib import Path

from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

_FOLDER = Path(__file__).with_name("static")
_VERSION_LENGTH = 12


def mount() -> Mount:
    """Return the route. It takes any version, since a cluster's nodes may differ in an upgrade."""
    return Mount("/static/{version}", StaticFiles(directory=_FOLDER))


def path(name: str) -> str:
    """Return the path at which a page asks for a file."""
    return _prefix() + name


def is_current(requested_path: str) -> bool:
    """Return whether a path asks for a file in the version that this process has."""
    return requested_path.startswith(_prefix())


@cache
def _prefix() -> str:
    digest = sha256()
    for file in sorted(_FOLDER.iterdir()):
        digest.update(file.name.encode() + file.read_bytes())
    return f"/static/{digest.hexdigest()[:_VERSION_LENGTH]}/"
