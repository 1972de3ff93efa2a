"""A Backfill: a position in a range of a Task's due times, and never a queue of Runs."""

from collections.abc import Collection
from typing import Literal

from ql3.model.fields import Record
from ql3.model.findings import Finding
from ql3.model.messages import Message
from ql3.model.tasks.definitions import Task

BackfillState = Literal["running", "succeeded", "failed", "cancelled", "superseded", "restored"]
"""`superseded` is one that a change to its Task ended, and `restored` one that a restore did."""

Selection = Literal["without_success", "all", "missed"]
"""Which due times of its range a Backfill runs. One that catches up runs the `missed` ones."""


class NewBackfill(Record, kw_only=True):
    """A Backfill that has no id yet."""

    project_id: str
    task_id: str
    first_revision: int
    """The Task's revision when it began. Each Run has the one that is current by then."""
    from_ms: int
    to_ms: int
    position_ms: int
    """Every due time up to here has been admitted or left out."""
    history_from_ms: int
    """From when the Task's history was whole as it began. Its own Runs may push older ones out."""
    selection: Selection
    parallel: int = 1
    parameters: dict[str, str] = {}
    started_by: str | None = None
    """The user who asked for it. None if it catches up by itself."""
    created_at_ms: int
    state: BackfillState = "running"
    finished_at_ms: int | None = None
    """When it admitted no more, and its Runs and their followers had all ended."""
    planned: int
    """How many due times were to run when it began. It looks at each again as it comes to it."""
    admitted: int = 0
    succeeded: int = 0
    failed: int = 0
    passed_succeeded: int = 0
    """How many due times it left out because they had succeeded."""
    passed_unfinished: int = 0
    """How many it left out because their work was under way."""
    passed_unknown: int = 0
    """How many it left out because history no longer tells whether they succeeded."""
    dismissed: bool = False
    """Whether its early end needs no one's attention any longer."""

    @property
    def task_key(self) -> tuple[str, str]:
        """Return the Project and the id of its Task."""
        return self.project_id, self.task_id

    @property
    def is_admitting(self) -> bool:
        """Whether it has due times still to look at."""
        return self.state == "running" and self.position_ms < self.to_ms

    @property
    def has_all_results(self) -> bool:
        """Whether each of its due times has been left out, or has succeeded or failed."""
        return self.position_ms >= self.to_ms and self.succeeded + self.failed == self.admitted


class Backfill(NewBackfill, kw_only=True):
    """Runs the due times of a range, oldest first. Both ends are included."""

    backfill_id: int
    damaged: bool
    """Whether its parameters cannot be read. It then admits no Run."""

    def finding_of(self, code: str, **values: str | int | None) -> Finding:
        """Say something of it."""
        return Finding.of(
            code,
            task=self.task_id,
            backfill=self.backfill_id,
            since=self.from_ms,
            until=self.to_ms,
            succeeded=self.succeeded,
            failed=self.failed,
            **values,
        )


class BackfillFailure(Record, kw_only=True):
    """A due time that failed in a Backfill, for its Task or for a follower."""

    backfill_id: int
    project_id: str
    task_id: str
    due_at_ms: int
    run_id: int
    settled: bool = False
    """Whether that time has succeeded since, or a person has dismissed the failure."""


class AffectedBackfill(Record, kw_only=True):
    """A Backfill that ran when its Task changed, as the result of the change reports it."""

    backfill_id: int
    task_id: str
    outcome: Literal["carries_on", "ends"]

    def sentence(self) -> Message:
        """Say what becomes of the Backfill, in words that fit a dry run too."""
        if self.outcome == "carries_on":
            return Message(
                "Backfill {backfill} of {task} carries on, at the new revision.",
                backfill=self.backfill_id,
                task=self.task_id,
            )
        return Message(
            "Backfill {backfill} of {task} ends early, because the Task no longer fires.",
            backfill=self.backfill_id,
            task=self.task_id,
        )


def keeps_firing(task: Task, pinned_revisions: Collection[int]) -> bool:
    """Tell whether a Backfill may run a Task revision, given what its enabled Triggers pin."""
    return task.enabled and (task.revision in pinned_revisions or not pinned_revisions)
