"""The routes that show Runs as 2.x's log files and instances."""

from collections import defaultdict
from typing import Literal, NamedTuple

from ql3.model.errors import NotFound
from ql3.model.fields import MAX_INTEGER
from ql3.model.runs.run import Run
from ql3.model.units import SECOND
from ql3.operations.operation import Call
from ql3.operations.runs import run_logs, runs
from ql3.qinglong.v2.open_api import rows
from ql3.qinglong.v2.open_api.bodies import ById, Id, Query
from ql3.qinglong.v2.open_api.dates import local_time, row_dates
from ql3.qinglong.v2.open_api.route import Reply, Route, Row, route
from ql3.store import run_list
from ql3.store import runs as run_store

_MAX_LISTED = 1000

_END_MARK = "\u3000" * 5
"""Clients stop polling a log once they see this."""

_MAX_PARTIAL_CHARACTER = 3
"""The bytes that a page may skip to start on a whole character. More means lost output."""

_INSTANCE_STATUS = {"running": 0, "succeeded": 1, "cancelled": 2, "failed": 3}


class LogQuery(Query, kw_only=True):
    """A log, as a GET names it."""

    file: str


class Download(Query, kw_only=True):
    """A log, as a body names it."""

    filename: str


class Instance(ById, kw_only=True):
    """One Run of a cron."""

    run_id: Id


class Log(NamedTuple):
    """A log's text, and 2.x's word for whether more will come."""

    text: str
    status: Literal["running", "completed", "notFound"]


def latest(call: Call, task_id: str) -> Log:
    """Return the log of a Task's latest Run."""
    newest = _newest_runs(call, task_id, limit=1)
    if not newest:
        return Log(text="日志不存在...", status="notFound")
    (run,) = newest
    return Log(
        text=_log_text(call, run), status="running" if run.finished_at_ms is None else "completed"
    )


def files_of(call: Call, task_id: str) -> list[Row]:
    """List a Task's logs, newest first."""
    return [
        {
            "filename": rows.log_name(call, run),
            "directory": rows.log_folder(task_id),
            "time": run.finished_at_ms or run.created_at_ms,
        }
        for run in _newest_runs(call, task_id)
    ]


def _newest_runs(call: Call, task_id: str | None, limit: int = _MAX_LISTED) -> list[Run]:
    selection = run_list.Selection(project_id=call.project_id, task_id=task_id)
    return run_list.page(call.db, selection, before=MAX_INTEGER, limit=limit)


def _started_ms(run: Run) -> int:
    return run.started_at_ms or run.created_at_ms


def _log_text(call: Call, run: Run) -> str:
    """Return a Run's output between the first and last lines that 2.x's clients look for."""
    parts = [f"## 开始执行... {local_time(call, _started_ms(run)):%Y-%m-%d %H:%M:%S}\n\n"]
    offset = 0
    while (page := call.nested(run_logs.read_log, run_id=run.run_id, offset=offset)).text:
        if page.offset > offset + _MAX_PARTIAL_CHARACTER:
            parts.append("\n[…]\n")
        parts.append(page.text)
        offset = page.next_offset
    if page.loss:
        parts.append(f"\n[ql3: {page.loss.sentence}]\n")
    if run.finished_at_ms is not None:
        finished = f"{local_time(call, run.finished_at_ms):%Y-%m-%d %H:%M:%S}"
        seconds = max(1, (run.finished_at_ms - _started_ms(run)) // SECOND)
        parts.append(f"\n## {_outcome(run)}... {finished}  耗时 {seconds} 秒{_END_MARK}\n")
    return "".join(parts)


def _outcome(run: Run) -> str:
    """Return 2.x's words for how a Run ended."""
    if run.state == "succeeded":
        return "完成 ✅"
    if run.state == "cancelled":
        return "已停止 🛑"
    cause = run.state if run.exit_code is None else f"退出码 {run.exit_code}"
    return f"失败 ❌({cause})"


def _task_id(call: Call, cron_number: int) -> str:
    return rows.get_cron(call, cron_number).head.task_id


@route("GET /crons/{id:int}/log", "run.read")
def log(call: Call, query: ById) -> Reply:
    """Return the log of a cron's latest Run."""
    text, status = latest(call, _task_id(call, query.id))
    return Reply(fields={"data": text, "logStatus": status})


@route("GET /crons/{id:int}/logs", "run.read")
def log_files(call: Call, query: ById) -> list[Row]:
    """List a cron's logs."""
    return files_of(call, _task_id(call, query.id))


@route("GET /crons/{id:int}/instances", "run.read")
def instances(call: Call, query: ById) -> list[Row]:
    """List a cron's Runs."""
    newest = _newest_runs(call, _task_id(call, query.id))
    return [_instance_row(call, run, cron_number=query.id) for run in newest]


def _instance_row(call: Call, run: Run, cron_number: int) -> Row:
    status = _INSTANCE_STATUS["running"]
    finished_seconds = None
    if run.finished_at_ms:
        status = _INSTANCE_STATUS.get(run.state, _INSTANCE_STATUS["failed"])
        finished_seconds = run.finished_at_ms // SECOND
    updated_ms = run.finished_at_ms or run.created_at_ms
    return {
        "id": run.run_id,
        "cron_id": cron_number,
        "pid": run.run_id,
        "log_path": rows.log_path(call, run),
        "started_at": _started_ms(run) // SECOND,
        "finished_at": finished_seconds,
        "status": status,
        "exit_code": run.exit_code,
        **row_dates(created_ms=run.created_at_ms, updated_ms=updated_ms),
    }


@route("POST /crons/{id:int}/instances/{run_id:int}/stop", "run.stop")
def stop_instance(call: Call, query: Instance) -> None:
    """Cancel one Run of a cron."""
    run = run_store.get(call.db, call.project_id, query.run_id)
    if run.task_id != _task_id(call, query.id):
        raise NotFound("Cron {number} has no instance {run}", number=query.id, run=query.run_id)
    call.event.target = str(query.run_id)
    call.nested(runs.cancel, run_id=query.run_id)


@route("GET /logs", "run.read")
def tree(call: Call, query: Query) -> list[Row]:
    """List the newest logs, in a folder for each Task."""
    newest = _newest_runs(call, task_id=None)
    sizes = run_store.log_sizes(call.db, [run.run_id for run in newest])
    files_by_folder = defaultdict(list)
    for run in newest:
        folder = rows.log_folder(run.task_id)
        files_by_folder[folder].append(
            {
                "title": rows.log_name(call, run),
                "type": "file",
                "key": rows.log_path(call, run),
                "parent": folder,
                "size": sizes.get(run.run_id, 0),
                "createTime": run.created_at_ms,
            }
        )
    return [
        {
            "title": folder,
            "key": folder,
            "type": "directory",
            "parent": "",
            "createTime": files[-1]["createTime"],
            "children": files,
        }
        for folder, files in sorted(files_by_folder.items())
    ]


def _read_log(call: Call, query: LogQuery) -> str:
    return _log_text(call, rows.run_of_log(call, query.file))


detail = Route("GET /logs/detail", _read_log, permission="run.read", name="read")
by_name = Route("GET /logs/{file}", _read_log, permission="run.read", name="read")


@route("POST /logs/download", "run.read", read_only=True)
def download(call: Call, body: Download) -> bytes:
    """Return a log as a file."""
    return _log_text(call, rows.run_of_log(call, body.filename)).encode()
