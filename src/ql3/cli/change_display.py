"""How commands show the result of a change to Tasks or Triggers."""

from collections.abc import Iterator

from ql3.cli import sharing
from ql3.cli.display import State, printable, table
from ql3.cli.session import Session, note, print_warnings
from ql3.cli.task_display import STOPPED_TRIGGERS_SHOWN, details
from ql3.model import hints
from ql3.operations.tasks import catalog
from ql3.operations.tasks.changes import ChangeResult


def report(
    session: Session, result: ChangeResult, task_id: str | None = None, *, listed: int | None = None
) -> None:
    """Show what changed, the Task after the change, and whatever stopped."""

    def lines() -> Iterator[str]:
        yield from changes(result, listed)
        if task_id is not None and result.changes:
            yield ""
            view = session.call(catalog.show_task, catalog.TaskRef(task_id=task_id))
            yield from details(session, view)

    session.show(result, lines)
    print_warnings(result.warnings, listed)
    if result.stale:
        stale = ", ".join(result.stale[:STOPPED_TRIGGERS_SHOWN])
        if len(result.stale) > STOPPED_TRIGGERS_SHOWN:
            stale += f" and {len(result.stale) - STOPPED_TRIGGERS_SHOWN:,} more"
        if task_id is None:
            repin = hints.command("ql3 trigger repin --all")
        else:
            repin = hints.command("ql3 trigger repin {task}", task=task_id)
        note(printable(f"Stale, and not firing: {stale}. `{repin}` mends that."))
    sharing.offer(session, result.shareable)


def changes(result: ChangeResult, listed: int | None = None) -> Iterator[str]:
    """Yield a table of changes to definitions: all of them, or the first `listed`."""
    rows = (
        (
            State(change.action),
            f"{change.subject.title()} {change.id}",
            f"revision {change.revision}" if change.revision else "",
            ", ".join(change.fields),
        )
        for change in result.changes[:listed]
    )
    yield from table((), rows, empty="Nothing to change.")
    if listed and result.total > listed:
        yield f"And {result.total - listed:,} more."
    for backfill in result.backfills[:listed]:
        yield printable(backfill.sentence())
    for run in result.runs[:listed]:
        yield printable(run.sentence())
    if listed and len(result.runs) > listed:
        yield f"And {len(result.runs) - listed:,} more waiting Runs."
