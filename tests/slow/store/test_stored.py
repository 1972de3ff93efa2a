"""What each release stored opens whole in this one. The keys in tests/stored guard nothing but these tests' data."""

import gzip
import json
import subprocess
from contextlib import closing

import psycopg
import pyotp
import pytest
from support import stored

from ql3 import __version__
from ql3.daemon.scheduler import Scheduler
from ql3.model.tasks.definitions import Schemas
from ql3.model.units import MINUTE, YEAR
from ql3.operations.access import apps, sign_in
from ql3.operations.health import status
from ql3.operations.runs import runs
from ql3.store import schema
from ql3.store.nodes import Node

RELEASES = sorted(stored.FOLDER.iterdir())
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def facts_of(release):
    return json.loads(gzip.decompress((release / "facts.json.gz").read_bytes()))


def as_far_as(kept, found):
    """`found` without the keys that later releases added."""
    if isinstance(kept, dict) and isinstance(found, dict):
        return {key: as_far_as(kept[key], found[key]) for key in kept if key in found}
    if isinstance(kept, list) and isinstance(found, list) and len(kept) == len(found):
        return list(map(as_far_as, kept, found))
    return found


def check_whole(service, token, kept):
    assert as_far_as(kept, stored.contents(service, token)) == kept
    assert service.call(token, status.verify, status.Request()).problems == []


def test_this_release_is_kept():
    assert __version__ in [release.name for release in RELEASES]


@each_release
def test_a_sqlite_deployment_opens_whole_and_goes_on(release, site):
    facts = facts_of(release)
    subprocess.run(
        ["tar", "-xpf", release / "sqlite.tar.gz", "--no-same-owner", "-C", site.folder], check=True
    )
    site.ql3("init")
    with closing((service := stored.lone(site.root, facts["nowMs"])).db):
        check_whole(service, None, facts["sqlite"])
        assert service.call(facts["token"], runs.list_runs, runs.ListRuns()).items
        assert apps.token_for(
            service, facts["app"]["clientId"], facts["app"]["clientSecret"], "here"
        )
    assert "echo pulled" in (site.root / "scripts/demo_jobs/a.sh").read_text()

    with closing((service := stored.lone(site.root, later := facts["nowMs"] + YEAR + MINUTE)).db):
        code = pyotp.TOTP(stored.TOTP_SECRET).at(later // 1000)
        assert sign_in.by_password(service, "owner", stored.PASSWORD, code, "here", "test")
        Scheduler(service.db, Schemas(), Node("local", "", "", 1, later), grace_ms=YEAR).step()
        assert (
            service.call(None, runs.list_runs, runs.ListRuns(task_id="demo_jobs/a.sh"))
            .items[0]
            .trigger_id
        )


@each_release
def test_a_cluster_opens_whole(release, postgres_server, tmp_path):
    facts, url = facts_of(release), postgres_server.new_database()
    with psycopg.connect(url) as connection:
        connection.execute(gzip.decompress((release / "postgres.sql.gz").read_bytes()))
    (key_file := tmp_path / "key").write_text(facts["clusterKey"])
    key_file.chmod(0o600)
    with closing((service := stored.clustered(url, key_file, facts["nowMs"])).db):
        with service.db.migration_transaction():
            schema.migrate(service.db)
        check_whole(service, facts["clusterToken"], facts["postgres"])
    postgres_server.drop(url)


@each_release
def test_a_backup_restores(release, site):
    site.ql3("restore", release / "backup.tar.gz", stdin=stored.PASSPHRASE)
    site.ql3("verify")
    assert site.ql3("var", "get", "COOKIE").stdout == "pin=first-account&pin=second-account\n"
    kept = facts_of(release)["sqlite"]['task.history {"taskId": "stale", "projectId": "default"}']
    assert as_far_as(kept, site.json("task", "history", "stale")) == kept
