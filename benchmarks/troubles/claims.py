"""For each thing that ql3 can say, what must have happened for it to be true.

A Finding whose code has no rule here is false. That includes those which give no cause, since
the soak knows the cause of everything that it did.
"""

import math
from functools import partial

from troubles import workload
from troubles.facts import BLOCKING, EDGE, Span, Truth

_ROUTINE_WAIT = 5
"""For this long, a daemon that waits for a lock cannot tell a stalled writer from a busy one."""
_PROTECTED_RUNS = 3
_TROUBLE_IN_ERROR = {
    "no space left": "disk_full",
    "disk is full": "disk_full",
    "read-only": "read_only",
    "readonly": "read_only",
    "locked": "locked",
    "restarted": "reboot",
    "it died": "reboot",  # The kernel stays the same, so ql3 sees only that the supervisor is gone.
}


class Claim:
    """One Finding, with the time at which ql3 gave it."""

    def __init__(self, finding, asked):
        self.code = finding["code"]
        self.values = finding["values"]
        self.task = self.values.get("task")
        self.run_id = self.values.get("run")
        self.asked = asked
        due_ms = finding["dueAtMs"]
        self.due = None if due_ms is None else due_ms // 1000

    @property
    def since_due(self):
        """Return the time from the due time to the answer."""
        return Span(self.due or 0, self.asked.end)

    def truth(self, facts):
        """Compare the Finding with the facts."""
        rule = _RULES.get(self.code)
        return rule(self, facts) if rule else Truth.FALSE


def truth_of_error(text, span, facts):
    """Tell whether an error's text names a trouble that there was in a span."""
    named = [kind for words, kind in _TROUBLE_IN_ERROR.items() if words in text.lower()]
    return facts.during(span, *named)


# How a Run ended


def _last_job(claim, facts):
    """Return the last job that the Run had started by the time of the answer, if it is its own."""
    jobs = [job for job in facts.jobs_of_run(claim.run_id) if job.start <= claim.asked.end]
    if not jobs or jobs[-1].task != claim.task:
        return None
    # A follower's Finding has the time at which it fired, and its job the upstream's due time.
    if claim.task in workload.PERIODS and claim.due not in (None, jobs[-1].due):
        return None
    return jobs[-1]


def _ended_with(exit_code, claim, facts):
    job = _last_job(claim, facts)
    return Truth.of(job and job.exit_code == exit_code and job.end <= claim.asked.end)


def _failed(claim, facts):
    return _ended_with(claim.values["code"], claim, facts)


def _lost(claim, facts):
    """Only a reboot loses a result: during the job, or so near it that nothing was recorded."""
    job = _last_job(claim, facts)
    span = job.span if job else Span(claim.due or 0, claim.due or 0)
    return min(facts.during(span, "reboot"), truth_of_error(claim.values["error"], span, facts))


def _ended_by_edit(claim, facts):
    has_succeeded = any(job.exit_code == 0 for job in facts.jobs_of_run(claim.run_id))
    return min(Truth.of(not has_succeeded), facts.during(claim.since_due, "edit"))


# A Run that runs or waits


def _running(claim, facts):
    jobs = facts.jobs_of_run(claim.run_id)
    return Truth.of_any(job.span.holds_at(claim.asked) for job in jobs)


def _unobserved(kinds, claim, facts):
    started = Truth.TRUE if _last_job(claim, facts) else Truth.AMBIGUOUS
    return min(started, facts.during(claim.asked, *kinds))


def _awaits_retry(claim, facts):
    jobs = facts.jobs_of(claim.task, claim.due)
    begun = [job for job in jobs if job.start <= claim.asked.start - EDGE] or jobs[:1]
    return Truth.of(begun and begun[-1].exit_code != 0)


def _has_not_started(claim, facts):
    jobs = facts.jobs_of_run(claim.run_id)
    return Truth.of(not any(job.exit_code == 0 and job.end < claim.asked.start for job in jobs))


