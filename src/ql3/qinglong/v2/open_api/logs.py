"""Runs as 2.x's log files, between the first and last lines that its clients look for."""

from collections import defaultdict

from ql3.model.errors import NotFound
from ql3.model.fields import MAX_INTEGER
from ql3.model.runs.run import Run
from ql3.operations.operation import Call
from ql3.operations.runs import runs
from ql3.qinglong.v2.open_api import crons, rows
from ql3.qinglong.v2.open_api.route import Id, One, Query, Reply, Row, local, route, times
from ql3.store import runs as stored

_LISTED = 1000
_END_MARK = "\u3000" * 5


class LogFile(Query, kw_only=True):
    file: str


class Instance(One, kw_only=True):
    run_id: Id


def _newest(call: Call, task_id: str | None, limit: int = _LISTED) -> list[Run]:
    return stored.page(call.db, call.project_id, task_id, None, MAX_INTEGER, limit)


def _text(call: Call, run: Run) -> str:
    began_ms, offset = run.started_at_ms or run.created_at_ms, 0
    parts = [f"## 开始执行... {local(call, began_ms):%Y-%m-%d %H:%M:%S}\n\n"]
    while (page := call.nested(runs.read_log, run_id=run.run_id, offset=offset)).text:
        parts += ["\n[…]\n" * (page.offset > offset + 3), page.text]
        offset = page.next_offset
    if run.finished_at_ms is not None:
        cause = run.state if run.exit_code is None else f"退出码 {run.exit_code}"
        word = {"succeeded": "完成 ✅", "cancelled": "已停止 🛑"}.get(
            run.state, f"失败 ❌({cause})"
        )
        seconds = max(1, (run.finished_at_ms - began_ms) // 1000)
        parts.append(
            f"\n## {word}... {local(call, run.finished_at_ms):%Y-%m-%d %H:%M:%S}  耗时 {seconds} 秒{_END_MARK}\n"
        )
    return "".join(parts)


def latest(call: Call, task_id: str) -> Reply:
    for run in _newest(call, task_id, 1):
        state = "running" if run.finished_at_ms is None else "completed"
        return Reply(fields={"data": _text(call, run), "logStatus": state})
    return Reply(fields={"data": "日志不存在...", "logStatus": "notFound"})


def files_of(call: Call, task_id: str) -> list[Row]:
    folder = rows.log_folder(task_id)
    return [
        {
            "filename": rows.log_name(call, run),
            "directory": folder,
            "time": run.finished_at_ms or run.created_at_ms,
        }
        for run in _newest(call, task_id)
    ]


@route("GET /crons/{id:int}/log", "run.read")
def log(call: Call, query: One) -> Reply:
    return latest(call, crons.one(call, query.id).head.task_id)


@route("GET /crons/{id:int}/logs", "run.read")
def log_files(call: Call, query: One) -> list[Row]:
    return files_of(call, crons.one(call, query.id).head.task_id)


@route("GET /crons/{id:int}/instances", "run.read")
def instances(call: Call, query: One) -> list[Row]:
    return [
        {
            "id": run.run_id,
            "cron_id": query.id,
            "pid": run.run_id,
            "log_path": rows.log_path(call, run),
            "started_at": (run.started_at_ms or run.created_at_ms) // 1000,
            "finished_at": run.finished_at_ms and run.finished_at_ms // 1000,
            "status": {"succeeded": 1, "cancelled": 2}.get(run.state, 3)
            if run.finished_at_ms
            else 0,
            "exit_code": run.exit_code,
            **times(run.created_at_ms, run.finished_at_ms or run.created_at_ms),
        }
        for run in _newest(call, crons.one(call, query.id).head.task_id)
    ]


@route("POST /crons/{id:int}/instances/{run_id:int}/stop", "run.stop")
def stop_instance(call: Call, query: Instance) -> None:
    if (
        stored.get(call.db, call.project_id, query.run_id).task_id
        != crons.one(call, query.id).head.task_id
    ):
        raise NotFound(f"Cron {query.id} has no instance {query.run_id}")
    call.event.target = str(query.run_id)
    call.nested(runs.cancel, run_id=query.run_id)


@route("GET /logs", "run.read")
def tree(call: Call, query: Query) -> list[Row]:
    folders, newest = defaultdict(list), _newest(call, None)
    sizes = stored.log_sizes(call.db, [run.run_id for run in newest])
    for run in newest:
        folder, name = rows.log_folder(run.task_id), rows.log_name(call, run)
        facts = {"size": sizes.get(run.run_id, 0), "createTime": run.created_at_ms}
        folders[folder].append(
            {"title": name, "type": "file", "key": f"{folder}/{name}", "parent": folder, **facts}
        )
    return [
        {
            "title": name,
            "key": name,
            "type": "directory",
            "parent": "",
            "createTime": own[-1]["createTime"],
        }
        | {"children": own}
        for name, own in sorted(folders.items())
    ]


def _read(call: Call, query: LogFile) -> str:
    return _text(call, rows.run_of_log(call, query.file))


detail = route("GET /logs/detail", "run.read")(_read)
by_name = route("GET /logs/{file}", "run.read")(_read)


class Download(Query, kw_only=True):
    filename: str


@route("POST /logs/download", "run.read", reads=True)
def download(call: Call, body: Download) -> bytes:
    return _read(call, LogFile(file=body.filename)).encode()
