"""The registries that pip and npm install from.

A mirror is kept as a Variable, since its URL may hold a password.
"""

import re

from ql3.model import secret_text
from ql3.model.access.credentials import Assurance
from ql3.model.errors import Damaged, Invalid, NotFound
from ql3.model.fields import Record
from ql3.model.packages import MANAGERS, MIRRORS, Manager
from ql3.model.variables import joined
from ql3.operations.operation import Call, Request, WriteRequest, WriteResult, operation
from ql3.operations.variables import variables
from ql3.store import variables as stored_variables

_URL = re.compile(r"https?://\S+")
_CREDENTIALS = re.compile(
    r"""
    (?<=://) .*\?.*@.*   # All of it, where a password with ? looks like a query with @.
    | (?<=://) .+ (?=@)  # A login
    | (?<=\?) .+         # A query
    """,
    re.VERBOSE,
)


class Mirror(Record, kw_only=True):
    """Where a manager installs from."""

    manager: Manager
    variable: str
    """The name of the Variable that holds the URL."""
    url: str = ""
    """With *** in the place of any credential. Empty for the manager's own registry."""
    damaged: bool = False


class SetMirror(WriteRequest, kw_only=True):
    """A request to choose the registry that a manager installs from."""

    manager: Manager
    url: str
    """Empty for the manager's own registry."""


@operation("package.mirrors", "secret.manage")
def list_mirrors(call: Call, request: Request) -> list[Mirror]:
    """Show each manager's mirror, without the credentials in its URL."""
    return [_mirror(call, manager) for manager in MANAGERS]


@operation("package.mirror", "secret.manage", Assurance.DELEGATED)
def set_mirror(call: Call, request: SetMirror) -> WriteResult:
    """Choose a manager's registry. It is kept as a Variable, since its URL may hold a password."""
    url = request.url.strip()
    if url and not _URL.fullmatch(url):
        raise Invalid("a mirror must read like https://mirror.example.org/simple")
    name = MIRRORS[request.manager]
    call.event.target = name
    if url:
        saved = call.nested(variables.set_variables, values={name: url})
        return WriteResult(status="unchanged" if saved.status == "unchanged" else "updated")
    try:
        call.nested(variables.delete, name=name)
    except NotFound:
        return WriteResult(status="unchanged")
    return WriteResult()


def _mirror(call: Call, manager: Manager) -> Mirror:
    mirror = Mirror(manager=manager, variable=MIRRORS[manager])
    try:
        variable = stored_variables.find(call.db, call.keyring, call.project_id, mirror.variable)
    except Damaged:
        mirror.damaged = True
        return mirror
    if variable:
        mirror.url = _without_credentials(joined(variable.entries) or "")
    return mirror


def _without_credentials(url: str) -> str:
    """Return a URL as it may be shown without an audited read. Other text is hidden whole."""
    if url and not _URL.fullmatch(url):
        return secret_text.MARK
    return secret_text.hide(_CREDENTIALS.sub(secret_text.MARK, url)).shown
