"""The promises of Backfills, chains, locks and Blackouts, each checked against the record."""

from collections import Counter

from ql3.model.units import HOUR
from support.world import START

# After each step


def judge_step(record):
    """Check the jobs that have just started, and the Runs that have just appeared or ended."""
    for job in record.new_jobs:
        run = record.run_of(job)
        assert job.due_ms == run.origin.due_at_ms, f"a job has another due time: {run}"
        _revision_is_current(record, job, run)
        _locks_have_room(record, job, run)
        _no_blackout_holds(record, job, run)
        _fan_in_is_not_early(record, run)
        if run.origin.cause == "backfill":
            _backfill_job_is_new_work(record, run)
            _backfill_yields(record, run)
    for run in record.runs.values():
        if run.first_step == record.step:
            _admission_is_due(record, run)
        if run.last_step == record.step:
            _end_is_true(run)


def _revision_is_current(record, job, run):
    task = record.tasks[job.task_id]
    assert job.version == task.version, f"a job came from a replaced revision: {run}"
    assert task.enabled, f"a job of a disabled Task started: {run}"
    assert task.fires or run.origin.cause in ("manual", "retry"), f"a stale Task ran: {run}"


def _locks_have_room(record, job, run):
    for lock in job.locks:
        holders = [other for other in record.alive() if lock in other.locks]
        assert len(holders) <= record.slots[lock], f"the lock {lock} is over its slots: {run}"


def _no_blackout_holds(record, job, run):
    """Only the first try of a Run that a person started inside the window may go ahead."""
    for blackout in record.blackouts:
        if start_ms := blackout.window_start(run.task_id, job.started_ms):
            is_by_hand = run.cause in ("manual", "retry") and len(run.jobs) == 1
            is_inside = run.created_at_ms >= start_ms
            assert is_by_hand and is_inside, f"a job started in a Blackout: {run}, {blackout}"


def _fan_in_is_not_early(record, run):
    upstreams = record.tasks[run.task_id].upstreams
    if len(upstreams) < 2 or run.origin.cause != "after":
        return
    for task_id in upstreams:
        assert record.successes(task_id, run.due_at_ms), f"a fan-in fired early: {run}"
        earlier = [
            other
            for other in record.runs_for(task_id, run.due_at_ms)
            if other.first_step < record.step and not other.is_finished
        ]
        assert not earlier, f"a fan-in started early: {run}, beside {earlier}"


def _backfill_job_is_new_work(record, run):
    jobs = [
        job
        for other in record.runs_for(run.task_id, run.due_at_ms)
        if other.origin.cause == "backfill" and other.backfill_id == run.backfill_id
        for job in other.jobs
    ]
    has_tries_left = len(jobs) <= 1 + record.tasks[run.task_id].retries
    assert has_tries_left, f"a Backfill ran a due time twice: {run}"


def _backfill_yields(record, run):
    waiting = [
        other
        for other in record.unfinished(run.task_id)
        if other.cause == "schedule" and other.state == "queued" and other.first_step < record.step
    ]
    assert not waiting, f"a Backfill went ahead of a scheduled time: {run}, {waiting}"


def _admission_is_due(record, run):
    if run.cause in ("schedule", "backfill"):
        is_due = record.due_times(run.task_id, run.due_at_ms, run.due_at_ms)
        assert is_due and run.due_at_ms <= record.now_ms, f"a Run has no due time: {run}"
    others = [other for other in record.runs_for(run.task_id, run.due_at_ms) if other is not run]
    if run.cause == "schedule":
        assert all(other.cause != "schedule" for other in others), f"a time fired twice: {run}"
        is_covered = record.is_blacked_out(run.task_id, run.due_at_ms)
        assert not is_covered, f"a due time in a Blackout has a Run: {run}"
    if run.cause == "backfill":
        _backfill_admits_once(record, run, others)


