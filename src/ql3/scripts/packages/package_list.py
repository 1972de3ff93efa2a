"""A manager's Task. Each entry `package_N` of its environment is a requirement, and N is its id in the Open API."""

from collections.abc import Mapping

from ql3.model.packages import Manager
from ql3.model.tasks.options import TaskOptions

PREFIX = "packages:"
TYPES: dict[int, Manager] = {0: "npm", 1: "pip"}
"""By 2.x's numbers."""
_KEY = "package_"


def read(environment: Mapping[str, str | None]) -> dict[int, str]:
    numbered = (
        (name.removeprefix(_KEY), value)
        for name, value in environment.items()
        if name.startswith(_KEY)
    )
    return dict(
        sorted((int(number), value) for number, value in numbered if number.isdigit() and value)
    )


def environment(requirements: Mapping[int, str | None]) -> dict[str, str | None]:
    return {f"{_KEY}{number}": requirement for number, requirement in requirements.items()}


def new_task(manager: Manager, requirements: Mapping[int, str | None]) -> TaskOptions:
    """It also runs at each boot, since a new container or a restored backup may lack what it installed."""
    return TaskOptions(
        name=f"Install {manager} packages",
        command=f"ql install {manager}",
        qinglong=True,
        env=environment(requirements),
        variables=["PIP_*" if manager == "pip" else "NPM_CONFIG_*", "HTTP*_PROXY", "http*_proxy"],
        timeout="1h",
        overlap="queue",
        boot=True,
    )
