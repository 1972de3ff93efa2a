"""Where a Project's scripts are, and which of them a caller may read or change."""

import os

from ql3.deployment import script_files
from ql3.deployment.folder import HOMES, RUNTIME
from ql3.model.access.roles import DEFAULT_PROJECT
from ql3.model.errors import Conflict, Forbidden, Invalid
from ql3.model.tasks.commands import Power
from ql3.operations.operation import Call
from ql3.operations.tasks import privileges

_PROJECTS = "projects"


def root_of(call: Call) -> str:
    """Return the scripts folder of the call's Project.

    Another Project's folder lies among the default Project's scripts, where a link could take its
    place. That raises Conflict.
    """
    top = call.deployment.scripts
    root = call.deployment.scripts_of(call.project_id)
    resolved = os.path.relpath(os.path.realpath(root), os.path.realpath(top))
    if resolved != os.path.relpath(root, top):
        raise Conflict(
            "a link stands in place of this Project's folder of scripts, and links are not followed"
        )
    return root


def check_change(call: Call, path: str) -> None:
    """Refuse to change ql3's own files, another Project's, or those of a stronger Task."""
    names = script_files.steps(path)
    if not names:
        return
    top, *_ = names
    if top.startswith(RUNTIME):
        raise Invalid("{folder} holds ql3's own files; choose another folder", folder=top)
    if top == _PROJECTS and call.project_id == DEFAULT_PROJECT:
        raise Invalid(
            "{folder} holds the scripts of other Projects; change those in their Project",
            folder=top,
        )
    privileges.check_file(call, "/".join(names))


def check_reading(call: Call, path: str) -> None:
    """Keep the jobs' homes, where programs store logins, and other Projects' files to owners."""
    closed = [HOMES, _PROJECTS] if call.project_id == DEFAULT_PROJECT else [HOMES]
    top = next(iter(script_files.steps(path)), None)
    if top in closed and privileges.power(call) < Power.OWNER:
        raise Forbidden(
            "{folder} holds none of this Project's scripts, so only an owner may read it",
            folder=top,
        )
