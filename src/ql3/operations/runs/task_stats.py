"""Each Task's success rate and durations."""

from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import asdict

from ql3.model import spans
from ql3.model.errors import Invalid, error_context
from ql3.model.fields import PAGE, PageSize
from ql3.model.runs import statistics
from ql3.model.runs.statistics import Statistics
from ql3.model.tasks.heads import TaskHead
from ql3.operations.operation import Call, Page, operation
from ql3.operations.zoned_request import ZonedRequest
from ql3.store import definitions, retention, task_figures, task_lists

DEFAULT_SINCE = "30d"
DEFAULT_RUNS = 10_000
MOST_RUNS = 100_000
"""The most that can be asked for of one Task. A page also ends once it has read so many."""


class StatsRequest(ZonedRequest, kw_only=True):
    """A request for the figures of one Task, or of a page of those that are not archived."""

    task_id: str | None = None
    label: str = ""
    """A key, or `key=value`. It narrows the list."""
    since: str = DEFAULT_SINCE
    """A length that counts back from now, or a day or a time."""
    runs: Annotated[int, Meta(ge=1, le=MOST_RUNS)] = DEFAULT_RUNS
    """How many of each Task's newest Runs to look at."""
    after: str = ""
    limit: PageSize = PAGE


class TaskStats(Statistics, kw_only=True):
    """The figures of a Task's Runs that were created from `from_ms` on."""

    task_id: str
    from_ms: int
    """The time that was asked for, or a later one if the sample is cut."""
    cut_by: Literal["retention", "bound"] | None
    """Why older Runs of the range are left out: they are removed, or beyond `runs`."""


@operation("task.stats", "run.read")
def stats(call: Call, request: StatsRequest) -> Page[TaskStats]:
    """Give each Task's success rate and duration percentiles, over its Runs since a time.

    Follow `next` until it is null: a page of Tasks with many Runs is short.
    """
    since_ms = _since_ms(call, request)
    heads = _tasks(call, request)
    items: list[TaskStats] = []
    runs_read = 0
    for head in heads[: request.limit]:
        figures, sample_size = _of_task(call, head, since_ms=since_ms, most_runs=request.runs)
        items.append(figures)
        runs_read += sample_size
        if runs_read >= MOST_RUNS:
            break
    return Page(items=items, next=items[-1].task_id if len(items) < len(heads) else None)


def _since_ms(call: Call, request: StatsRequest) -> int:
    zone = request.zone()
    with error_context("since"):
        since_ms = spans.parse_since(
            request.since, until_ms=call.now_ms, now_ms=call.now_ms, zone=zone
        )
    spans.check_has_come(since_ms, call.now_ms, zone)
    return since_ms


def _tasks(call: Call, request: StatsRequest) -> list[TaskHead]:
    """Return the one Task, or a page of them and one more."""
    if request.task_id is not None:
        if request.label:
            raise Invalid("name a Task or a label, and not both")
        return [definitions.task(call.db, call.project_id, request.task_id).head]
    labels = [request.label] if request.label else []
    page = task_lists.task_page(
        call.db, call.project_id, request.after, request.limit + 1, "current", labels=labels
    )
    return [task.head for task in page]


def _of_task(call: Call, head: TaskHead, *, since_ms: int, most_runs: int) -> tuple[TaskStats, int]:
    """Return a Task's figures, and how many Runs they were made from."""
    key = call.key(head.task_id)
    cut_by: Literal["retention", "bound"] | None = None
    from_ms = since_ms
    # Retention spares a Task's last failure and last success. Counting them would skew the rate.
    history_from_ms = retention.history_from_ms(call.db, key)
    if history_from_ms > max(since_ms, head.created_at_ms):
        cut_by = "retention"
        from_ms = history_from_ms

    sample = task_figures.sample(call.db, key, from_ms=from_ms, limit=most_runs + 1)
    if len(sample) > most_runs:
        sample.pop()
        cut_by = "bound"
        from_ms = sample[-1].created_at_ms

    figures = asdict(statistics.of_runs(sample))
    return TaskStats(**figures, task_id=head.task_id, from_ms=from_ms, cut_by=cut_by), len(sample)
