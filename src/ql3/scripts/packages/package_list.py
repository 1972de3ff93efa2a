"""The list of a manager's packages, which is kept in the environment of its Task.

Each entry `package_N` is a requirement, and N is the package's id in the Open API.
"""

from collections.abc import Mapping

from ql3.model.packages import Manager
from ql3.model.tasks.options import TaskOptions

PREFIX = "packages:"
"""With a manager's name after it, the id of that manager's Task."""
TYPES: dict[int, Manager] = {0: "npm", 1: "pip"}
"""The managers, by the numbers that QingLong 2.x gives them."""

_ENTRY_PREFIX = "package_"
_SETTINGS: dict[Manager, str] = {"pip": "PIP_*", "npm": "NPM_CONFIG_*"}
"""The Variables that configure each manager."""


def read(environment: Mapping[str, str | None]) -> dict[int, str]:
    """Return the requirements in a Task's environment, by id and in the order of their ids."""
    requirements = {}
    for name, requirement in environment.items():
        package_id = name.removeprefix(_ENTRY_PREFIX)
        if name.startswith(_ENTRY_PREFIX) and package_id.isdigit() and requirement:
            requirements[int(package_id)] = requirement
    return dict(sorted(requirements.items()))


def environment(requirements: Mapping[int, str | None]) -> dict[str, str | None]:
    """Return the entries that list these requirements. None removes an entry."""
    return {
        f"{_ENTRY_PREFIX}{package_id}": requirement
        for package_id, requirement in requirements.items()
    }


def new_task(manager: Manager, requirements: Mapping[int, str | None]) -> TaskOptions:
    """Return the options of the Task that installs a manager's packages.

    It also runs at each boot, since a new container or a restored backup may lack them.
    """
    return TaskOptions(
        name=f"Install {manager} packages",
        command=f"ql install {manager}",
        qinglong=True,
        env=environment(requirements),
        variables=[_SETTINGS[manager], "HTTP*_PROXY", "http*_proxy"],
        timeout="1h",
        overlap="queue",
        boot=True,
    )
