"""Deployments as a release wrote them. `python -m support.stored`, in tests/, keeps the installed version's.

A kept release is never written again: every later one must open it whole.
"""

import gzip
import json
import re
import subprocess
import tarfile
import tempfile
import time
from contextlib import closing
from pathlib import Path

import msgspec
import pyotp

from ql3 import __version__
from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.model.json_text import to_json
from ql3.operations.access import accounts
from ql3.operations.service import Service
from ql3.registry import OPERATIONS
from ql3.store.dialects.postgres import Postgres
from ql3.store.dialects.sqlite import Sqlite
from support import postgres
from support.jobs import rows
from support.repositories import Repository
from support.site import Site, until

FOLDER = Path(__file__).parent.parent / "stored"
PASSPHRASE = "a test passphrase"
PASSWORD, TOTP_SECRET = "a test password", "A" * 32
_LISTS = (
    "task.list",
    "trigger.list",
    "manifest.export",
    "variable.list",
    "channel.list",
    "subscription.list",
    "user.list",
)


def lone(root, now_ms):
    deployment = Deployment(Settings.load({"root": str(root)}, {}))
    return Service(Sqlite(deployment.database, deployment.wake, lambda: now_ms), deployment)


def clustered(url, key_file, now_ms):
    settings = Settings(
        root=str(key_file.parent), profile="cluster", cluster_key_file=str(key_file)
    )
    return Service(Postgres(url, lambda: now_ms), Deployment(settings))


def contents(service, token):
    """All that the operations can tell of a deployment, by the request that tells it."""
    found = {}

    def ask(name, /, **fields):
        request = msgspec.convert(fields, OPERATIONS[name].request_type)
        answer = json.loads(to_json(service.call(token, OPERATIONS[name], request)))
        return found.setdefault(f"{name} {json.dumps(fields, ensure_ascii=False)}", answer)

    for project in ask("project.list")["items"]:
        where = {"projectId": project["projectId"]}
        listed = {name: ask(name, **where) for name in _LISTS}
        for task in listed["task.list"]["items"]:
            ask("task.history", taskId=task["taskId"], **where)
            ask("task.record", taskId=task["taskId"], **where)
        for trigger in listed["trigger.list"]["items"]:
            ask("trigger.history", triggerId=trigger["triggerId"], **where)
        for variable in listed["variable.list"]["items"]:
            for version in range(1, variable["version"] + 1):
                ask("variable.read", name=variable["name"], version=version, **where)
        for run in ask("run.list", **where)["items"]:
            ask("run.show", runId=run["runId"], **where)
            ask("run.log", runId=run["runId"], **where)
        # The reads above are audited under new ids.
        events = ask("audit.list", limit=256, **where)
        events["items"] = [event for event in events["items"] if event["outcome"] != "read"]
    return _without_wording(found)


def _without_wording(value):
    """Sentences are not stored, so a later release may word them anew."""
    if isinstance(value, dict):
        return {
            key: _without_wording(each)
            for key, each in value.items()
            if key not in ("sentence", "mend")
        }
    return [_without_wording(each) for each in value] if isinstance(value, list) else value


