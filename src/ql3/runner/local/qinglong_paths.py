"""Gives a QingLong job `QL_DIR`, and the variables for the folders and files below it."""

import os
from contextlib import suppress
from typing import NamedTuple

from ql3.deployment import notify_forwarders, qinglong_tree, script_files
from ql3.deployment.folder import CONFIG, HOMES, PULLS, RUNTIME
from ql3.deployment.script_files import Owner
from ql3.model.errors import Conflict
from ql3.model.tasks.command_text import SINGLE_FILE_PREFIX
from ql3.model.tasks.working_directory import TOP
from ql3.runner.job_spec import SandboxSpec
from ql3.runner.local.reach import Reach

_CONFIG_FILES = {
    "file_config_user": "config.sh",
    "file_task_before": "task_before.sh",
    "file_task_before_js": "task_before.js",
    "file_task_before_py": "task_before.py",
    "file_task_after": "task_after.sh",
}


class Tree(NamedTuple):
    """One job's stand-in for `/ql`."""

    path: str
    write: list[str]
    """What a sandbox must add for it, and for the checkouts of the job's folders."""


def prepare(scripts: str, spec: SandboxSpec | None, reach: Reach | None, owner: Owner) -> Tree:
    """Make a job's tree. `reach` is None outside the sandbox."""
    pulled = _pulled_folders(scripts, spec) if spec else []
    write = []
    for folder in pulled:
        # Read-only scripts, or a tree that a script has spoilt, fail only the jobs that need it.
        with suppress(Conflict):
            qinglong_tree.make_for_subscription(scripts, folder, _puller(scripts, folder, owner))
        write += [qinglong_tree.of_subscription(folder), qinglong_tree.running_folder(folder)]

    # A subscription's scripts can change its tree, so a job with further folders has its own.
    if spec and len(pulled) == 1 and spec.folders == pulled:
        tree = qinglong_tree.of_subscription(pulled[0])
    else:
        home = _home(scripts, reach, owner)
        seen = os.path.relpath(reach.scripts, scripts) if reach else "."
        tree = qinglong_tree.in_home(home, seen_scripts=seen)
        with suppress(Conflict):
            qinglong_tree.make_in_home(scripts, tree, seen_scripts=seen, owner=owner)
    return Tree(path=f"{scripts}/{tree}", write=[f"{scripts}/{path}" for path in write])


def variables(tree: Tree, *, scripts: str, all_scripts: str) -> dict[str, str]:
    """Return the variables that 2.x's `task` exports, for the paths that ql3 has too.

    `scripts` are the Project's, and `all_scripts` the deployment's.
    """
    found = {
        "QL_DIR": tree.path,
        "dir_root": tree.path,
        "dir_data": f"{tree.path}/data",
        "dir_repo": f"{tree.path}/{qinglong_tree.REPOSITORIES}",
        "cmd_task": "task",
        "cmd_ql": "ql",
    }
    found |= {name: f"{tree.path}/{path}" for name, path in qinglong_tree.FOLDERS.items()}
    found |= {name: f"{scripts}/{CONFIG}/{file}" for name, file in _CONFIG_FILES.items()}
    for file, name in notify_forwarders.VARIABLES.items():
        users_file = f"{scripts}/{file}"
        has_own = os.path.isfile(users_file) and not os.path.islink(users_file)
        found[name] = users_file if has_own else f"{all_scripts}/{RUNTIME}/lib/{file}"
    return found


def _home(scripts: str, reach: Reach | None, owner: Owner) -> str:
    """Return the folder for a job's own tree. Outside the sandbox, an account's jobs share one."""
    if reach and reach.home:
        return os.path.relpath(reach.home, scripts)
    return f"{HOMES}/account" if owner == script_files.UNCHANGED else f"{HOMES}/account-{owner.uid}"


def _puller(scripts: str, folder: str, owner: Owner) -> Owner:
    """Return the account that pulls a folder. It must own the tree, whichever job comes first."""
    if os.geteuid() != 0:
        return script_files.UNCHANGED
    try:
        status = os.lstat(f"{scripts}/{PULLS}/{folder}")
    except OSError:
        return owner
    return Owner(uid=status.st_uid, gid=status.st_gid)


def _pulled_folders(scripts: str, spec: SandboxSpec) -> list[str]:
    """Return those of a job's own folders that a repository fills."""
    return [
        name
        for name in spec.folders
        if name != TOP
        and not name.startswith(SINGLE_FILE_PREFIX)
        and (spec.pulls or os.path.isdir(f"{scripts}/{PULLS}/{name}"))
    ]
