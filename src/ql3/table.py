"""The table of operations that the network may call. Those that touch this machine's files stay out of it."""

from typing import Any

from ql3.admin import (
    accounts,
    adoptions,
    apps,
    catalog,
    channels,
    credentials,
    exact,
    explanations,
    lookups,
    manifests,
    nodes,
    people,
    runs,
    scripts,
    status,
    tasks,
    timelines,
    triggers,
    variables,
)
from ql3.admin.operation import Operation
from ql3.qinglong.packages import operations as packages
from ql3.qinglong.subscriptions import operations as subscriptions

_MODULES = (
    *(tasks, triggers, catalog, lookups, exact, manifests, adoptions, runs, explanations, timelines, status, nodes),
    *(variables, scripts, channels, accounts, people, credentials, apps),
    *(subscriptions, packages),
)

OPERATIONS: dict[str, Operation[Any, Any]] = {
    each.name: each
    for module in _MODULES
    for each in vars(module).values()
    if isinstance(each, Operation) and each is not credentials.issue_console
}