def _furnish(site):
    """Something in every table. Returns the credentials that it made."""
    ql3, yearly = site.ql3, ("--cron", "0 3 1 7 *", "--tz", "Asia/Shanghai")
    ql3("init")
    ql3("var", "set", "COOKIE", "--note", "账号1", stdin="pin=first-account")
    ql3("var", "add", "COOKIE", stdin="pin=second-account")
    ql3(
        "task",
        "add",
        "签到",
        *yearly,
        "--var",
        "COOKIE",
        "--label",
        "team=a",
        "--",
        'echo "你好 $COOKIE"',
    )
    ql3(
        "task",
        "add",
        "flaky",
        "--every",
        "100d",
        "--retries",
        "1",
        "--retry-delay",
        "0",
        "--",
        "echo no; exit 3",
    )
    ql3(
        "task", "add", "next", "--after", "签到", "--boot", "--env", "A=b", "--", "/bin/echo", "a b"
    )
    ql3("task", "add", "tick", "--cron", "* * * * * *", "--", "sleep 1.5")
    ql3("task", "add", "stale", *yearly, "--", "true")
    ql3("task", "edit", "stale", "--timeout", "5m", "--no-repin")
    ql3("project", "add", "other")
    ql3("task", "add", "elsewhere", "--project", "other", *yearly, "--", "true")
    ql3("user", "add", "reader", "--role", "viewer")
    (site.folder / "crontab").write_text("TOKEN=from-a-crontab\n5 4 1 7 * /bin/true\n")
    ql3("import", "crontab", "crontab", "--tz", "UTC", "--apply")
    Repository(site.folder / "demo/jobs").commit({"a.sh": "# cron: 1 2 3 7 *\necho pulled"})
    ql3(
        "subscription",
        "add",
        site.folder / "demo/jobs",
        "--extensions",
        "sh",
        *yearly,
        "--username",
        "git",
        stdin="secret",
    )
    daemon = site.serve("--listen", "none")
    for task_id in ("签到", "flaky", "demo_jobs/a.sh"):
        ql3("task", "run", task_id, "--wait", code=None)
    until(lambda: rows(site, "SELECT 1 FROM skips"))
    ql3("task", "archive", "tick")
    until(lambda: not rows(site, "SELECT 1 FROM runs WHERE finished_at_ms IS NULL"))
    daemon.terminate()
    daemon.wait()
    ql3("notify", "add", "json://hooks.example.invalid/path")
    ql3("task", "run", "flaky", "--wait", code=3)  # With no daemon, its notice stays in the outbox.
    ql3("task", "run", "签到")
    with closing((service := lone(site.root, time.time_ns() // 1_000_000)).db):
        service.call(None, accounts.set_password, accounts.SetPassword(password=PASSWORD))
        service.call(
            None,
            accounts.set_totp,
            accounts.SetTotp(secret=TOTP_SECRET, code=pyotp.TOTP(TOTP_SECRET).now()),
        )
    app = site.json("app", "add", "bot", "--scope", "envs")
    return {"token": site.json("token", "add", "ci", "--role", "viewer")["token"], "app": app}


def _dump(url):
    """Plain statements, without the settings that tie a dump to one version of PostgreSQL."""
    text = subprocess.check_output(
        [f"{postgres.binaries()}/pg_dump", "--inserts", "--no-owner", url], text=True
    )
    return re.sub(r"(?m)^(--|\\|SET |SELECT pg_catalog\.set_config).*\n", "", text)


def keep():
    (folder := FOLDER / __version__).mkdir(parents=True)
    server = postgres.Server().create().start()
    with tempfile.TemporaryDirectory() as scratch, closing(Site(scratch)) as site:
        facts = _furnish(site)
        site.ql3("backup", folder / "backup.tar.gz", stdin=PASSPHRASE)
        with tarfile.open(folder / "sqlite.tar.gz", "w:gz") as archive:
            archive.add(
                site.root,
                "root",
                filter=lambda each: None if each.isfifo() or "/.ql3/" in each.name else each,
            )
        url, key_file = server.new_database(), site.folder / "key"
        moved = site.json("cluster", "adopt", "--database-url", url, "--cluster-key-file", key_file)
        (folder / "postgres.sql.gz").write_bytes(gzip.compress(_dump(url).encode()))
        facts |= {
            "nowMs": time.time_ns() // 1_000_000,
            "clusterKey": key_file.read_text(),
            "clusterToken": moved["entry"]["token"],
        }
        for name, service, token in (
            ("sqlite", lone(site.root, facts["nowMs"]), None),
            ("postgres", clustered(url, key_file, facts["nowMs"]), facts["clusterToken"]),
        ):
            with closing(service.db):
                facts[name] = contents(service, token)
    server.destroy()
    (folder / "facts.json.gz").write_bytes(gzip.compress(json.dumps(facts).encode()))


if __name__ == "__main__":
    keep()
