"""Says how the Tasks of a chain stand for one due time, for its picture and for `why`."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from ql3.model.findings import Finding
from ql3.model.runs.due_states import Stretch, works
from ql3.model.runs.run import Run, RunState
from ql3.model.schedules.due_times import DueTimes
from ql3.operations.operation import Call
from ql3.operations.runs import due_times, run_findings, visible_times
from ql3.store import chains, definitions, due_runs, due_states, run_times, runs
from ql3.store import due_times as stored_times

StepState = RunState | Literal["waiting", "not_run", "not_due", "unknown"]
"""That of its Run, if it has one. `unknown` lies where history has been removed."""


class Status(NamedTuple):
    """How one Task stands for a due time."""

    state: StepState
    finding: Finding
    run_id: int | None = None


class Steps:
    """The due times and the records of some Tasks, seen from one of them."""

    def __init__(self, call: Call, task_id: str, others: Collection[str]) -> None:
        self._call = call
        keys = [call.key(other_id) for other_id in (task_id, *others)]
        times = stored_times.of_tasks(call.db, call.schemas, keys)
        self._ledgers = due_states.Ledgers(call.db, times, call.now_ms)
        self._upstreams_first = list(times)
        self._read_for_ms: int | None = None
        self._times = visible_times.of(call, times[call.key(task_id)])
        self._own_times = times[call.key(task_id)]
        # Without a schedule, a chain's due times are those of the Runs that people started.
        self.has_times = times[call.key(task_id)].before(call.now_ms + 1) is not None
        sources = {task_id}
        if not self.has_times:
            sources = chains.with_ancestors(call.db, call.project_id, sources)
        self._sources = [call.key(source_id) for source_id in sources]

    def current(self) -> int | None:
        """Return the latest due time that the Task existed or ran for, or else its next one.

        It is the same for every role.
        """
        now_ms = self._call.now_ms
        times = visible_times.until_next(self._call, self._own_times)
        return self._before(times, now_ms + 1) or self.after(now_ms)

    def before(self, at_ms: int) -> int | None:
        """Return the Task's last due time before this one, by its schedules or by its Runs."""
        return self._before(self._times, at_ms)

    def _before(self, times: DueTimes, at_ms: int) -> int | None:
        scheduled_ms = times.before(at_ms) if self.has_times else None
        found = (scheduled_ms, run_times.before(self._call.db, self._sources, at_ms))
        return max((ms for ms in found if ms is not None), default=None)

    def after(self, at_ms: int) -> int | None:
        """Return the Task's first due time after this one."""
        found = (self._times.after(at_ms), run_times.after(self._call.db, self._sources, at_ms))
        return min((ms for ms in found if ms is not None), default=None)

    def status(self, task_id: str, due_ms: int, *, is_coming: bool) -> Status:
        """Say how a Task stands. `is_coming` is whether work is under way in it or above it."""
        if run := self._last_run(task_id, due_ms):
            if run.finished_at_ms is None or not is_coming:
                return Status(run.state, run_findings.of_run(self._call, run), run.run_id)
            again = Finding.of("step_ran_before", task=task_id, run=run.run_id)
            return Status(run.state, again, run.run_id)
        if is_coming:
            return Status("waiting", Finding.of("step_waiting", task=task_id))
        ledger = self._ledgers.of(self._call.key(task_id))
        if not ledger.times.includes(due_ms):
            return Status("not_due", Finding.of("step_not_due", task=task_id, last=due_ms))
        self._read_downwards(due_ms)
        return self._without_run(task_id, ledger.stretch_from(due_ms, due_ms))

    def _read_downwards(self, due_ms: int) -> None:
        """Ask each ledger after those that it asks, so that a long chain needs no deep stack."""
        if self._read_for_ms == due_ms:
            return
        self._read_for_ms = due_ms
        for key in self._upstreams_first:
            ledger = self._ledgers.of(key)
            if ledger.times.includes(due_ms):
                ledger.stretch_from(due_ms, due_ms)

    def _last_run(self, task_id: str, due_ms: int) -> Run | None:
        """Return the Run that is under way, or else the last result, or else a cancelled Run."""
        call = self._call
        results = [work.result for work in works(due_runs.at(call.db, call.key(task_id), due_ms))]
        if not results:
            return None
        last = max(
            results,
            key=lambda run: (run.finished_at_ms is None, run.state != "cancelled", run.run_id),
        )
        return runs.find(call.db, call.project_id, last.run_id)

    def _without_run(self, task_id: str, stretch: Stretch) -> Status:
        due_ms = stretch.first_ms
        match stretch.state:
            case "future":
                return Status("not_due", Finding.of("upcoming", task=task_id, next=due_ms))
            case "before":
                return Status("not_due", Finding.of("step_before", task=task_id, last=due_ms))
            case "unknown":
                return Status("unknown", Finding.of("expired", task=task_id))
            case "pending":
                return Status("waiting", Finding.of("step_waiting", task=task_id))
        return Status("not_run", self._reason(task_id, stretch))

    def _reason(self, task_id: str, stretch: Stretch) -> Finding:
        """Say why a due time has no Run."""
        call = self._call
        if stretch.upstream_task_id:
            return Finding.of("step_blocked", task=task_id, upstream=stretch.upstream_task_id)
        if stretch.reason in ("paused", "disabled", "stale"):
            return Finding.of(stretch.reason, task=task_id, trigger=stretch.trigger_id)
        for trigger in definitions.triggers_of_task(call.db, call.key(task_id)):
            finding = due_times.explain(call, trigger.head, stretch.first_ms)
            if finding and finding.due_at_ms == stretch.first_ms and not trigger.head.event:
                return finding
        return Finding.of("step_unrecorded", task=task_id, last=stretch.first_ms)
