"""The table of operations that the network may call."""

from typing import Any

from ql3.importers import operations as crontabs
from ql3.operations.access import accounts, apps, credentials, people
from ql3.operations.blackouts import blackouts
from ql3.operations.health import channels, dismissals, figures, nodes, outages, status
from ql3.operations.operation import Operation
from ql3.operations.runs import (
    backfills,
    calendars,
    chain_steps,
    explanations,
    gaps,
    history,
    locks,
    log_search,
    run_details,
    run_lists,
    run_logs,
    runs,
    starts,
    stops,
    task_stats,
    timelines,
)
from ql3.operations.tasks import (
    adoptions,
    catalog,
    exports,
    favorites,
    histories,
    lookups,
    manifests,
    named_tasks,
    previews,
    switches,
    tasks,
    triggers,
)
from ql3.operations.variables import variables
from ql3.qinglong.v3 import definition_operations, definition_reads
from ql3.scripts import files, syntax, trials, uploads, uses
from ql3.scripts.packages import mirrors
from ql3.scripts.packages import operations as packages
from ql3.scripts.subscriptions import operations as subscriptions

_MODULES = (
    tasks,
    named_tasks,
    switches,
    triggers,
    favorites,
    catalog,
    histories,
    lookups,
    definition_operations,
    definition_reads,
    manifests,
    exports,
    adoptions,
    crontabs,
    runs,
    run_lists,
    run_details,
    run_logs,
    starts,
    stops,
    explanations,
    gaps,
    chain_steps,
    history,
    timelines,
    calendars,
    locks,
    log_search,
    previews,
    blackouts,
    backfills,
    task_stats,
    status,
    figures,
    dismissals,
    nodes,
    outages,
    variables,
    files,
    uploads,
    uses,
    syntax,
    trials,
    channels,
    accounts,
    people,
    credentials,
    apps,
    subscriptions,
    packages,
    mirrors,
)

_LOCAL_ONLY = {credentials.issue_console.name}
"""The operations that touch this machine's files."""


def _collect() -> dict[str, Operation[Any, Any]]:
    """Return the modules' operations by name."""
    operations = {}
    for module in _MODULES:
        for value in vars(module).values():
            if isinstance(value, Operation) and value.name not in _LOCAL_ONLY:
                operations[value.name] = value
    return operations


OPERATIONS = _collect()
