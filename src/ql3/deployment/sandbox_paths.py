"""The paths that no sandbox may be widened to, since nothing would be left of it."""

import os

from ql3.deployment import locations
from ql3.deployment.folder import Deployment
from ql3.model.errors import Invalid
from ql3.model.tasks.commands import Command

_INSTALLATION = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
"""The folder that holds ql3's own code, and the libraries beside it."""


def check(deployment: Deployment, command: Command, old: Command | None) -> None:
    """Refuse the paths that a command newly reads or writes, if they lead to ql3's own files."""
    for path in command.write:
        if old is None or path not in old.write:
            _check_writable(deployment, path)
    for path in command.read:
        if (old is None or path not in old.read) and exposes_keys(deployment, path):
            raise _exposure(deployment, path)


def exposes_keys(deployment: Deployment, path: str) -> bool:
    """Return whether a path holds the deployment or a key, or lies in it outside the scripts."""
    if _lies_in(path, deployment.scripts) and not _lies_in(deployment.root, path):
        return False
    private_paths = (deployment.root, *locations.of_key_files(deployment))
    return any(_overlap(path, private) for private in private_paths)


def _check_writable(deployment: Deployment, path: str) -> None:
    if exposes_keys(deployment, path):
        raise _exposure(deployment, path)
    if _overlap(path, deployment.scripts):
        raise Invalid(
            "{path} holds the scripts or lies among them; "
            "let the job write a folder there with --folder NAME",
            path=path,
        )
    if _overlap(path, _INSTALLATION):
        raise Invalid(
            "a job that writes {path} could change ql3 itself; name another folder", path=path
        )


def _exposure(deployment: Deployment, path: str) -> Invalid:
    if not _overlap(path, deployment.root):
        return Invalid(
            "{path} would open a key of the deployment to the job; "
            "name a narrower path, or use --no-sandbox",
            path=path,
        )
    return Invalid(
        "{path} would open the deployment in {root} to the job; "
        "name a narrower path, or use --no-sandbox",
        path=path,
        root=deployment.root,
    )


def _overlap(path: str, other: str) -> bool:
    return _lies_in(path, other) or _lies_in(other, path)


def _lies_in(path: str, folder: str) -> bool:
    """Return whether a path is a folder or lies in it, once links are followed."""
    real_folder = os.path.realpath(folder)
    return os.path.commonpath([os.path.realpath(path), real_folder]) == real_folder
