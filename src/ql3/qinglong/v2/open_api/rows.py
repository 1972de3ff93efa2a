"""Tasks as rows of 2.x's Crontabs table, and the numbers that stand for them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy

from msgspec.structs import replace

from ql3.model.errors import NotFound, Ql3Error
from ql3.model.fields import PAGE, pages
from ql3.model.ids import new_id
from ql3.model.runs.run import Run
from ql3.model.schedules.timing import Timing
from ql3.model.tasks.heads import SUBSCRIPTION, CurrentTask, CurrentTrigger
from ql3.model.tasks.options import TaskOptions, command_line
from ql3.model.tasks.planner import is_on
from ql3.operations.operation import Call
from ql3.qinglong.v2.crons import TAG
from ql3.qinglong.v2.open_api.route import Row, local, times, timestamp
from ql3.scripts.packages.package_list import PREFIX as PACKAGES
from ql3.scripts.zone import LEGACY
from ql3.store import audit, cron_list, definitions, runs

_FIRST_OWN = 1_000_000
"""An adopted row keeps its id. Any other Task's is its serial beyond this."""
OWN_KINDS = ("every", "after", "after_failure")
NO_CRONS = (SUBSCRIPTION, PACKAGES, "trial:")
_ADOPTED = re.compile(f"{LEGACY}([0-9]{{1,15}})")


def is_cron(task_id: str) -> bool:
    return not task_id.startswith(NO_CRONS)


def numbers(call: Call, task_ids: Iterable[str]) -> dict[str, int]:
    adopted = {task_id: _ADOPTED.fullmatch(task_id) for task_id in task_ids}
    own = cron_list.of_tasks(
        call.db, (call.key(task_id) for task_id, found in adopted.items() if not found)
    )
    return {
        task_id: int(found[1]) if found else _FIRST_OWN + own[task_id]
        for task_id, found in adopted.items()
    }


@contextmanager
def adding(call: Call) -> Iterator[Call]:
    """For adding a Task whose number the answer needs.

    That comes from its audit row, and a Plan of one change takes over its call's, which is written last.
    """
    inner = copy(call)
    inner.event = replace(call.event, event_id=new_id(), identity=None)
    yield inner
    if inner.event.operation.startswith("task."):
        audit.append(call.db, [inner.event])


def subscription_numbers(call: Call, task_ids: Iterable[str] | None = None) -> dict[str, int]:
    """Of all subscriptions, or of those among these ids."""
    if task_ids is None:
        tasks = definitions.tasks_named(call.db, *call.key(SUBSCRIPTION))
    else:
        keys = {call.key(each) for each in task_ids if each.startswith(SUBSCRIPTION)}
        tasks = [
            each for each in definitions.tasks(call.db, keys).values() if not each.head.archived
        ]
    found = {each.head.task_id: options_of(call, each) for each in tasks}
    adopted = {task_id: (options.env or {}).get("ID") or "" for task_id, options in found.items()}
    return numbers(call, found) | {
        task_id: int(text) for task_id, text in adopted.items() if text.isdecimal()
    }


def crons(call: Call, ids: Iterable[int]) -> list[CurrentTask]:
    """Ids that stand for nothing are passed over, as in 2.x."""
    found: list[CurrentTask] = []
    for number in dict.fromkeys(ids):
        own = (
            cron_list.task_with(call.db, call.project_id, number - _FIRST_OWN)
            if number > _FIRST_OWN
            else None
        )
        found += definitions.tasks(call.db, [call.key(own or f"{LEGACY}{number}")]).values()
    return [each for each in found if is_cron(each.head.task_id) and not each.head.archived]


def options_of(call: Call, task: CurrentTask) -> TaskOptions:
    """A damaged Task is listed without its command."""
    try:
        return TaskOptions.of_task(task.stored.read(), call.schemas)
    except Ql3Error:
        return TaskOptions()


def schedules(triggers: list[CurrentTrigger]) -> list[str]:
    """In 2.x's words. Kinds that it lacks get a macro of their own, such as `@every 90m`."""
    found = []
    for each in triggers:
        if each.head.state != "removed" and (stored := each.stored.intact()):
            timing = Timing.of(stored.spec)
            found += [*(timing.cron or ()), *["@boot"] * bool(timing.boot)]
            for kind in OWN_KINDS:
                found += [f"@{kind} {value}" for value in getattr(timing, kind) or ()]
    return found or ["@once"]


