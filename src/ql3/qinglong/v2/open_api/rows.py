"""Tasks as rows of 2.x's Crontabs table."""

import re
from collections.abc import Iterable, Iterator
from enum import IntEnum

from ql3.model.errors import NotFound, Ql3Error
from ql3.model.fields import PAGE, pages
from ql3.model.option_table import Lines
from ql3.model.runs.run import Run
from ql3.model.schedules import schedule_kinds
from ql3.model.schedules.timing import KIND_OF_OPTION, TIMING_OPTIONS
from ql3.model.tasks import stored_options
from ql3.model.tasks.command_text import command_line
from ql3.model.tasks.definitions import TAG_PREFIX
from ql3.model.tasks.heads import CurrentTask, CurrentTrigger, is_on
from ql3.model.tasks.options import TaskOptions
from ql3.model.units import SECOND
from ql3.operations.operation import Call
from ql3.operations.variables import sharing
from ql3.qinglong.v2.open_api.dates import javascript_date, local_time, row_dates
from ql3.qinglong.v2.open_api.route import Row
from ql3.store import definitions, members, purposes, runs, task_numbers
from ql3.store.database import Key

MACRO_KINDS = [
    name
    for name in KIND_OF_OPTION
    if name != "cron" and isinstance(TIMING_OPTIONS[name].value, Lines)
]
"""The kinds of Trigger that 2.x lacks. Each is written as a macro, such as `@every 90m`."""

ENV_COLUMNS = ("task_before", "task_after", "work_dir")
"""The columns that are kept in a Task's environment, where the `task` command reads them."""


class _Status(IntEnum):
    RUNNING = 0
    IDLE = 1
    QUEUED = 3


def find_crons(call: Call, numbers: Iterable[int]) -> list[CurrentTask]:
    """Return the Tasks with these numbers. Unknown numbers are passed over, as in 2.x."""
    tasks = []
    for number in dict.fromkeys(numbers):
        if task_id := task_numbers.find(call.db, call.project_id, "ordinary", number):
            tasks.append(definitions.task(call.db, call.project_id, task_id))
    return [task for task in tasks if not task.head.archived]


def get_cron(call: Call, number: int) -> CurrentTask:
    """Return the Task with a number, or fail in 2.x's words."""
    tasks = find_crons(call, [number])
    if not tasks:
        raise NotFound('Cron {{"id":{number}}} not found', number=number)
    return tasks[0]


def options_of(call: Call, task: CurrentTask) -> TaskOptions:
    """Return a Task's options. A damaged Task has none, and is listed without its command."""
    try:
        return stored_options.options_of(task.stored.read(), call.schemas)
    except Ql3Error:
        return TaskOptions()


def _shown_options(call: Call, task: CurrentTask) -> TaskOptions:
    """Return a Task's options, less what the caller may not see.

    Each stand-in for a command differs, so that no script takes two Tasks for duplicates.
    """
    options = options_of(call, task)
    if options.command and not sharing.shows_command(call, task.stored.read()):
        return TaskOptions(
            command=f"# hidden {task.head.number}", labels=options.labels, overlap=options.overlap
        )
    return options


def not_removed(triggers: list[CurrentTrigger]) -> list[CurrentTrigger]:
    """Return the Triggers that a Task still has."""
    return [trigger for trigger in triggers if trigger.head.state != "removed"]


def schedules(triggers: list[CurrentTrigger]) -> list[str]:
    """Return a Task's schedules in 2.x's words, where `@once` stands for having none."""
    texts: list[str] = []
    for trigger in not_removed(triggers):
        revision = trigger.stored.intact()
        text = schedule_kinds.crontab_text(revision.spec) if revision else None
        if text:
            texts.append(text)
    if sum(text.startswith("@after ") for text in texts) > 1:
        # Clients send these back, and several Tasks under `after` are refused.
        texts = [text.replace("@after ", "@after_any ", 1) for text in texts]
    return texts or ["@once"]


def is_disabled(task: CurrentTask, triggers: list[CurrentTrigger]) -> bool:
    """Return whether clients see a Task as disabled, as they do if all its Triggers are off."""
    if not task.head.enabled:
        return True
    remaining = not_removed(triggers)
    return bool(remaining) and not any(is_on(trigger) for trigger in remaining)