def _backfill_admits_once(record, run, others):
    asked = [backfill for backfill in record.backfills if backfill.backfill_id == run.backfill_id]
    runs_all = any(backfill.runs_all for backfill in asked)
    for other in others:
        is_repeat = other.backfill_id == run.backfill_id
        is_under_way = other.first_step < record.step and not other.is_finished
        is_done = other.state == "succeeded" and not runs_all
        assert not (is_repeat or is_under_way or is_done), (
            f"a Backfill ran a due time twice: {run}, after {other}"
        )
    for backfill in asked:
        assert backfill.from_ms <= run.due_at_ms <= backfill.to_ms, f"out of range: {run}"
        unfinished = record.unfinished(run.task_id)
        width = sum(other.backfill_id == run.backfill_id for other in unfinished)
        assert width <= backfill.parallel, f"a Backfill is wider than asked: {run}"


def _end_is_true(run):
    if run.state == "succeeded":
        assert run.jobs[-1].state == "succeeded", f"a success had no job: {run}"
    is_replaced = run.backfill_id is not None and run.stop_reason == "replaced"
    assert not is_replaced, f"a Backfill's Run was replaced: {run}"


# When the daemons have come to rest


def judge_scheduled_times(record, *, after_ms, first_step):
    """Check the due times that passed while a daemon was at work.

    Only a Run that is no Backfill's may cost a due time its own.
    """
    for task in record.tasks.values():
        if task.upstreams or not task.fires:
            continue
        is_busy = any(
            run.task_id == task.task_id
            and run.backfill_id is None
            and run.lived_in(first_step, record.step)
            and not (run.cause == "schedule" and run.due_at_ms > after_ms)
            for run in record.runs.values()
        )
        for due_ms in record.due_times(task.task_id, after_ms + 1, record.now_ms):
            if not (is_busy or record.is_blacked_out(task.task_id, due_ms)):
                causes = [run.cause for run in record.runs_for(task.task_id, due_ms)]
                assert "schedule" in causes, f"a scheduled time was lost: {task.task_id} {due_ms}"


def judge_followers(record):
    """Check that each success has one Run of each follower that has nothing else to do."""
    for task in record.tasks.values():
        if len(task.upstreams) != 1:
            continue
        followers = [
            run
            for run in record.runs.values()
            if run.task_id == task.task_id and run.cause == "after"
        ]
        counts = Counter(run.parent_run_id for run in followers)
        for run in followers:
            parent = record.runs[run.parent_run_id]
            assert parent.state == "succeeded", f"a follower came after no success: {run}"
            assert parent.due_at_ms == run.due_at_ms, f"a follower has another due time: {run}"
            assert counts[parent.run_id] == 1, f"a success was followed twice: {parent}"
        if record.unfinished(task.task_id):
            continue
        for run in record.runs.values():
            is_owed = run.task_id in task.upstreams and run.state == "succeeded"
            if is_owed and not task.stopped_since(run.last_step):
                assert counts[run.run_id], f"{task.task_id} dropped an upstream success: {run}"


def judge_gaps(record, task_id, gaps):
    """Check that the gaps of a Task hold just its due times with no success and no work."""
    listed = []
    for gap in gaps:
        due_times = record.due_times(task_id, gap.first_ms, gap.last_ms)
        assert gap.count == len(due_times), f"a gap has a wrong count: {gap}"
        listed += due_times
    expected = [
        due_ms
        for due_ms in record.due_times(task_id, START - HOUR, record.now_ms)
        if _is_gap(record.runs_for(task_id, due_ms), due_ms, is_listed=due_ms in listed)
    ]
    assert listed == expected, f"the gaps of {task_id} differ: {set(listed) ^ set(expected)}"


def _is_gap(runs, due_ms, *, is_listed):
    """A time from before the Task existed is owed only once it has been tried.

    If its last Run was cancelled, it may count as tried or not.
    """
    if any(run.state == "succeeded" or not run.is_finished for run in runs):
        return False
    if due_ms > START:
        return True
    return bool(runs) and (runs[-1].state != "cancelled" or is_listed)


