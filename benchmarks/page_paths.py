"""The paths that pages.py asks for, in a deployment of `count` numbered Tasks."""

from large_deployment import task_name

_ORDINARY_TASK = task_name(7)


def api_paths(count, loud_run):
    """Return the API's reads."""
    paths = [
        "task/search?limit=50",
        f"task/search?limit=50&after={task_name(count - 100)}",
        "task/search?limit=50&text=task-0001",
        "task/search?limit=50&text=nothing",
        "task/search?limit=50&label=team=t7",
        "task/search?limit=50&label=no=such",
        "task/search?limit=50&only=enabled",
        "task/search?limit=50&only=disabled",
        "task/search?limit=50&only=archived",
        "task/search?limit=50&only=stopped",
        "task/search",
        "task/list",
        f"task/list?after={task_name(count - 300)}",
        "trigger/list",
        "trigger/search",
        "run/list",
        "run/list?after=100",
        "run/list?taskId=busy",
        "run/list?state=failed",
        "run/list?state=lost",
        "run/list?state=running",
        "run/list?taskId=busy&state=lost",
        "run/list?state=queued",
        "run/list?state=retry_wait",
        f"run/list?taskId={_ORDINARY_TASK}&state=failed",
        "task/history?taskId=edited&limit=50",
        "task/changes?taskId=edited&limit=50",
        f"run/log?runId={loud_run}&offset=-65536",
        "subscription/list",
        "run/show?runId=77",
        "status",
        "timeline",
        "audit/list",
        "gap/list",
        "gap/list?taskId=busy",
        "backfill/list",
        "blackout/list",
        "lock/list",
        "task/stats?limit=50",
        "task/stats?taskId=busy",
    ]
    for path in ("task/show", "why", "task/record", "task/calendar"):
        paths += [f"{path}?taskId={task}" for task in (_ORDINARY_TASK, "busy", "edited")]
    return [f"/api/v1/{path}" for path in paths] + ["/healthz", "/metrics"]


def panel_paths(count, loud_run):
    """Return the panel's pages."""
    return [
        "/",
        "/tasks",
        f'/tasks?sort=id&after=[false,"","{task_name(count - 100)}"]',
        "/tasks?sort=-name",
        "/tasks?sort=next_due",
        "/tasks?sort=-next_due",
        "/tasks?sort=last_run",
        "/tasks?sort=-last_run",
        "/tasks?text=ECHO",
        "/tasks?text=99",
        "/tasks?text=nothing",
        "/tasks?label=team=t7",
        "/tasks?label=no=such",
        "/tasks?only=disabled",
        "/tasks?only=stopped",
        "/tasks?only=failing",
        "/task/calendar?id=busy",
        "/tasks/new",
        f"/task?id={_ORDINARY_TASK}",
        "/task?id=busy",
        "/task?id=edited",
        "/task/revisions?id=busy",
        "/task/revisions?id=edited",
        "/task/edit?id=busy",
        "/runs",
        "/runs?state=lost",
        "/runs?state=queued",
        "/runs?after=100",
        "/runs/77",
        f"/runs/{loud_run}",
        "/gaps",
        "/gaps?id=busy",
        "/backfills",
        "/blackouts",
        "/locks",
        "/task/chain?id=busy",
        "/variables",
        "/scripts",
        "/scripts/subscriptions",
        "/scripts/packages",
        "/account",
        "/settings/people",
        "/settings/tokens",
        "/settings/apps",
        "/settings/channels",
        "/settings/audit",
        "/settings/backup",
    ]


def open_api_paths(count, *, entry_id, busy_id, loud_id):
    """Return the Open API's reads."""
    return [
        "/open/envs",
        "/open/envs?searchValue=pin=77;",
        f"/open/envs/{entry_id}",
        "/open/crons?size=20&page=1",
        f"/open/crons?size=20&page={count // 20 + 1}",
        "/open/crons?size=20&page=1&searchValue=nothing",
        "/open/crons?size=20&page=1&searchValue=name:nothing",
        "/open/crons?size=20&page=1&searchValue=00012",
        "/open/crons?size=20&page=1&searchValue=echo",
        "/open/crons?size=20&page=1&searchValue=true",
        f"/open/crons/{busy_id}",
        f"/open/crons/{busy_id}/logs",
        f"/open/crons/{loud_id}/log",
        "/open/logs",
        "/open/subscriptions",
    ]
