"""Rows as release 0.1.0 wrote them get their meaning from the migration, on both databases."""

from contextlib import closing
from itertools import count

import pytest
from msgspec.structs import replace
from support.migrations import migrate

from ql3.model.schedules.kinds.boot import BOOT
from ql3.model.specs import Spec
from ql3.model.tasks.commands import ListedPackage, PackageList, SubscriptionSettings
from ql3.model.tasks.definitions import Schemas, Trigger
from ql3.model.tasks.options import TaskOptions
from ql3.model.tasks.planner import Planner
from ql3.model.tasks.stored_options import options_of, task_of
from ql3.model.tasks.trigger_ids import unused_ids
from ql3.scripts import task_line
from ql3.store import definitions, job_credentials, members, runs, schema, task_numbers, variables
from ql3.store.dialects.postgres import Postgres
from ql3.store.dialects.sqlite import Sqlite
from ql3.store.head_labels import labels_column

PULL = "ql repo https://example.test/o/r.git"
SETTINGS = {"sub_folder": "o_r", "sub_variables": "B_* A", "sub_before": 'echo "前"\ntrue'}


class OldDatabase:
    """A database at schema 1, into which a test puts rows."""

    def __init__(self, db):
        self.db = db
        self._sequence = count(1)
        with db.transaction():
            db.run_script(schema.migrations()[0].script(db.DIALECT))
            schema.set_fact(db, "schema", 1)
            self.insert("projects", project_id="default", name="", archived=False, version=1)
            self.insert("users", user_id="owner", enabled=True, created_at_ms=0)

    def insert(self, table, **row):
        self.db.insert_values(table, list(row), [tuple(row.values())])

    def _insert_revision(self, table, definition, content=None, **row):
        """Add a revision with its audit row, and return its digest."""
        event_id = f"event {next(self._sequence)}"
        self.insert(
            "audit",
            event_id=event_id,
            request_id="",
            at_ms=0,
            operation="task.create",
            project_id="default",
            user_id="owner",
            role="owner",
            outcome="changed",
            reason="",
        )
        hashed = definition.hashed()
        self.insert(
            table,
            project_id="default",
            task_id=definition.task_id,
            revision=definition.revision,
            content=content or hashed.content.decode(),
            content_digest=hashed.digest,
            mutation_id=event_id,
            occurred_at_ms=0,
            effective_at_ms=0,
            **row,
        )
        return hashed.digest

    def add(self, task_id, *commands, source=None, content=None, **fields):
        """Add a Task with a revision for each command."""
        for revision, command in enumerate(commands, start=1):
            options = TaskOptions(command=command, pull=False, **fields)
            task = task_of(options, "default", task_id, enabled=True).normalized(Schemas())
            task = replace(task, revision=revision)
            digest = self._insert_revision("task_revisions", task, content)
        self.insert(
            "tasks",
            project_id="default",
            task_id=task_id,
            revision=task.revision,
            content_digest=digest,
            name=task.name,
            labels=labels_column(task.labels),
            enabled=True,
            archived=False,
            source=source,
            created_at_ms=0,
            updated_at_ms=0,
        )
        return digest

    def add_trigger(self, task_id, trigger_id, event="boot", spec=None):
        trigger = Trigger(
            project_id="default",
            trigger_id=trigger_id,
            revision=1,
            task_id=task_id,
            task_revision=1,
            task_content_digest="",
            spec=spec or Spec(BOOT, {}),
            enabled=True,
        )
        self._insert_revision("trigger_revisions", trigger, trigger_id=trigger_id, task_revision=1)
        self.insert(
            "triggers",
            project_id="default",
            trigger_id=trigger_id,
            task_id=task_id,
            revision=1,
            task_revision=1,
            enabled=True,
            state="active",
            resumes=False,
            event=event,
            settled_ms=0,
            created_at_ms=0,
            updated_at_ms=0,
        )

    def add_follower(self, task_id, upstream_id, on="success"):
        self.add(task_id, "true")
        spec = Spec("ql3/after@v1", {"on": on, "taskId": upstream_id})
        self.add_trigger(task_id, f"{task_id}:1", event=f"{on}:{upstream_id}", spec=spec)

    def add_run(self, task_id, fired_ms, state="succeeded"):
        """Add a Run of the Task's first Trigger, which took 10 ms."""
        self.insert(
            "runs",
            project_id="default",
            task_id=task_id,
            task_revision=1,
            task_content_digest="",
            trigger_id=f"{task_id}:1",
            trigger_revision=1,
            scheduled_for_ms=fired_ms,
            created_at_ms=fired_ms,
            not_before_ms=fired_ms,
            finished_at_ms=fired_ms + 10,
            exclusive=True,
            state=state,
        )

    def task(self, task_id):
        return definitions.task(self.db, "default", task_id)

    def command(self, task_id):
        return Schemas().commands.read(self.task(task_id).stored.read().spec)


