"""What each release stored opens whole in this one.

The keys in tests/stored guard nothing but these tests' data.
"""

import gzip
import json
from contextlib import ExitStack, closing
from operator import itemgetter

import pyotp
import pytest
from support import stored
from support.migrations import migrate, rows_of, schema_of

from ql3 import __version__
from ql3.daemon.scheduler import Scheduler
from ql3.model.tasks.definitions import Schemas
from ql3.model.units import MINUTE, YEAR
from ql3.operations.access import apps, sign_in
from ql3.operations.health import status
from ql3.operations.runs import run_lists
from ql3.store import schema
from ql3.store.dialects.postgres import Postgres
from ql3.store.dialects.sqlite import Sqlite
from ql3.store.nodes import Node

RELEASES = sorted(stored.FOLDER.iterdir())
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)

HISTORY = ("task_revisions", "trigger_revisions", "audit", "attempts", "variable_versions")
"""No migration changes a value in these."""


@pytest.fixture(params=["sqlite", "postgres"])
def open_database(request, tmp_path):
    """Open a release's stored database, or without a release an empty one, in each dialect."""
    with ExitStack() as opened:

        def open_sqlite(release=None):
            root = stored.unpack_sqlite(release, tmp_path) if release else tmp_path
            return opened.enter_context(closing(Sqlite(str(root / "ql3.sqlite"), wake_path="")))

        def open_postgres(release=None):
            url = request.getfixturevalue("postgres_server").new_database()
            if release:
                stored.load_postgres(release, url)
            return opened.enter_context(closing(Postgres(url)))

        yield open_sqlite if request.param == "sqlite" else open_postgres


def facts_of(release):
    text = gzip.decompress((release / "facts.json.gz").read_bytes())
    # 0.1.0 guessed that no daemon was running. Its Skips show only that they predate a start.
    text = text.replace(b'"missed_down"', b'"missed_before_start"')
    # 0.1.0 called a follower's Run due when it fired. The upgrade gives it its parent's due time.
    text = text.replace(b'"dueAtMs": 1798906417252', b'"dueAtMs": 1798906417236')
    return json.loads(text)


def as_far_as(kept, found):
    """Return `found` without the keys that later releases added."""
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


def test_the_first_migration_gives_exactly_what_the_first_release_stored(open_database):
    fresh = open_database()
    with fresh.transaction():
        fresh.run_script(schema.migrations()[0].script(fresh.DIALECT))
    assert schema_of(fresh) == schema_of(open_database(stored.FOLDER / "0.1.0"))


@each_release
def test_an_upgraded_schema_equals_a_fresh_one(release, open_database):
    upgraded = open_database(release)
    migrate(upgraded)
    fresh = open_database()
    with fresh.transaction():
        schema.create(fresh)
    assert schema_of(upgraded) == schema_of(fresh)


@each_release
def test_an_upgrade_loses_no_row_and_rewrites_no_history(release, open_database):
    db = open_database(release)
    before = rows_of(db)
    migrate(db)
    after = rows_of(db)
    for table in before.keys() & after.keys():
        assert len(after[table]) >= len(before[table]), table
    for table in HISTORY:
        kept_columns = itemgetter(*(before[table][0].keys() & after[table][0].keys()))
        assert set(map(kept_columns, before[table])) <= set(map(kept_columns, after[table])), table


@each_release
def test_a_sqlite_deployment_opens_whole_and_goes_on(release, site):
    facts = facts_of(release)
    stored.unpack_sqlite(release, site.folder)
    site.ql3("init")
    service = stored.lone(site.root, facts["nowMs"])
    with closing(service.db):
        check_whole(service, None, facts["sqlite"])
        assert service.call(facts["token"], run_lists.list_runs, run_lists.ListRuns()).items
        app = facts["app"]
        assert apps.token_for(service, app["clientId"], app["clientSecret"], "here")
    assert "echo pulled" in (site.root / "scripts/demo_jobs/a.sh").read_text()

    later_ms = facts["nowMs"] + YEAR + MINUTE
    service = stored.lone(site.root, later_ms)
    with closing(service.db):
        code = pyotp.TOTP(stored.TOTP_SECRET).at(later_ms // 1000)
        assert sign_in.by_password(service, "owner", stored.PASSWORD, code, "here", "test")
        node = Node(name="local", boot="", labels="", concurrency=1, started_at_ms=later_ms)
        Scheduler(service.db, Schemas(), node, grace_ms=YEAR).step()
        request = run_lists.ListRuns(task_id="demo_jobs/a.sh")
        newest, *_ = service.call(None, run_lists.list_runs, request).items
        assert newest.trigger_id


@each_release
def test_a_cluster_opens_whole(release, postgres_server, tmp_path):
    facts = facts_of(release)
    url = postgres_server.new_database()
    stored.load_postgres(release, url)
    key_file = tmp_path / "key"
    key_file.write_text(facts["clusterKey"])
    key_file.chmod(0o600)
    service = stored.clustered(url, key_file, facts["nowMs"])
    with closing(service.db):
        migrate(service.db)
        check_whole(service, facts["clusterToken"], facts["postgres"])
    postgres_server.drop(url)


@each_release
def test_a_backup_restores(release, site):
    site.ql3("restore", release / "backup.tar.gz", stdin=stored.PASSPHRASE)
    site.ql3("verify")
    assert site.ql3("var", "get", "COOKIE").stdout == "pin=first-account&pin=second-account\n"
    kept = facts_of(release)["sqlite"]['task.history {"taskId": "stale", "projectId": "default"}']
    assert as_far_as(kept, site.json("task", "history", "stale")) == kept
