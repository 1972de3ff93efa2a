"""Everything that ql3 says about a due time or a problem: one sentence each, with the command that mends it.

`why`, `status` and notifications all speak through this table.
"""

import shlex
from datetime import tzinfo

from msgspec import field

from ql3.model.fields import Record
from ql3.model.runs.run import Run, Skip
from ql3.model.units import format_duration, format_time

_TIMES = ("since", "until", "next", "last")
DURATION = "took"
"""These values are milliseconds."""

_LOGS = "ql3 run logs {run}"
_RUN = "ql3 task run {task}"
_REPIN = "ql3 trigger repin {task}"

SENTENCES: dict[str, tuple[str, str | None]] = {
    "succeeded": ("{task} ran as Run {run} and succeeded after {took}.", None),
    "failed": ("{task} ran as Run {run} and failed with exit code {code} after {took}.", _LOGS),
    "missing_package": (
        "{task} ran as Run {run} and failed for want of the module {module}. The {manager} package {package} "
        "should provide it.",
        "ql3 deps add {manager} {package}",
    ),
    "missing_module": (
        "{task} ran as Run {run} and failed for want of the module {module}. Install the {manager} package {package} "
        "where its command looks for it.",
        "{manager} install {package}",
    ),
    "unstartable": ("{task} could not start as Run {run}: {error}.", "ql3 task show {task}"),
    "timed_out": ("{task} ran as Run {run} and was stopped by its timeout after {took}.", _LOGS),
    "lost": (
        "Run {run} of {task} was lost, so its result is unknown: {error}.",
        "ql3 run retry {run}",
    ),
    "cancelled": ("Run {run} of {task} was cancelled on request.", None),
    "replaced": ("Run {run} of {task} was cancelled to make way for a newer one.", None),
    "outdated": (
        "Run {run} of {task} was cancelled while it waited, because the Task changed.",
        None,
    ),
    "discarded": ("Run {run} of {task} was still waiting in the backup that was restored.", None),
    "running": ("{task} has been running as Run {run} since {since}.", _LOGS + " -f"),
    "unobserved": (
        "Run {run} of {task} started at {since}. No daemon is running to record its end.",
        "ql3 serve",
    ),
    "retry_wait": ("Run {run} of {task} failed, and tries again at {until}.", _LOGS),
    "delayed": ("Run {run} of {task} is waiting out its random delay, until {until}.", None),
    "behind_run": (
        "Run {run} of {task} is waiting for Run {other} to finish.",
        "ql3 run cancel {other}",
    ),
    "behind_slots": (
        "Run {run} of {task} is waiting for a free slot: all {slots} are taken.",
        "ql3 run list --state running",
    ),
    "no_node": (
        "Run {run} of {task} is waiting, because no node has the label {label}.",
        "ql3 task edit {task} --node '' --repin",
    ),
    "draining": (
        "Run {run} of {task} is waiting, because every node that could run it is draining.",
        "ql3 cluster nodes",
    ),
    "unserved": ("Run {run} of {task} is waiting, because no daemon is running.", "ql3 serve"),
    "starting": ("Run {run} of {task} is about to start.", None),
    "missed_down": ("{task} was skipped, because no daemon was running.", _RUN),
    "missed": (
        "{task} was skipped, because the daemon reached it too late: the machine slept or stalled, "
        "or its clock jumped.",
        _RUN,
    ),
    "overlap": (
        "{task} was skipped, because its previous Run had not finished.",
        "ql3 run list --task {task}",
    ),
    "backlog": (
        "{task} was skipped, because an earlier due time was still waiting.",
        "ql3 run list --task {task}",
    ),
    "held_up": (
        "{task} was skipped, because the daemon had not yet dealt with the time before, as during a large write.",
        None,
    ),
    "superseded": (
        "{task} was skipped, because it was changed before the daemon reached that time.",
        None,
    ),
    "restored": (
        "{task} was not run for that time, which lies between a backup and its restore.",
        None,
    ),
    "damaged": ("{task} could not fire, because a stored definition is damaged.", "ql3 verify"),
    "disabled": (
        "{task} could not fire, because its Trigger {trigger} was disabled.",
        "ql3 trigger enable {trigger}",
    ),
    "paused": ("{task} could not fire, because the Task was disabled.", "ql3 task enable {task}"),
    "stale": (
        "{task} could not fire, because the Task changed and its Trigger {trigger} was not repinned.",
        _REPIN,
    ),
    "archived": (
        "{task} has not fired, because its Project is archived.",
        "ql3 project restore {project}",
    ),
    "no_daemon": ("{task} has not fired, because no daemon is running.", "ql3 serve"),
    "due": ("{task} is due, and the daemon is about to admit it.", None),
    "upcoming": ("{task} will be due at {next}.", None),
    "not_due": ("{task} had no due time by then.", None),
    "awaiting_boot": ("{task} runs at the next boot.", None),
    "awaiting_success": ("{task} runs when {other} next succeeds.", None),
    "awaiting_failure": ("{task} runs when {other} next fails.", None),
    "unscheduled": ("{task} has no Trigger, so it runs only when started.", None),
    "expired": ("The history of {task} no longer reaches back that far.", None),
    "unrecorded": ("{task} has no record of that time, which the clock jumped over.", None),
    "recovered": ("{task} is working again: Run {run} succeeded.", None),
    "daemon_down": ("No daemon is running, so nothing fires.", "ql3 serve"),
    "daemon_late": (
        "The daemon has not admitted what fell due at {since}. Its log says why.",
        None,
    ),
    "now_stale": (
        "{task} does not fire: it changed, and its Trigger {trigger} was not repinned.",
        _REPIN,
    ),
    "now_damaged": (
        "{task} does not fire: its Trigger {trigger}, or the revision it pins, is damaged.",
        "ql3 verify",
    ),
    "now_paused": ("{task} does not fire, because the Task is disabled.", "ql3 task enable {task}"),
    "now_disabled": (
        "{task} does not fire by {trigger}, which is disabled.",
        "ql3 trigger enable {trigger}",
    ),
    "now_missed": ("{task} missed its due time {last}, and has not run since.", _RUN),
    "node_down": ("The node {node} has been silent since {since}.", "ql3 cluster nodes"),
    "network_disk": (
        "The deployment lies on a network file system ({kind}), where data can be lost. Move it to a local disk.",
        None,
    ),
    "loose_permissions": ("{path} is open to other accounts.", "chmod {mode} {path}"),
    "low_disk": ("Only {free} is free for {path}. On a full disk, no job starts.", "df -h {path}"),
    "clock_unset": ("The clock shows {since}, so it has not been set.", "date"),
    "clock_behind": (
        "The clock is behind the last Run, of {last}. It is wrong now, or was then.",
        "date",
    ),
    "channel_failing": ("Notifications to {channel} are failing.", "ql3 notify test {channel}"),
}

