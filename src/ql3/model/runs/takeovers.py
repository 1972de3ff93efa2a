"""The rule for what becomes of a waiting Run when its Task gets a new revision."""

from collections.abc import Collection, Mapping
from typing import Literal

from ql3.model.fields import Record
from ql3.model.messages import Message
from ql3.model.runs.run import Run
from ql3.model.tasks.commands import Command
from ql3.model.tasks.definitions import Task


class SupersededRun(Record, kw_only=True):
    """A Run that waited when its Task changed, as the result of the change reports it."""

    run_id: int
    task_id: str
    outcome: Literal["taken_over", "failed", "cancelled"]
    """`failed` means that its work ends as its last Attempt did, perhaps timed out or lost."""
    taken_over_by: int | None = None
    """The Run of the new revision. A dry run creates none."""
    failed_run_id: int | None = None
    """The Run whose failure stands: this one, or one that it had taken over from."""

    def sentence(self) -> Message:
        """Say what becomes of the Run, in words that fit a dry run too."""
        run_id = self.run_id
        if self.taken_over_by:
            return Message(
                "Run {other} takes over from Run {run} of {task}, at the new revision.",
                other=self.taken_over_by,
                run=run_id,
                task=self.task_id,
            )
        if self.outcome == "taken_over":
            return Message(
                "A Run of the new revision takes over from Run {run} of {task}.",
                run=run_id,
                task=self.task_id,
            )
        if self.outcome == "cancelled":
            return Message(
                "Run {run} of {task} is cancelled before it starts.", run=run_id, task=self.task_id
            )
        if self.failed_run_id == run_id:
            return Message(
                "Run {run} of {task} is not tried again, so its failure stands.",
                run=run_id,
                task=self.task_id,
            )
        return Message(
            "Run {run} of {task} is cancelled, so the failure of Run {other} stands.",
            run=run_id,
            task=self.task_id,
            other=self.failed_run_id,
        )


def is_taken_over(
    run: Run,
    task: Task,
    command: Command,
    pins: Mapping[str, int],
    finished_ids: Collection[str] = (),
) -> bool:
    """Tell whether a Run of `task`, the new revision, takes over from a waiting Run.

    `pins` has the Task revision that each of the Task's enabled Triggers pins after the change.
    The Run of a finished one-off, which has no pin there, is judged like one started by hand.
    """
    if not task.enabled or run.failures > command.retries:
        return False
    is_firing = task.revision in pins.values()
    trigger_id = run.asking_trigger_id
    if trigger_id is None or trigger_id in finished_ids:
        # A Task that only starts by hand has no Trigger that the change could stop.
        return is_firing or not pins
    if trigger_id in pins:
        return pins[trigger_id] == task.revision
    return is_firing  # Its own Trigger is off or removed, and another may have taken its place.