def is_off(task: CurrentTask, triggers: list[CurrentTrigger]) -> bool:
    """To 2.x's clients, a Task whose Triggers are all off is disabled too."""
    own = [each for each in triggers if each.head.state != "removed"]
    return not task.head.enabled or (bool(own) and not any(map(is_on, own)))


def status(run: Run | None) -> int:
    return {"running": 0, "queued": 3, "retry_wait": 3}.get(run.state, 1) if run else 1


def log_folder(task_id: str) -> str:
    return re.sub(r"[^\w.-]", "_", task_id)


def log_name(call: Call, run: Run) -> str:
    """The Run's number stands where 2.x has milliseconds."""
    return f"{local(call, run.created_at_ms):%Y-%m-%d-%H-%M-%S}-{run.run_id}.log"


def log_path(call: Call, run: Run | None) -> str:
    return f"{log_folder(run.task_id)}/{log_name(call, run)}" if run else ""


def of_tasks(call: Call, task_ids: list[str]) -> Iterator[Row]:
    for page in pages(task_ids, PAGE):
        keys, ids = [call.key(task_id) for task_id in page], numbers(call, page)
        tasks, triggers = definitions.tasks(call.db, keys), definitions.triggers_of(call.db, keys)
        latest = runs.latest(call.db, keys, 1)
        subscriptions = subscription_numbers(
            call, (each.head.source or "" for each in tasks.values())
        )
        for key in keys:
            row = _row(call, tasks[key], triggers[key], next(iter(latest[key]), None))
            yield {
                "id": ids[key[1]],
                "sub_id": subscriptions.get(tasks[key].head.source or ""),
                **row,
            }


def searchable(call: Call, task_ids: list[str]) -> Iterator[tuple[str, Row]]:
    """Only the columns that a search looks at."""
    for page in pages(task_ids, PAGE):
        keys = [call.key(task_id) for task_id in page]
        tasks, triggers = definitions.tasks(call.db, keys), definitions.triggers_of(call.db, keys)
        for key in keys:
            yield key[1], _stated(tasks[key], options_of(call, tasks[key]), triggers[key])


def _stated(task: CurrentTask, options: TaskOptions, triggers: list[CurrentTrigger]) -> Row:
    schedule, *extra = schedules(triggers)
    return {
        "name": task.head.name,
        "command": command_line(options.command or ""),
        "schedule": schedule,
        "extra_schedules": [{"schedule": each} for each in extra] or None,
        "labels": [value for key, value in (options.labels or {}).items() if key.startswith(TAG)],
    }


def _row(call: Call, task: CurrentTask, triggers: list[CurrentTrigger], run: Run | None) -> Row:
    head, options = task.head, options_of(call, task)
    env, labels, began_ms = (
        options.env or {},
        options.labels or {},
        (run and run.started_at_ms) or 0,
    )
    return {
        **_stated(task, options, triggers),
        "saved": True,
        "status": status(run),
        "isSystem": 0,
        "isDisabled": int(is_off(task, triggers)),
        "isPinned": int("pinned" in labels),
        "pid": run and run.run_id,
        "log_path": log_path(call, run),
        "log_name": log_folder(head.task_id),
        "last_execution_time": began_ms // 1000,
        "last_running_time": max(1, (run.finished_at_ms - began_ms) // 1000)
        if run and run.finished_at_ms and began_ms
        else 0,
        "allow_multiple_instances": int(options.overlap == "allow"),
        **{name: env.get(name) for name in ("task_before", "task_after", "work_dir")},
        "timestamp": timestamp(call, head.created_at_ms),
        **times(head.created_at_ms, head.updated_at_ms),
    }


def run_of_log(call: Call, path: str) -> Run:
    if not (found := re.search(r"-([0-9]{1,15})\.log$", path)):
        raise NotFound("日志不存在")
    return runs.get(call.db, call.project_id, int(found[1]))