_CODE_OF_STOP_REASON = {
    "user": "cancelled",
    "replaced": "replaced",
    "superseded": "outdated",
    "restored": "discarded",
}


class Finding(Record):
    code: str
    values: dict[str, str | int]
    due_at_ms: int | None = None
    sentence: str = ""
    remedy: str | None = field(default=None, name="mend")

    @classmethod
    def of(
        cls, code: str, due_at_ms: int | None = None, /, **values: str | int | None
    ) -> "Finding":
        return cls(
            code, {name: value for name, value in values.items() if value is not None}, due_at_ms
        )

    def words(self, zone: tzinfo) -> dict[str, str]:
        return {name: _word(name, value, zone) for name, value in self.values.items()}

    def worded(self, zone: tzinfo) -> "Finding":
        sentence, remedy = SENTENCES[self.code]
        words = self.words(zone)
        quoted = {name: shlex.quote(word) for name, word in words.items()}
        return Finding(
            self.code,
            self.values,
            self.due_at_ms,
            sentence.format(**words),
            remedy and remedy.format(**quoted),
        )


def _word(name: str, value: str | int, zone: tzinfo) -> str:
    if name in _TIMES:
        return format_time(int(value), zone)
    return format_duration(int(value), 2) if name == DURATION else str(value)


def of_finished(run: Run) -> Finding:
    code: str = run.state
    if run.state == "cancelled":
        code = _CODE_OF_STOP_REASON[run.stop_reason or "superseded"]
    elif run.state == "failed" and run.error:
        code = "unstartable"
    took = max(0, (run.finished_at_ms or 0) - (run.started_at_ms or run.finished_at_ms or 0))
    return Finding.of(
        code,
        run.scheduled_for_ms,
        task=run.task_id,
        run=run.run_id,
        code=run.exit_code,
        error=run.error,
        took=took,
    )


def of_skip(skip: Skip, due_at_ms: int) -> Finding:
    code: str = "missed_down" if skip.reason == "missed" and skip.daemon_down else skip.reason
    code = "held_up" if code == "backlog" and skip.behind_run_id is None else code
    return Finding.of(
        code, due_at_ms, task=skip.task_id, trigger=skip.trigger_id, other=skip.behind_run_id
    )