def _cannot_start(claim, facts):
    cause = truth_of_error(claim.values["error"], claim.since_due, facts)
    return min(cause, _has_not_started(claim, facts))


def _slots_taken(count, claim, facts):
    alive = sorted((job.span.holds_at(claim.asked) for job in facts.jobs), reverse=True)
    return min(alive[count - 1], _has_not_started(claim, facts))


def _about_to_start(claim, facts):
    """A promise of a start is true if nothing is in its way, and excused while trouble is new."""
    in_the_way = [
        trouble
        for trouble in facts.of_kind(*BLOCKING)
        if trouble.start < claim.asked.start and claim.asked.end < trouble.end
    ]
    if not in_the_way:
        return Truth.of(claim.asked.start < facts.next_chance(claim.due or math.inf) + EDGE)
    return min(_is_too_new_to_know(trouble, claim, facts) for trouble in in_the_way)


def _is_too_new_to_know(trouble, claim, facts):
    """The daemon meets a trouble when it next has work, which is at the next due time."""
    wait = min(workload.PERIODS.values()) + EDGE
    if trouble.kind == "locked":
        wait += _ROUTINE_WAIT
    return Truth.AMBIGUOUS if claim.asked.start < trouble.start + wait else Truth.FALSE


def _blocking(claim, facts):
    """The Run has not finished, and the Task has started no other since the time given."""
    since = Span(claim.values["since"] / 1000 + EDGE, claim.asked.start - EDGE)
    others = [job for job in facts.jobs_of(claim.task) if job.run_id != claim.run_id]
    ran = any(since.start < job.due and job.start < since.end for job in others)
    unfinished = max(_running(claim, facts), _has_not_started(claim, facts))
    return min(Truth.of(not ran), unfinished)


# A due time without a Run


def _never_ran(claim, facts):
    return Truth.of(not facts.jobs_of(claim.task, claim.due))


def _missed_through(kind, claim, facts):
    """The due time lies in that trouble. Where it lies in another too, either may be named."""
    due = Span(claim.due, claim.due)
    others = [other for other in BLOCKING if other != kind]
    alone = Truth.AMBIGUOUS if facts.during(due, *others) else Truth.TRUE
    return min(_never_ran(claim, facts), facts.during(due, kind), alone)


def _missed_after_unseen_end(claim, facts):
    """A daemon that was frozen and then killed leaves the same traces as one killed at once."""
    due = Span(claim.due, claim.due)
    frozen = [trouble.span for trouble in facts.of_kind("frozen") if trouble.span.meets(due)]
    if any(facts.during(span, "kill") for span in frozen):
        return min(_never_ran(claim, facts), Truth.AMBIGUOUS)
    return _missed_through("down", claim, facts)


def _behind_earlier_work(until, claim, facts):
    """At the due time, work for an earlier one had yet to reach its job's `start` or `end`."""
    due = Span(claim.due, claim.due)
    earlier = [job for job in facts.jobs_of(claim.task) if job.due < claim.due]
    truth = Truth.of_any(Span(job.due, getattr(job, until)).holds_at(due) for job in earlier)
    return min(_never_ran(claim, facts), truth)


def _superseded(claim, facts):
    unreached = Span(claim.due, facts.next_chance(claim.due))
    return min(_never_ran(claim, facts), facts.during(unreached, "edit"))


def _still_missed(claim, facts):
    last = claim.values["last"] // 1000
    jobs = facts.jobs_of(claim.task)
    has_run = any(
        job.due >= last and facts.next_chance(job.end) < claim.asked.start - EDGE for job in jobs
    )
    return min(Truth.of(not has_run), facts.during(Span(last, last), *BLOCKING))


def _expired(claim, facts):
    """There were too many Runs, and this is neither a recent one nor the Task's last failure."""
    if facts.keep_runs is None or claim.due is None:
        return Truth.of(facts.keep_runs)
    jobs = [job for job in facts.jobs if job.start < claim.asked.end]
    own = [job for job in jobs if job.task == claim.task]
    newer = {job.run_id for job in own if job.due > claim.due}
    last_failure = max((job.due for job in own if job.exit_code), default=None)
    is_spare = len(newer) >= _PROTECTED_RUNS and claim.due != last_failure
    return Truth.of(len(jobs) > facts.keep_runs and is_spare)


