"""The first judge: every reason that `why` gives is the true one."""

from ql3.model.units import MINUTE, SECOND
from ql3.operations.runs import explanations
from support.simulation.runner import EXIT_CODES

_MOMENT_MS = 5 * SECOND
"""What is "about to" happen has not been waiting for longer than this."""
_PROTECTED_RUNS = 3
_FAULTS = ("disk_full", "read_only", "locked")
_WORDS_OF_PROBLEM = {"machine_restarted": "machine restarted", "fenced": "renew its lease"}


def judge_present(host, task_id):
    """Check what `why` says of a Task now. That must include its last due time."""
    findings = _judge(host, task_id, at_ms=None)
    ledger = host.ledger
    if ledger.tasks[task_id].period_ms:
        for due in ledger.due_times_of(task_id)[-1:]:
            assert _accounts_for(findings, due), f"`why` leaves out {due}: {findings}"


def judge_past(host, due):
    """Check what `why --at` says of a due time, for its Task and for that Task's followers."""
    findings = _judge(host, due.task_id, due.at_ms)
    if due.parent is None:
        assert _accounts_for(findings, due), f"`why` leaves out {due}: {findings}"
    for task_id, task in host.ledger.tasks.items():
        if task.upstream == due.task_id:
            _judge(host, task_id, due.at_ms)


def _accounts_for(findings, due):
    run_ids = due.work.run_ids if due.work else []
    return any(
        finding.due_at_ms == due.at_ms or finding.values.get("run") in run_ids
        for finding in findings
    )


def _judge(host, task_id, at_ms):
    findings = host.world.call(explanations.why, host.token, task_id=task_id, at_ms=at_ms).findings
    for finding in findings:
        claim = Claim(host, finding, among=findings, asked_ms=at_ms)
        assert claim.is_true(), (
            f"`why {task_id}` at {at_ms} gives a false reason: {finding.code}: {finding.sentence}\n"
            f"troubles: {host.ledger.troubles}\nfindings: {findings}\n"
            f"due times: {host.ledger.due_times_of(task_id)[-4:]}"
        )
    return findings