def status(latest_run: Run | None) -> int:
    """Return 2.x's number for what a Task is doing."""
    match latest_run.state if latest_run else None:
        case "running":
            return _Status.RUNNING.value
        case "queued" | "retry_wait":
            return _Status.QUEUED.value
        case _:
            return _Status.IDLE.value


def log_folder(task_id: str) -> str:
    """Return the folder in which a Task's logs appear to be."""
    return re.sub(r"[^\w.-]", "_", task_id)


def log_name(call: Call, run: Run) -> str:
    """Return the file name of a Run's log. The Run's id stands where 2.x has milliseconds."""
    return f"{local_time(call, run.created_at_ms):%Y-%m-%d-%H-%M-%S}-{run.run_id}.log"


def log_path(call: Call, run: Run) -> str:
    """Return the folder and the file name of a Run's log."""
    return f"{log_folder(run.task_id)}/{log_name(call, run)}"


def run_of_log(call: Call, path: str) -> Run:
    """Return the Run whose log has this path or file name."""
    match = re.search(r"-([0-9]{1,15})\.log$", path)
    if not match:
        raise NotFound("日志不存在")
    return runs.get(call.db, call.project_id, int(match[1]))


def cron_rows(call: Call, task_ids: list[str]) -> Iterator[Row]:
    """Yield the whole row of each Task."""
    for page in pages(task_ids, PAGE):
        keys = [call.key(task_id) for task_id in page]
        tasks = definitions.tasks(call.db, keys)
        triggers = definitions.triggers_of(call.db, keys)
        latest_runs = runs.latest(call.db, keys, 1)
        subscription_numbers = _subscription_numbers(call, keys)
        for key in keys:
            task = tasks[key]
            yield {
                "id": task.head.number,
                "sub_id": subscription_numbers.get(task.head.task_id),
                **_definition_columns(call, task, triggers[key]),
                **_run_columns(call, next(iter(latest_runs[key]), None)),
            }


def _subscription_numbers(call: Call, task_keys: list[Key]) -> dict[str, int]:
    """Return, by Task id, the number of the subscription that looks after each of these Tasks."""
    members_by_task = members.of_tasks(call.db, task_keys)
    if not members_by_task:
        return {}
    subscriptions = purposes.subscriptions(call.db, call.project_id)
    return {
        task_id: subscriptions[member.folder].number
        for task_id, member in members_by_task.items()
        if member.folder in subscriptions and not member.withdrawn_from
    }


def _definition_columns(call: Call, task: CurrentTask, triggers: list[CurrentTrigger]) -> Row:
    head = task.head
    options = _shown_options(call, task)
    env = options.env or {}
    labels = options.labels or {}
    schedule, *extra_schedules = schedules(triggers)
    return {
        "name": head.name,
        "command": command_line(options.command or ""),
        "schedule": schedule,
        "extra_schedules": [{"schedule": text} for text in extra_schedules] or None,
        "labels": [value for key, value in labels.items() if key.startswith(TAG_PREFIX)],
        "saved": True,
        "isSystem": 0,
        "isDisabled": int(is_disabled(task, triggers)),
        "isPinned": int(head.favorite),
        "log_name": log_folder(head.task_id),
        "allow_multiple_instances": int(options.overlap == "allow"),
        **{name: env.get(name) for name in ENV_COLUMNS},
        "timestamp": javascript_date(call, head.created_at_ms),
        **row_dates(created_ms=head.created_at_ms, updated_ms=head.updated_at_ms),
    }


def _run_columns(call: Call, run: Run | None) -> Row:
    """Return the columns that tell of a Task's latest Run. The Run's id stands for the pid."""
    started_seconds = 0
    duration_seconds = 0
    if run and run.started_at_ms:
        started_seconds = run.started_at_ms // SECOND
        if run.finished_at_ms:
            duration_seconds = max(1, (run.finished_at_ms - run.started_at_ms) // SECOND)
    return {
        "status": status(run),
        "pid": run.run_id if run else None,
        "log_path": log_path(call, run) if run else "",
        "last_execution_time": started_seconds,
        "last_running_time": duration_seconds,
    }