# The present, and what comes next


def _trouble_now(kind, claim, facts):
    return facts.during(claim.asked, kind)


def _duty_failing(claim, facts):
    return truth_of_error(claim.values["error"], claim.asked, facts)


def _upcoming(claim, facts):
    period = workload.PERIODS[claim.task]
    expected = workload.due_times(claim.task, claim.asked.start, claim.asked.end + period)
    return Truth.of(claim.values["next"] / 1000 in expected)


def _has_option(option, claim, facts):
    return Truth.of(option in workload.TASKS[claim.task].options)


def _unscheduled(claim, facts):
    return Truth.of(workload.TASKS[claim.task] == workload.TASKS["manual"])


def _followed(claim, facts):
    """The parent failed, and the follower got its due time."""
    parents = facts.jobs_of_run(claim.values["parent"])
    if not parents or parents[-1].exit_code == 0:
        return Truth.FALSE
    return Truth.of(all(job.due == parents[-1].due for job in facts.jobs_of_run(claim.run_id)))


def _upstream_succeeded(claim, facts):
    return Truth.of(any(job.exit_code == 0 for job in facts.jobs_of_run(claim.values["parent"])))


def _upstream_unfinished(claim, facts):
    jobs = facts.jobs_of(claim.values["upstream"])
    return Truth.of_any(Span(job.due, job.end).holds_at(claim.asked) for job in jobs)


_RULES = {
    "succeeded": partial(_ended_with, 0),
    "failed": _failed,
    "lost": _lost,
    "outdated": _ended_by_edit,
    "taken_over": _ended_by_edit,
    "retry_taken_over": _ended_by_edit,
    "running": _running,
    "unobserved": partial(_unobserved, ["down"]),
    "end_unknown": partial(_unobserved, BLOCKING),
    "retry_wait": _awaits_retry,
    "inherited_retry": _awaits_retry,
    "start_fails": _cannot_start,
    "unstartable": _cannot_start,
    "behind_slots": partial(_slots_taken, workload.CONCURRENCY),
    "behind_share": partial(_slots_taken, workload.CONCURRENCY - workload.RESERVED_SLOTS),
    "starting": _about_to_start,
    "due": _about_to_start,
    "blocking": _blocking,
    "missed_down": partial(_missed_through, "down"),
    "missed_ended_unseen": _missed_after_unseen_end,
    "missed_disk_full": partial(_missed_through, "disk_full"),
    "missed_read_only": partial(_missed_through, "read_only"),
    "missed_locked": partial(_missed_through, "locked"),
    "missed_stalled": partial(_missed_through, "frozen"),
    "missed": partial(_missed_through, "frozen"),
    "overlap": partial(_behind_earlier_work, "end"),
    "backlog": partial(_behind_earlier_work, "start"),
    "superseded": _superseded,
    "now_missed": _still_missed,
    "expired": _expired,
    "no_daemon": partial(_trouble_now, "down"),
    "unserved": partial(_trouble_now, "down"),
    "daemon_down": partial(_trouble_now, "down"),
    "daemon_frozen": partial(_trouble_now, "frozen"),
    "daemon_silent": partial(_trouble_now, "frozen"),
    "daemon_locked": partial(_trouble_now, "locked"),
    "daemon_read_only": partial(_trouble_now, "read_only"),
    "daemon_disk_full": partial(_trouble_now, "disk_full"),
    "low_disk": partial(_trouble_now, "disk_full"),
    "duty_failing": _duty_failing,
    "upcoming": _upcoming,
    "awaiting_boot": partial(_has_option, "boot"),
    "awaiting_failure": partial(_has_option, "afterFailure"),
    "unscheduled": _unscheduled,
    "followed": _followed,
    "upstream_succeeded": _upstream_succeeded,
    "upstream_unfinished": _upstream_unfinished,
}