@pytest.fixture(params=["sqlite", "postgres"])
def old(request, tmp_path):
    if request.param == "sqlite":
        db = Sqlite(str(tmp_path / "ql3.sqlite"), wake_path="")
    else:
        db = Postgres(request.getfixturevalue("postgres_server").new_database())
    with closing(db):
        yield OldDatabase(db)


def test_subscriptions_package_lists_and_trials_are_told_from_their_lookalikes(old):
    trial = {"timeout": "10m", "notify": "never", "overlap": "replace"}
    old.add("subscription:o_r", PULL, env=SETTINGS)
    old.add("subscription:all", "true", env={"sub_folder": "all"})
    old.add("subscription:none", PULL, env={"sub_folder": "none", "sub_variables": ""})
    old.add("subscription:x", "true")
    old.add("packages:pip", "ql install pip", env={"package_10": "b", "package_9": "a==1"})
    old.add("packages:npm", "ql install npm")
    old.add("packages:apt", "true", env={"package_1": "a"})
    old.add("trial:owner", "task a.js", **trial)
    old.add("trial:mine", "true")
    migrate(old.db)

    found = old.db.rows("SELECT purpose, subject FROM tasks WHERE subject IS NOT NULL")
    assert {(row["purpose"], row["subject"]) for row in found} == {
        ("subscription", "o_r"),
        ("subscription", "all"),
        ("subscription", "none"),
        ("packages", "pip"),
        ("packages", "npm"),
        ("trial", "owner"),
    }
    assert old.command("subscription:o_r").subscription == SubscriptionSettings(
        folder="o_r", before=SETTINGS["sub_before"], variables=["B_*", "A"]
    )
    assert old.command("subscription:all").subscription.variables == ["*"]
    assert old.command("subscription:none").subscription.variables == []
    assert old.command("packages:pip").packages.items == [
        ListedPackage(id=9, requirement="a==1"),
        ListedPackage(id=10, requirement="b"),
    ]
    assert old.command("packages:npm").packages == PackageList(manager="npm")


def test_a_converted_task_shows_no_drift_and_its_next_revision_is_explicit(old):
    old.add("subscription:o_r", PULL, env=SETTINGS)
    old.add("packages:pip", "ql install pip", env={"package_1": "a"})
    old.add("puller", PULL)
    migrate(old.db)

    planner = Planner("default", Schemas(), now_ms=0)
    planner.declare("puller", TaskOptions(command=PULL), old.task("puller"), [])
    for task_id in ("subscription:o_r", "packages:pip"):
        current = old.task(task_id)
        planner.declare(task_id, options_of(current.stored.read(), Schemas()), current, [])
    assert planner.plan.changes() == []

    current = old.task("subscription:o_r")
    planner.task(current, replace(current.stored.read(), enabled=False))
    (change,) = planner.plan.tasks
    assert b'"subscription":{' in change.hashed.content
    assert change.task.normalized(Schemas()).hashed() == change.hashed


def test_the_right_to_pull_goes_to_the_commands_that_had_it(old):
    pulling = [PULL, " ql\traw\nURL", "ql repo", ["ql", "raw", "URL"]]
    others = ["ql repository", "qlrepo x", f"true; {PULL}", ["/bin/ql", "repo"], ["ql"]]
    for number, command in enumerate(pulling + others):
        old.add(str(number), command, qinglong=True)
    old.add("plain", PULL, qinglong=False)
    migrate(old.db)

    found = [old.command(str(number)).pull for number in range(len(pulling + others))]
    assert found == [True] * len(pulling) + [False] * len(others)
    assert not old.command("plain").pull