class Claim:
    """One Finding, to be held against the ledger. A code that is not known here is false."""

    def __init__(self, host, finding, *, among, asked_ms):
        self.ledger = host.ledger
        self.settings = host.world.deployment.settings
        self.finding = finding
        self.code = finding.code
        self.values = finding.values
        self.task_id = finding.values.get("task")
        self.among = among
        self.asked_ms = host.ledger.now_ms if asked_ms is None else asked_ms

    def is_true(self):
        """Tell whether the ledger bears it out."""
        if self.code.startswith(("daemon_", "node_")):
            return self._of_daemon()
        if self.code.startswith(("upstream_", "followed")):
            return self._of_upstream()
        if self.code.startswith(("upcoming", "not_due", "now_", "awaiting_", "stranded_")):
            return self._of_outlook()
        if self.code in ("turn_waiting", "turns_waiting"):
            return self._of_turn()
        if self.code == "expired":
            return self._has_expired(self.task_id, self.finding.due_at_ms or self.asked_ms)
        if "run" not in self.values:
            return any(self._of_due_time(due) for due in self._due_times_meant())
        work = self.ledger.work_of_run[self.values["run"]]
        due = work.due.parent.due if work.due.parent else work.due
        is_its_time = self.finding.due_at_ms in (None, due.at_ms)
        return is_its_time and (self._of_end(work) or self._of_job(work) or self._of_wait(work))

    def _due_times_meant(self):
        due_times = self.ledger.due_times_of(self.task_id)
        if self.finding.due_at_ms:
            return [due for due in due_times if due.at_ms == self.finding.due_at_ms]
        parents = [self._parent(finding) for finding in self.among if "parent" in finding.values]
        return [due for due in due_times if due.parent in parents]

    def _parent(self, finding):
        return self.ledger.work_of_run[finding.values["parent"]]

    def _has_expired(self, task_id, at_ms):
        later = [ms for task, ms in self.ledger.runs_created if task == task_id and ms >= at_ms]
        is_over_limit = len(self.ledger.runs_created) > self.settings.keep_runs
        return is_over_limit and len(later) >= _PROTECTED_RUNS

    def _is_unexplained(self):
        """Tell whether the daemon is silent, so that ql3 may say that it knows no cause."""
        return self.ledger.stalled or (self.ledger.down and self.settings.profile == "cluster")

    def _is_unnoticed(self, at_ms):
        """Tell whether something happened that the daemon has had no chance to act on."""
        is_recent = self.ledger.now_ms - at_ms <= _MOMENT_MS
        return is_recent or self._is_unexplained()

    def _of_daemon(self):
        if "run" in self.values and not self.ledger.work_of_run[self.values["run"]].waiting:
            return False
        match self.code.removeprefix("daemon_"):
            case "down":
                return self.ledger.down
            case fault if fault in _FAULTS:
                return self.ledger.fault == fault and not self.ledger.down
            case "silent":
                return self._is_unexplained()
        return False

    def _of_due_time(self, due):
        if due.work:
            return False
        match self.code:
            case "paused" | "stale":
                return due.state == self.code
            case "overlap" | "backlog" | "superseded":
                return self.code in due.obstacles
            case "no_daemon":
                return due.pending and self.ledger.down
            case "overdue":
                return due.pending and self._is_unexplained()
            case "due":
                waited_ms = self.ledger.now_ms - self.ledger.turn_ms(due)
                return due.pending and waited_ms <= _MOMENT_MS
            case "missed_ended_unseen":
                return "late" in due.obstacles and bool(due.troubles & {"down", "stalled"})
        cause = self.code.removeprefix("missed_").removeprefix("node_")
        return "late" in due.obstacles and cause in due.troubles

    def _of_turn(self):
        ahead = self.ledger.work_of_run[self.values["other"]]
        waiting = [
            due
            for due in self.ledger.due_times_of(self.task_id)
            if due.pending and self.ledger.work_ahead(due) is ahead
        ]
        if self.code == "turn_waiting":
            return any(due.parent is self._parent(self.finding) for due in waiting)
        return self.values["count"] == sum(due.at_ms <= self.asked_ms for due in waiting)

    def _of_end(self, work):
        run_id = self.values["run"]
        jobs = [job for job in work.jobs if job.attempt[0] == run_id]
        match self.code:
            case "taken_over" | "retry_taken_over":
                successors = work.run_ids[work.run_ids.index(run_id) + 1 :]
                has_failed = self.code == "retry_taken_over"
                return self.values["other"] in successors and bool(jobs) == has_failed
            case "outdated":
                return work.result is not None and not jobs
        if not (work.result and jobs and jobs[-1] is work.jobs[-1]):
            return False
        job = jobs[-1]
        if job.state == "lost":
            return self.code == "lost" and _WORDS_OF_PROBLEM[job.problem] in self.values["error"]
        return (
            self.code == job.state
            and self.values["code"] == EXIT_CODES[job.state]
            and self.values["took"] == max(0, job.ended_ms - job.started_ms)
        )

    def _of_job(self, work):
        if not work.holds_slot:
            return False
        job = work.jobs[-1]
        match self.code:
            case "running":
                may_be_running = job.state is None or self._is_unnoticed(job.ended_ms)
                return may_be_running and self.values["since"] == job.started_ms
            case "unobserved":
                return self.ledger.down
            case "end_unknown" | "silent_fenced" | "silent_overdue":
                return bool(self.ledger.troubles)
        return False

    def _of_wait(self, work):
        if not work.waiting or self.values["run"] != work.run_ids[-1]:
            return False
        waited_ms = self.ledger.now_ms - work.ready_ms
        running = [other for other in self.ledger.works() if other.holds_slot]
        free_slots = self.settings.concurrency - len(running)
        is_running = any(other.due.task_id == self.task_id for other in running)
        match self.code:
            case "retry_wait" | "inherited_retry":
                return bool(work.jobs) and waited_ms < 0 and self.values["until"] == work.ready_ms
            case "behind_slots":
                return free_slots == 0
            case "behind_share":
                return is_running and free_slots == 1
            case "unserved":
                return self.ledger.down
            case "starting":
                is_unnoticed = self._is_unexplained() and waited_ms <= MINUTE
                return 0 <= waited_ms <= _MOMENT_MS or is_unnoticed
            case "not_started":
                return waited_ms > 0 and self._is_unexplained()
        return False

    def _of_outlook(self):
        task = self.ledger.tasks[self.task_id]
        if self.code == "not_due":
            due_times = self.ledger.due_times_of(self.task_id)
            return not any(due.at_ms <= self.asked_ms for due in due_times)
        if self.code.startswith("now_"):
            return self.code == f"now_{task.state}"
        if task.state != "active":
            return False
        if self.code == "upcoming":
            next_ms = (self.ledger.now_ms // task.period_ms + 1) * task.period_ms
            return self.values["next"] == next_ms
        true_codes = {
            "active": "awaiting_success" if task.awaits == "succeeded" else "awaiting_failure",
            "paused": "stranded_disabled",
            "stale": "stranded_stale",
        }
        return self.code == true_codes[self.ledger.tasks[task.upstream].state]

    def _of_upstream(self):
        if self.code == "upstream_not_run":
            due_times = self.ledger.due_times_of(self.values["upstream"])
            passed = [due for due in due_times if due.at_ms <= self.asked_ms]
            return bool(passed) and passed[-1].work is None
        parent = self._parent(self.finding)
        due = next((due for due in self.ledger.due_times if due.parent is parent), None)
        has_followed = bool(due and due.work)
        match self.code:
            case "followed" | "followed_expired":
                return has_followed and self.values["run"] in due.work.run_ids
            case "upstream_unfinished":
                return parent.result is None
            case "upstream_unfollowed":
                return due is not None and not has_followed
            case "upstream_unrecorded":
                return due is not None and self._has_expired(self.task_id, due.at_ms)
        return due is None and self.code == f"upstream_{parent.result}"
