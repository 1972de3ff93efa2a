"""The group `ql3 task`."""

import click

from ql3.cli.lazy_group import LazyGroup

_COMMANDS_BY_MODULE = {
    "task_edits": ("add", "edit", "rollback"),
    "task_lists": ("list", "show", "stats"),
    "task_history": ("history", "diff"),
    "task_starts": ("run",),
    "task_stops": ("stop",),
    "task_switches": ("enable", "disable", "archive"),
    "task_marks": ("pin", "unpin", "dismiss"),
}


@click.group(cls=LazyGroup, modules=_COMMANDS_BY_MODULE)
def task() -> None:
    """Add, change and start Tasks: what to run."""
