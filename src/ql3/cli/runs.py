"""The group `ql3 run`."""

import click

from ql3.cli.lazy_group import LazyGroup

_COMMANDS_BY_MODULE = {
    "run_lists": ("list",),
    "run_details": ("show",),
    "run_logs": ("logs",),
    "log_search": ("search",),
    "run_changes": ("cancel", "retry"),
}


@click.group(cls=LazyGroup, modules=_COMMANDS_BY_MODULE)
def run() -> None:
    """List Runs, read and search their logs, cancel and retry them.

    RUN is a Run's number, or a Task's id for its newest Run. Without it, the newest Run of all is
    meant.
    """
