"""What a job's `ql` command runs.

The shell script `ql` starts it as `python -m ql3.qinglong.command WORD...`. It finds the scripts
folder in `dir_scripts`, and a subscription's secrets in the variables named `sub_*`. A Task's
options `subscription` and `packages` come in variables whose names start with `QL3_`.

A job that is running during an upgrade starts the new release's module. So its name, its arguments
and its environment must stay as they are.
"""

import os
import sys
from typing import TYPE_CHECKING

from ql3.model import hints
from ql3.model.errors import Invalid, Ql3Error
from ql3.model.messages import Message

if TYPE_CHECKING:
    from ql3.model.packages import Manager


def main(words: list[str]) -> None:
    """Carry out `ql WORD...`. Each command imports only what it needs."""
    environment = dict(os.environ)
    scripts_folder = environment["dir_scripts"]
    # No program that a pull starts may get the subscription's secrets by accident.
    for name in environment:
        if name.startswith("sub_"):
            del os.environ[name]
    match words:
        case ["repo" | "raw", *_]:
            _pull(words, scripts_folder, environment)
        case ["install", "pip"]:
            _install("pip", scripts_folder, environment)
        case ["install", "npm"]:
            _install("npm", scripts_folder, environment)
        case ["rmlog", *_]:
            print(Message("ql3 removes old logs by itself: see the setting keep_logs."))
        case _:
            raise Invalid("ql3 has only `ql repo` and `ql raw`")


def _pull(words: list[str], scripts_folder: str, environment: dict[str, str]) -> None:
    from ql3.qinglong.v2.runtime.lib import ql3_api
    from ql3.scripts.subscriptions import pull

    pull.run(words, scripts_folder, environment, ql3_api.call)


def _install(manager: "Manager", scripts_folder: str, environment: dict[str, str]) -> None:
    from ql3.scripts.packages import installing

    # Without a list, everything that is installed would be taken for unwanted.
    listed = environment.get(f"QL3_{manager.upper()}_PACKAGES")
    if listed is None:
        raise Invalid("this Task has no list of packages; use `ql3 deps add`")
    installing.run(manager, listed.splitlines(), scripts_folder)


if __name__ == "__main__":
    try:
        # A job that an older release started is not told its Project.
        project_id = os.environ.get("QL3_JOB_PROJECT")
        with hints.aimed_at(hints.of_project(project_id) if project_id else None):
            main(sys.argv[1:])
    except (Ql3Error, OSError) as error:
        sys.exit(f"ql: {error}")
