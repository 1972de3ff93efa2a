"""The Task that installs a manager's packages. Its option `packages` is the list."""

from collections.abc import Mapping

from ql3.model.packages import Manager
from ql3.model.tasks.commands import ListedPackage, PackageList
from ql3.model.tasks.options import TaskOptions

TYPES: dict[int, Manager] = {0: "npm", 1: "pip"}
"""The managers, by the numbers that QingLong 2.x gives them."""

_SETTINGS: dict[Manager, str] = {"pip": "PIP_*", "npm": "NPM_CONFIG_*"}
"""The Variables that configure each manager."""


def of(manager: Manager, requirements: Mapping[int, str]) -> PackageList:
    """Return the list that holds these requirements, which are given by their ids."""
    items = [
        ListedPackage(id=package_id, requirement=requirement)
        for package_id, requirement in requirements.items()
    ]
    return PackageList(manager=manager, items=items)


def left_over_keys(requirements: Mapping[int, str]) -> list[str]:
    """Return the keys of the environment in which release 0.1.0 kept these requirements."""
    return [f"package_{package_id}" for package_id in requirements]


def new_task(manager: Manager, requirements: Mapping[int, str]) -> TaskOptions:
    """Return the options of the Task that installs a manager's packages.

    It also runs at each boot, since a new container or a restored backup may lack them.
    """
    return TaskOptions(
        name=f"Install {manager} packages",
        command=f"ql install {manager}",
        qinglong=True,
        packages=of(manager, requirements),
        variables=[_SETTINGS[manager], "HTTP*_PROXY", "http*_proxy"],
        timeout="1h",
        overlap="queue",
        boot=True,
    )
