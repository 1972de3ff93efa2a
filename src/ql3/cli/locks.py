"""`ql3 lock`."""

from collections.abc import Iterator

import click

from ql3.cli import display
from ql3.cli.session import Group, Session, note
from ql3.model.errors import Ql3Error
from ql3.model.tasks.locks import MAX_SLOTS
from ql3.operations.operation import PageRequest
from ql3.operations.runs import locks
from ql3.operations.runs.locks import LockRun, LockView

_SHOWN_IN_A_CELL = 3


@click.group(cls=Group)
def lock() -> None:
    """Keep Tasks from running together.

    \b
    ql3 task add dump --lock db --cron '0 3 * * *' -- ./dump.sh
    ql3 task add vacuum --lock db --cron '0 3 * * *' -- ./vacuum.sh
    ql3 lock list
    """


@lock.command("list")
def list_locks(session: Session) -> None:
    """List the locks, with their Tasks and the Runs that hold them or wait."""
    found = list(_every_lock(session))
    headings = ("LOCK", "SLOTS", "TASKS", "HELD BY", "WAITING")
    rows = (
        (
            view.name,
            view.slots,
            _cell(view.tasks, view.task_count),
            _cell(list(map(_label, view.holders)), view.holder_count),
            _cell(list(map(_label, view.waiters)), view.waiter_count),
        )
        for view in found
    )
    empty = "No locks. A Task names one with --lock."
    session.show(found, lambda: display.table(headings, rows, empty))


def _lock_names(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    """Return the locks' names that start with what was typed, or none if they cannot be read."""
    session = context.ensure_object(Session)
    try:
        return [view.name for view in _every_lock(session) if view.name.startswith(typed)]
    except (Ql3Error, OSError):
        return []


@lock.command("set")
@click.argument("name", shell_complete=_lock_names)
@click.option(
    "--slots",
    type=click.IntRange(1, MAX_SLOTS),
    metavar="N",
    required=True,
    help="How many Runs may hold it at once.",
)
def set_lock(session: Session, name: str, slots: int) -> None:
    """Set a lock's slots. It has one until then, and lowering them stops no Run."""
    result = session.call(locks.set_lock, locks.SetLock(name=name, slots=slots))
    count = "one slot" if slots == 1 else f"{slots:,} slots"
    session.show(result, f"The lock {name} has {count}.")
    for warning in result.warnings:
        note(f"Warning: {display.printable(warning)}")


def _every_lock(session: Session) -> Iterator[LockView]:
    after: str | None = ""
    while after is not None:
        page = session.call(locks.list_locks, PageRequest(after=after))
        yield from page.items
        after = page.next


def _label(run: LockRun) -> str:
    return f"{run.task_id} #{run.run_id}"


def _cell(names: list[str], total: int) -> str:
    """Return the first few of some names, and how many more there are."""
    shown = names[:_SHOWN_IN_A_CELL]
    text = ", ".join(shown)
    return f"{text} and {total - len(shown):,} more" if total > len(shown) else text