# When all work has ended


def judge_backfills(record):
    """Check that each Backfill that went through its range left out only what it may."""
    for backfill in record.backfills:
        state, last_step = record.backfill_ends[backfill.backfill_id]
        if state not in ("succeeded", "failed"):
            continue
        for due_ms in record.due_times(backfill.task_id, backfill.from_ms, backfill.to_ms):
            successes = record.successes(backfill.task_id, due_ms)
            if not backfill.runs_all and any(run.last_step <= last_step for run in successes):
                continue
            had_work = any(
                _had_work(record, task_id, due_ms, backfill.first_step, last_step)
                for task_id in record.with_ancestors(backfill.task_id)
            )
            assert had_work, f"a Backfill left out {due_ms}: {backfill}"


def _had_work(record, task_id, due_ms, first_step, last_step):
    """Tell whether a Task had a Run for a due time in these steps, or was waiting to get one."""
    runs = record.runs_for(task_id, due_ms)
    if any(run.lived_in(first_step, last_step) for run in runs):
        return True
    task = record.tasks[task_id]
    was_asked = task.upstreams and all(
        any(run.last_step <= last_step for run in record.successes(upstream, due_ms))
        for upstream in task.upstreams
    )
    came_later = any(run.cause == "after" and run.first_step > last_step for run in runs)
    return was_asked and (came_later or task.stopped_since(first_step))


def judge_fan_in(record, task_id):
    """Check that a fan-in fired for each complete due time, and once for each start above it."""
    task = record.tasks[task_id]
    above = record.with_ancestors(task_id) - {task_id}
    for due_ms in {run.due_at_ms for run in record.runs.values()}:
        firings = [run for run in record.runs_for(task_id, due_ms) if run.cause == "after"]
        starts = [
            run
            for upstream in above
            for run in record.successes(upstream, due_ms)
            if run.origin.cause != "after"
        ]
        parent_ids = {run.parent_run_id for run in firings}
        is_once = len(parent_ids) == len(firings) <= len(starts)
        assert is_once, f"a fan-in fired twice: {firings}"

        completed_step = _step_of_completion(record, task, due_ms)
        if completed_step and not task.stopped_since(completed_step):
            has_fired = any(run.first_step >= completed_step for run in firings)
            assert has_fired, f"a fan-in did not fire for {due_ms}"


def _step_of_completion(record, task, due_ms):
    """Return the step of a fan-in's last success, unless a failure leaves its set in doubt."""
    steps = []
    for task_id in task.upstreams:
        successes = record.successes(task_id, due_ms)
        if not successes:
            return None
        newest = successes[-1]
        for run in record.runs_for(task_id, due_ms):
            is_later = run.run_id > newest.run_id or run.last_step > newest.last_step
            if is_later and run.jobs and run.state != "succeeded":
                return None
        steps.append(newest.last_step)
    return max(steps)


def judge_catch_ups(record, skips):
    """Check that each missed time has been run since, unless a catch-up may have been ended."""
    asked_ids = {backfill.backfill_id for backfill in record.backfills}
    for backfill_id, (state, _) in record.backfill_ends.items():
        if backfill_id not in asked_ids and state not in ("succeeded", "failed"):
            return
    for skip in skips:
        if skip.reason == "missed" and record.tasks[skip.task_id].catches_up:
            for due_ms in record.due_times(skip.task_id, skip.first_ms, skip.last_ms):
                assert record.runs_for(skip.task_id, due_ms), f"{due_ms} was not caught up: {skip}"


def judge_one_offs(record):
    """Check that each one-off ran, however late, unless its time lay in a Blackout."""
    for task in record.tasks.values():
        if task.once_at_ms and not record.is_blacked_out(task.task_id, task.once_at_ms):
            assert record.runs_for(task.task_id, task.once_at_ms), f"{task.task_id} never ran"