def test_a_pull_that_is_running_keeps_its_right_and_its_settings(old):
    digest = old.add("subscription:o_r", PULL, env=SETTINGS)
    old.insert(
        "runs",
        project_id="default",
        task_id="subscription:o_r",
        task_revision=1,
        task_content_digest=digest,
        started_by="owner",
        created_at_ms=0,
        not_before_ms=0,
        exclusive=True,
        state="running",
    )
    old.insert("attempts", run_id=1, number=1, node="local", started_at_ms=0, variables="{}")
    migrate(old.db)

    assert "pull" in job_credentials.of_job(old.db, Schemas(), "run:1.1", lock=False).scopes
    ((_, stored),) = runs.with_revisions(old.db, [1])
    assert stored.read().spec.config["subscription"]["folder"] == "o_r"


def test_members_keep_their_scripts_their_states_and_their_sources(old):
    commands = [
        "task o_r/a.js",
        """task 'o_r/it'"'"'s 签到.py'""",
        "task -m 5m ./o_r/b.sh now",
        'task  "/ql/data/scripts/o_r/c d.ts"; echo x.js',
        r"task ${dir_scripts}/o_r/e\ f.mjs",
        "task a b c o_r/late.js",
    ]
    suffixes = ["", " (withdrawn)", " (off) (withdrawn)"] * 2
    sources = [f"subscription:o_r{suffix}" for suffix in suffixes]
    for number, command in enumerate(commands):
        old.add(str(number), command, "task edited.js", source=sources[number])
    old.add("declared", "true", source="jobs.yaml")
    migrate(old.db)

    found = members.of_folder(old.db, "default", "o_r")
    assert [member.script for member in found] == list(map(task_line.script_of, commands))
    assert [member.withdrawn_from for member in found] == [None, "enabled", "disabled"] * 2
    assert [member.source() for member in found] == sources
    assert old.db.values("SELECT source FROM tasks WHERE source IS NOT NULL") == ["jobs.yaml"]


def test_numbers_and_pins_stay_as_they_were_shown(old):
    old.add("legacy-cron:7", "true", labels={"pinned": "true"})
    old.add("subscription:o_r", PULL, env=SETTINGS | {"ID": "7"})
    old.add("mine", "true", "false", env={"ID": "8"})
    old.add("legacy-cron:x", "true")
    migrate(old.db)

    assert task_numbers.find(old.db, "default", "ordinary", 7) == "legacy-cron:7"
    assert task_numbers.find(old.db, "default", "subscription", 7) == "subscription:o_r"
    assert old.task("mine").head.number == 1_000_003
    assert old.task("legacy-cron:x").head.number == 1_000_005
    assert old.db.values("SELECT task_id FROM tasks WHERE favorite") == ["legacy-cron:7"]
    assert old.task("legacy-cron:7").head.from_qinglong
    assert not old.task("mine").head.from_qinglong

    new_head = old.task("mine").head
    task_numbers.assign(old.db, [new_head])
    assert new_head.number == 1_000_006


def test_an_event_that_waited_in_a_cursor_joins_the_queue(old):
    old.add("a", "true")
    old.add_trigger("a", "waits", event="success:x")
    old.add_trigger("a", "boots")
    old.db.execute("UPDATE triggers SET next_at_ms = 5")
    old.add_trigger("a", "idle", event="success:x")
    migrate(old.db)
    events = old.db.rows("SELECT trigger_id, fired_at_ms, due_at_ms FROM waiting_events")
    assert events == [{"trigger_id": "waits", "fired_at_ms": 5, "due_at_ms": 5}]


