"""Tasks as rows of 2.x's Crontabs table, and the numbers that stand for them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from enum import IntEnum

from msgspec.structs import replace

from ql3.model.errors import NotFound, Ql3Error
from ql3.model.fields import PAGE, pages
from ql3.model.ids import new_id
from ql3.model.runs.run import Run
from ql3.model.schedules.timing import Timing
from ql3.model.tasks.heads import SUBSCRIPTION, CurrentTask, CurrentTrigger
from ql3.model.tasks.options import TaskOptions, command_line
from ql3.model.tasks.planner import is_on
from ql3.model.units import SECOND
from ql3.operations.operation import Call
from ql3.qinglong.v2.crons import PINNED, TAG
from ql3.qinglong.v2.open_api.dates import javascript_date, local_time, row_dates
from ql3.qinglong.v2.open_api.route import Row
from ql3.scripts.packages import package_list
from ql3.scripts.zone import LEGACY
from ql3.store import audit, cron_list, definitions, runs

TRIAL = "trial:"
"""The prefix of the Tasks in which clients try a script out."""

NO_CRONS = (SUBSCRIPTION, package_list.PREFIX, TRIAL)
"""The prefixes of the Tasks that are not listed as crons."""

MACRO_KINDS = ("every", "after", "after_failure")
"""The kinds of Trigger that 2.x lacks. Each is written as a macro, such as `@every 90m`."""

ENV_COLUMNS = ("task_before", "task_after", "work_dir")
"""The columns that are kept in a Task's environment, where the `task` command reads them."""

_SERIAL_OFFSET = 1_000_000
"""An adopted row keeps its number. Any other Task's number is its serial plus this."""

_ADOPTED_TASK_ID = re.compile(f"{LEGACY}([0-9]{{1,15}})")


class _Status(IntEnum):
    RUNNING = 0
    IDLE = 1
    QUEUED = 3


def is_cron(task_id: str) -> bool:
    """Return whether a Task is listed as a cron."""
    return not task_id.startswith(NO_CRONS)


def task_numbers(call: Call, task_ids: Iterable[str]) -> dict[str, int]:
    """Return the number of each Task, in the order of the ids."""
    matches = {task_id: _ADOPTED_TASK_ID.fullmatch(task_id) for task_id in task_ids}
    not_adopted = [call.key(task_id) for task_id, match in matches.items() if not match]
    serials = cron_list.of_tasks(call.db, not_adopted)
    return {
        task_id: int(match[1]) if match else _SERIAL_OFFSET + serials[task_id]
        for task_id, match in matches.items()
    }


@contextmanager
def adding(call: Call) -> Iterator[Call]:
    """Yield a Call in which to add a Task whose number the answer needs.

    The number comes from the Task's first audit row. A Plan of one change takes over its Call's
    row, which is written only after the answer is made, so this Call's row is written at once.
    """
    inner = copy(call)
    inner.event = replace(call.event, event_id=new_id(), identity=None)
    yield inner
    if inner.event.operation.startswith("task."):
        audit.append(call.db, [inner.event])


def subscription_numbers(call: Call, task_ids: Iterable[str] | None = None) -> dict[str, int]:
    """Return the numbers of all subscriptions, or of those among some Tasks, by Task id."""
    subscriptions = _subscription_tasks(call, task_ids)
    numbers = task_numbers(call, [task.head.task_id for task in subscriptions])
    for task in subscriptions:
        env = options_of(call, task).env or {}
        adopted_number = env.get("ID") or ""
        if adopted_number.isdecimal():
            numbers[task.head.task_id] = int(adopted_number)
    return numbers


def _subscription_tasks(call: Call, task_ids: Iterable[str] | None) -> list[CurrentTask]:
    if task_ids is None:
        return list(definitions.tasks_named(call.db, call.project_id, SUBSCRIPTION))
    keys = {call.key(task_id) for task_id in task_ids if task_id.startswith(SUBSCRIPTION)}
    return [task for task in definitions.tasks(call.db, keys).values() if not task.head.archived]


