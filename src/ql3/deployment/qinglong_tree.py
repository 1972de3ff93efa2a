"""The folders that stand in for QingLong 2.x's `/ql`, and that jobs find in `QL_DIR`.

Each subscription has a tree of its own, which holds its checkout. Scripts list `$dir_repo` and
write there, and a right on a folder covers all below it, so no two can share one.
Any other job's tree lies in its home. All paths here are relative to a Project's scripts, and so
are all links, which therefore survive a move or a restore.
"""

import os
from contextlib import suppress

from ql3.deployment import script_files
from ql3.deployment.folder import CHECKOUTS, CONFIG, PULLS
from ql3.deployment.script_files import Owner

FOLDERS = {
    "dir_shell": "shell",
    "dir_tmp": ".tmp",
    "dir_raw": "data/raw",
    "dir_dep": "data/deps",
    "dir_db": "data/db",
    "dir_log": "data/log",
    "dir_list_tmp": "data/log/.tmp",
}
"""The folders of a tree that start empty, by the variables that name them."""
REPOSITORIES = "data/repo"
_LAST_MADE = "data/scripts"


def of_subscription(folder: str) -> str:
    """Return a subscription's tree."""
    return f"{PULLS}/{folder}/ql"


def in_home(home: str, *, seen_scripts: str) -> str:
    """Return the tree of a home whose jobs find the scripts at `.`, or in a working copy."""
    # A Task keeps its home when an edit gives it a working copy, or takes that away.
    return f"{home}/.ql" if seen_scripts == "." else f"{home}/.ql-top"


def checkout(folder: str) -> str:
    """Return the folder that has all the files of a subscription's repository."""
    return f"{of_subscription(folder)}/{REPOSITORIES}/{folder}"


def link_to_checkout(folder: str) -> str:
    """Return the link through which jobs with other trees find a checkout."""
    return f"{CHECKOUTS}/{folder}"


def running_folder(folder: str) -> str:
    """Return the folder of the locks by which a subscription's scripts and pulls take turns."""
    return f"{PULLS}/{folder}/running"


def unfinished_mark(folder: str) -> str:
    """Return the file that exists while a subscription's files are of two versions."""
    return f"{PULLS}/{folder}/unfinished"


def make_for_subscription(scripts: str, folder: str, owner: Owner) -> None:
    """Create a subscription's tree, unless it is there."""
    tree = of_subscription(folder)
    if _is_made(scripts, tree):
        return
    script_files.make(scripts, running_folder(folder), owner)
    script_files.make(scripts, f"{tree}/{REPOSITORIES}", owner)
    _link(scripts, link_to_checkout(folder), checkout(folder), owner)
    _fill(scripts, tree, seen_scripts=".", owner=owner)


def make_in_home(scripts: str, tree: str, *, seen_scripts: str, owner: Owner) -> None:
    """Create a home's tree, unless it is there."""
    if not _is_made(scripts, tree):
        _link(scripts, f"{tree}/{REPOSITORIES}", CHECKOUTS, owner)
        script_files.make(scripts, CHECKOUTS, owner)
        _fill(scripts, tree, seen_scripts=seen_scripts, owner=owner)


def _is_made(scripts: str, tree: str) -> bool:
    return os.path.lexists(f"{scripts}/{tree}/{_LAST_MADE}")


def _fill(scripts: str, tree: str, *, seen_scripts: str, owner: Owner) -> None:
    for path in FOLDERS.values():
        script_files.make(scripts, f"{tree}/{path}", owner)
    _link(scripts, f"{tree}/data/config", CONFIG, owner)
    _link(scripts, f"{tree}/{_LAST_MADE}", seen_scripts, owner)


def _link(scripts: str, path: str, target: str, owner: Owner) -> None:
    parent, name = os.path.split(path)
    with script_files.opened(scripts, parent, owner) as folder, suppress(FileExistsError):
        os.symlink(os.path.relpath(f"/{target}", f"/{parent}"), name, dir_fd=folder)
