"""The table of operations that the network may call. Those that touch this machine's files stay out of it."""

from typing import Any

from ql3.operations.access import accounts, apps, credentials, people
from ql3.operations.health import channels, nodes, status
from ql3.operations.operation import Operation
from ql3.operations.runs import explanations, runs, timelines
from ql3.operations.tasks import adoptions, catalog, lookups, manifests, tasks, triggers
from ql3.operations.variables import variables
from ql3.qinglong.v3 import definition_operations
from ql3.scripts import files
from ql3.scripts.packages import operations as packages
from ql3.scripts.subscriptions import operations as subscriptions

_MODULES = (
    *(
        tasks,
        triggers,
        catalog,
        lookups,
        definition_operations,
        manifests,
        adoptions,
        runs,
        explanations,
        timelines,
        status,
        nodes,
    ),
    *(variables, files, channels, accounts, people, credentials, apps),
    *(subscriptions, packages),
)

OPERATIONS: dict[str, Operation[Any, Any]] = {
    each.name: each
    for module in _MODULES
    for each in vars(module).values()
    if isinstance(each, Operation) and each is not credentials.issue_console
}
