"""Admits the Runs that a caller asks for, of one Task or of several."""

from collections.abc import Mapping

from msgspec import UNSET, UnsetType

from ql3.model.errors import Conflict
from ql3.model.runs.admission import RunRequest
from ql3.model.runs.run import Run
from ql3.model.tasks.heads import CurrentTask
from ql3.model.tasks.parameters import check_given
from ql3.operations.blackouts import findings as blackout_findings
from ql3.operations.operation import Call
from ql3.store import blackouts, conclusions, definitions, runs
from ql3.store.admission import Admission


class Starts:
    """The Runs that one call asks for. Making it locks their Tasks, and `write` stores them."""

    def __init__(self, call: Call, task_ids: list[str]) -> None:
        keys = [call.key(task_id) for task_id in task_ids]
        conclusions.lock_with_followers(call.db, keys)
        found = definitions.tasks_in_order(call.db, call.project_id, task_ids)
        self.tasks: dict[str, CurrentTask] = {task.head.task_id: task for task in found}
        """As they are under the lock, in id order."""
        self.warnings: list[str] = []
        self._call = call
        self._admission = Admission(call.db, keys, call.now_ms)
        self._blackouts = blackouts.current(call.db, call.project_id, call.now_ms)
        self._admitted_ids: list[str] = []

    def request(self, task_id: str) -> RunRequest:
        """Return the request for a manual Run of a Task's current revision."""
        call = self._call
        if task_id not in self.tasks:
            raise definitions.no_such_task(task_id)
        stored = self.tasks[task_id].stored
        task = stored.read()
        return RunRequest(
            task=task,
            task_content_digest=stored.digest,
            command=call.schemas.commands.read(task.spec),
            cause="manual",
            due_at_ms=call.now_ms,
            started_by=call.user_id,
            unattended=call.rights.credential.is_unattended,
        )

    def start(
        self,
        request: RunRequest,
        parameters: Mapping[str, str],
        for_time: str | UnsetType,
        *,
        fallback_zone: str,
    ) -> None:
        """Admit a manual Run, with values for its parameters and perhaps for a past due time."""
        check_given(request.task.task_id, request.command.parameters, parameters)
        request.parameters = parameters
        if for_time is not UNSET:
            from ql3.operations.runs import start_times  # Most starts are for the present.

            request, warnings = start_times.for_time(
                self._call, request, for_time, fallback_zone=fallback_zone
            )
            self.warnings += warnings
        self.admit(request)

    def admit(self, request: RunRequest) -> None:
        """Queue the Run that is asked for, or raise why its Task does not take it."""
        task_id = request.task.task_id
        head = self.tasks[task_id].head
        cover = blackouts.cover_of(self._blackouts, head)
        blackout_warnings = blackout_findings.start_warnings(self._call, cover, head)
        request.in_blackout = bool(blackout_warnings)
        refusal = self._admission.admit(request)
        if refusal and refusal.reason == "disabled":
            raise Conflict(
                "{task} is disabled; enable it with `ql3 task enable {task}`", task=task_id
            )
        if refusal:
            raise Conflict(
                "{task} has {count} Runs waiting already; see `ql3 why {task}`",
                task=task_id,
                count=request.most_waiting,
            )
        self.warnings += blackout_warnings
        self._admitted_ids.append(task_id)

    def write(self) -> list[Run]:
        """Store the admitted Runs, and return them. No Task may have been admitted twice."""
        self._admission.write()
        keys = [self._call.key(task_id) for task_id in self._admitted_ids]
        latest = runs.latest(self._call.db, keys, count=1)  # Under the Tasks' locks, they are ours.
        return [run for key in keys for run in latest[key]]