def test_the_runs_of_followers_get_the_due_time_at_the_head_of_their_chain(old):
    old.add("extract", "true")
    old.add_trigger("extract", "extract:1")
    old.add_follower("合并", "extract")
    old.add_follower("report", "合并")
    old.add_follower("alarm", "extract", on="failure")
    old.add_run("合并", 500)  # History has lost its parent.
    old.add_run("report", 511)
    old.add_run("extract", 1000)
    old.add_run("extract", 1001, state="failed")
    old.add_run("合并", 1012)
    old.add_run("alarm", 1012)
    old.add_run("extract", 2000)
    old.add_run("report", 1022)
    old.add_run("合并", 2010)
    old.db.execute("UPDATE triggers SET next_at_ms = 2021 WHERE task_id = 'report'")
    migrate(old.db)

    due_times = old.db.values("SELECT due_at_ms FROM runs ORDER BY run_id")
    assert due_times == [500, 500, 1000, 1001, 1000, 1001, 2000, 1000, 2000]
    parents = old.db.values("SELECT parent_run_id FROM runs ORDER BY run_id")
    assert parents == [None, 1, None, None, 3, 4, None, 5, 7]
    assert old.db.values("SELECT due_at_ms FROM waiting_events") == [2000]


def test_triggers_keep_whom_they_follow(old):
    long_id = "长" * 42
    hashed_id = next(unused_ids(long_id, taken=()))
    old.add("a:1", "true")
    old.add(long_id, "true")
    old.add_trigger(long_id, hashed_id)
    old.add_trigger("a:1", "a:1:12", event="failure:x:y")
    for named in ("a:1", "a:1:", "a:1:x1", "b:1"):
        old.add_trigger("a:1", named)
    migrate(old.db)

    following = old.db.values("SELECT trigger_id FROM triggers WHERE NOT standalone")
    assert set(following) == {hashed_id, "a:1:12"}
    awaited = old.db.rows("SELECT event, upstream_task_id FROM triggers WHERE event <> 'boot'")
    assert awaited == [{"event": "failure", "upstream_task_id": "x:y"}]


@pytest.mark.parametrize(
    "content",
    [
        "{broken",
        "[1]",
        '{"spec":{"schema":"ql3/command@v1","config":{"command":1,"environment":["x",{}]}}}',
        '{"spec":{"schema":"ql3/command@v1","config":{"environment":"x","a":"\\u0000"}}}',
    ],
)
def test_a_damaged_revision_stays_damaged_and_stops_nothing(old, content):
    old.add("subscription:o_r", PULL, content=content)
    old.add("packages:pip", "true", content=content)
    old.add("member", "true", content=content, source="subscription:o_r")
    migrate(old.db)

    assert old.task("subscription:o_r").stored.intact() is None
    assert [member.script for member in members.of_folder(old.db, "default", "o_r")] == [None]


def test_a_revision_that_is_no_utf8_stops_nothing(tmp_path):
    with closing(Sqlite(str(tmp_path / "ql3.sqlite"), wake_path="")) as db:
        old = OldDatabase(db)
        old.add("subscription:o_r", PULL, env=SETTINGS | {"sub_after": "MARK"})
        old.add("member", "task o_r/MARK.js", source="subscription:o_r")
        db.execute("DROP TRIGGER task_revisions_no_update")
        db.execute("UPDATE task_revisions SET content = replace(content, 'MARK', x'ff80')")
        migrate(db)

        subscription = old.task("subscription:o_r")
        assert subscription.stored.intact() is None
        assert subscription.head.subject == "o_r"
        assert len(members.of_folder(db, "default", "o_r")) == 1


def test_variables_stay_shared_only_where_something_takes_them_all(old):
    old.add("backup", "true", variables=["RESTIC_*"])
    old.add("damaged", "true", content="{")
    old.add("subscription:o_r", PULL, env={"sub_folder": "o_r"})
    with old.db.transaction():
        old.insert("projects", project_id="other", name="", archived=False, version=1)
        for project_id in ("default", "other"):
            for name in ("COOKIE", "subscription.o_r.password"):
                old.insert("variables", project_id=project_id, name=name, version=1, deleted=False)
    migrate(old.db)
    assert variables.unreviewed(old.db) == {"default": ["COOKIE"]}
    assert variables.was_shared(old.db, "default", "COOKIE")
    assert not variables.was_shared(old.db, "other", "COOKIE")