def find_crons(call: Call, numbers: Iterable[int]) -> list[CurrentTask]:
    """Return the Tasks with these numbers. Unknown numbers are passed over, as in 2.x."""
    tasks: list[CurrentTask] = []
    for number in dict.fromkeys(numbers):
        key = call.key(_task_id(call, number))
        tasks += definitions.tasks(call.db, [key]).values()
    return [task for task in tasks if is_cron(task.head.task_id) and not task.head.archived]


def get_cron(call: Call, number: int) -> CurrentTask:
    """Return the Task with a number, or fail in 2.x's words."""
    tasks = find_crons(call, [number])
    if not tasks:
        raise NotFound('Cron {{"id":{number}}} not found', number=number)
    return tasks[0]


def _task_id(call: Call, number: int) -> str:
    """Return the id of the Task that a number would stand for. The Task may not exist."""
    if number > _SERIAL_OFFSET:
        task_id = cron_list.task_with(call.db, call.project_id, number - _SERIAL_OFFSET)
        if task_id:
            return task_id
    return f"{LEGACY}{number}"


def options_of(call: Call, task: CurrentTask) -> TaskOptions:
    """Return a Task's options. A damaged Task has none, and is listed without its command."""
    try:
        return TaskOptions.of_task(task.stored.read(), call.schemas)
    except Ql3Error:
        return TaskOptions()


def not_removed(triggers: list[CurrentTrigger]) -> list[CurrentTrigger]:
    """Return the Triggers that a Task still has."""
    return [trigger for trigger in triggers if trigger.head.state != "removed"]


def schedules(triggers: list[CurrentTrigger]) -> list[str]:
    """Return a Task's schedules in 2.x's words, where `@once` stands for having none."""
    texts: list[str] = []
    for trigger in not_removed(triggers):
        revision = trigger.stored.intact()
        if not revision:
            continue
        timing = Timing.of(revision.spec)
        texts += timing.cron or ()
        if timing.boot:
            texts.append("@boot")
        for kind in MACRO_KINDS:
            texts += [f"@{kind} {value}" for value in getattr(timing, kind) or ()]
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
        numbers = task_numbers(call, page)
        tasks = definitions.tasks(call.db, keys)
        triggers = definitions.triggers_of(call.db, keys)
        latest_runs = runs.latest(call.db, keys, 1)
        sources = [task.head.source for task in tasks.values() if task.head.source]
        source_numbers = subscription_numbers(call, sources)
        for key in keys:
            task = tasks[key]
            yield {
                "id": numbers[task.head.task_id],
                "sub_id": source_numbers.get(task.head.source or ""),
                **_definition_columns(call, task, triggers[key]),
                **_run_columns(call, next(iter(latest_runs[key]), None)),
            }


def searchable_rows(call: Call, task_ids: list[str]) -> Iterator[tuple[str, Row]]:
    """Yield each Task's id with only the columns that a search looks at."""
    for page in pages(task_ids, PAGE):
        keys = [call.key(task_id) for task_id in page]
        tasks = definitions.tasks(call.db, keys)
        triggers = definitions.triggers_of(call.db, keys)
        for key in keys:
            task = tasks[key]
            yield task.head.task_id, _searched_columns(task, options_of(call, task), triggers[key])


def _searched_columns(
    task: CurrentTask, options: TaskOptions, triggers: list[CurrentTrigger]
) -> Row:
    schedule, *extra_schedules = schedules(triggers)
    labels = options.labels or {}
    return {
        "name": task.head.name,
        "command": command_line(options.command or ""),
        "schedule": schedule,
        "extra_schedules": [{"schedule": text} for text in extra_schedules] or None,
        "labels": [value for key, value in labels.items() if key.startswith(TAG)],
    }


def _definition_columns(call: Call, task: CurrentTask, triggers: list[CurrentTrigger]) -> Row:
    head = task.head
    options = options_of(call, task)
    env = options.env or {}
    labels = options.labels or {}
    return {
        **_searched_columns(task, options, triggers),
        "saved": True,
        "isSystem": 0,
        "isDisabled": int(is_disabled(task, triggers)),
        "isPinned": int(PINNED in labels),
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
