"""Deployments as a release wrote them.

`python -m support.stored`, in tests/, keeps the installed version's.
A kept release is never written again: every later one must open it whole.
"""

import gzip
import json
import re
import subprocess
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import msgspec
import psycopg
import pyotp

from ql3 import __version__
from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.model.json_text import to_json
from ql3.operations.access import accounts
from ql3.operations.service import Service
from ql3.registry import OPERATIONS
from ql3.store.database import system_clock
from ql3.store.dialects.postgres import Postgres
from ql3.store.dialects.sqlite import Sqlite
from support import postgres
from support.jobs import rows
from support.repositories import Repository
from support.site import Site, until

FOLDER = Path(__file__).parent.parent / "stored"
PASSPHRASE = "a test passphrase"
PASSWORD = "a test password"
TOTP_SECRET = "A" * 32
_YEARLY = ("--cron", "0 3 1 7 *", "--tz", "Asia/Shanghai")
_LISTS = (
    "task.list",
    "trigger.list",
    "manifest.export",
    "variable.list",
    "channel.list",
    "subscription.list",
    "user.list",
)


def unpack_sqlite(release, folder):
    """Unpack a release's SQLite deployment into a folder, and return its root."""
    archive = release / "sqlite.tar.gz"
    subprocess.run(["tar", "-xpf", archive, "--no-same-owner", "-C", folder], check=True)
    return folder / "root"


def load_postgres(release, url):
    """Load a release's cluster into an empty database."""
    with psycopg.connect(url) as connection:
        connection.execute(gzip.decompress((release / "postgres.sql.gz").read_bytes()))


def lone(root, now_ms):
    """Return the service of a SQLite deployment, under a clock that stands still."""
    deployment = Deployment(Settings.load({"root": str(root)}, {}))
    return Service(Sqlite(deployment.database, deployment.wake, lambda: now_ms), deployment)


def clustered(url, key_file, now_ms):
    """Return the service of a cluster, under a clock that stands still."""
    settings = Settings(
        root=str(key_file.parent), profile="cluster", cluster_key_file=str(key_file)
    )
    return Service(Postgres(url, lambda: now_ms), Deployment(settings))


def contents(service, token):
    """Return all that the operations can tell of a deployment, by the request that tells it."""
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
    """Leave out sentences. They are not stored, so a later release may word them anew."""
    if isinstance(value, dict):
        return {
            key: _without_wording(item)
            for key, item in value.items()
            if key not in ("sentence", "mend")
        }
    if isinstance(value, list):
        return [_without_wording(item) for item in value]
    return value


def _add_definitions(site):
    def ql3(line, *arguments, **options):
        site.ql3(*line.split(), *arguments, **options)

    ql3("var set COOKIE --note 账号1", stdin="pin=first-account")
    ql3("var add COOKIE", stdin="pin=second-account")
    ql3("task add 签到 --var COOKIE --label team=a", *_YEARLY, "--", 'echo "你好 $COOKIE"')
    ql3("task add flaky --every 100d --retries 1 --retry-delay 0 --", "echo no; exit 3")
    ql3("task add next --after 签到 --boot --env A=b -- /bin/echo", "a b")
    ql3("task add tick --cron", "* * * * * *", "--", "sleep 1.5")
    ql3("task add stale", *_YEARLY, "--", "true")
    ql3("task edit stale --timeout 5m --no-repin")
    ql3("project add other")
    ql3("task add elsewhere --project other", *_YEARLY, "--", "true")
    ql3("user add reader --role viewer")
    (site.folder / "crontab").write_text("TOKEN=from-a-crontab\n5 4 1 7 * /bin/true\n")
    ql3("import crontab crontab --tz UTC --apply")
    repository = site.folder / "demo/jobs"
    Repository(repository).commit({"a.sh": "# cron: 1 2 3 7 *\necho pulled"})
    ql3("subscription add --extensions sh --username git", repository, *_YEARLY, stdin="secret")


def _add_history(site):
    daemon = site.serve("--listen", "none")
    for task_id in ("签到", "flaky", "demo_jobs/a.sh"):
        site.ql3("task", "run", task_id, "--wait", code=None)
    until(lambda: rows(site, "SELECT 1 FROM skips"))
    site.ql3("task", "archive", "tick")
    until(lambda: not rows(site, "SELECT 1 FROM runs WHERE finished_at_ms IS NULL"))
    daemon.terminate()
    daemon.wait()
    site.ql3("notify", "add", "json://hooks.example.invalid/path")
    # With no daemon, the failure's notice stays in the outbox, and the next Run stays queued.
    site.ql3("task", "run", "flaky", "--wait", code=3)
    site.ql3("task", "run", "签到")


def _add_credentials(site):
    """Give the owner a password and a second factor, and return a new token and app."""
    service = lone(site.root, system_clock())
    with closing(service.db):
        service.call(None, accounts.set_password, accounts.SetPassword(password=PASSWORD))
        totp = accounts.SetTotp(secret=TOTP_SECRET, code=pyotp.TOTP(TOTP_SECRET).now())
        service.call(None, accounts.set_totp, totp)
    app = site.json("app", "add", "bot", "--scope", "envs")
    token = site.json("token", "add", "ci", "--role", "viewer")["token"]
    return {"token": token, "app": app}


def _dump(url):
    """Return plain statements, without the settings that tie a dump to one PostgreSQL version."""
    text = subprocess.check_output(
        [f"{postgres.binaries()}/pg_dump", "--inserts", "--no-owner", url], text=True
    )
    return re.sub(r"(?m)^(--|\\|SET |SELECT pg_catalog\.set_config).*\n", "", text)


def _worth_keeping(member):
    return None if member.isfifo() or "/.ql3/" in member.name else member


def keep():
    """Store a deployment with something in every table: as a folder, a backup and a cluster."""
    folder = FOLDER / __version__
    folder.mkdir(parents=True)
    server = postgres.Server().create().start()
    with tempfile.TemporaryDirectory() as scratch, closing(Site(scratch)) as site:
        site.ql3("init")
        _add_definitions(site)
        _add_history(site)
        facts = _add_credentials(site)
        site.ql3("backup", folder / "backup.tar.gz", stdin=PASSPHRASE)
        with tarfile.open(folder / "sqlite.tar.gz", "w:gz") as archive:
            archive.add(site.root, "root", filter=_worth_keeping)
        url = server.new_database()
        key_file = site.folder / "key"
        moved = site.json(
            "cluster", "adopt", "--node=any", "--database-url", url, "--cluster-key-file", key_file
        )
        (folder / "postgres.sql.gz").write_bytes(gzip.compress(_dump(url).encode()))
        facts |= {
            "nowMs": system_clock(),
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
