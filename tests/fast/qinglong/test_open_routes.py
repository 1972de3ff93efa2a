"""The Open API's routes, called in this process on both databases."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.qinglong import adopt, build, write

from ql3.model.access.credentials import SCOPES, Assurance
from ql3.model.errors import Damaged, Forbidden, Invalid, NotFound, Ql3Error, Unauthenticated
from ql3.model.units import DAY, HOUR, MINUTE
from ql3.operations.access import apps, credentials, people
from ql3.operations.health import channels
from ql3.operations.service import Service
from ql3.operations.tasks import histories
from ql3.operations.variables import variables
from ql3.qinglong.v2.open_api import ROUTES
from ql3.qinglong.v2.open_api.route import Declined, Duplicate, Malformed

BY_LINE = {f"{route.method} {route.path.replace(':int', '')}": route for route in ROUTES}
TIMES = {"createdAt", "updatedAt"}
ENV = {
    "id",
    "name",
    "value",
    "remarks",
    "status",
    "position",
    "isPinned",
    "labels",
    "timestamp",
    *TIMES,
}
CRON = {
    "id",
    "name",
    "command",
    "schedule",
    "timestamp",
    "saved",
    "status",
    "isSystem",
    "pid",
    "isDisabled",
    "isPinned",
    "log_path",
    "labels",
    "last_running_time",
    "last_execution_time",
    "sub_id",
    "extra_schedules",
    "task_before",
    "task_after",
    "log_name",
    "allow_multiple_instances",
    "work_dir",
    *TIMES,
}
SUBSCRIPTION = {
    "id",
    "name",
    "url",
    "schedule",
    "interval_schedule",
    "type",
    "whitelist",
    "blacklist",
    "status",
    "branch",
    "dependences",
    "extensions",
    "sub_before",
    "sub_after",
    "pull_type",
    "pull_option",
    "pid",
    "is_disabled",
    "log_path",
    "schedule_type",
    "alias",
    "proxy",
    "autoAddCron",
    "autoDelCron",
    *TIMES,
}
HOURLY = {"name": "签到", "command": "task a.py", "schedule": "0 * * * *"}
PRIVATE = {
    "type": "private-repo",
    "url": "https://git.invalid/demo/jobs.git",  # No dispatcher runs here, so nothing is fetched.
    "alias": "jobs",
    "schedule_type": "interval",
    "interval_schedule": {"type": "hours", "value": 6},
    "pull_option": {"username": "demo", "password": "git-password"},
}


class Bot:
    """An app that has signed in, with the given scopes or else all. Call it with a route's line."""

    def __init__(self, world, *scopes, token=None, **fields):
        name = "-".join(scopes) or "all"
        self.service = world.service
        self.app = world.call(apps.add, token, name=name, scopes=list(scopes or SCOPES), **fields)
        self.token, _ = apps.token_for(
            self.service, self.app.client_id, self.app.client_secret, "here"
        )

    def __call__(self, line, body=None, service=None, **fields):
        service = service or self.service
        caller, _ = apps.bearer(service, self.token, "here")
        answer = BY_LINE[line].call(service, caller, "default", fields if body is None else body)
        return answer.get("data")

    def add(self, name, *values):
        """Add entries to a Variable, and return their ids."""
        rows = self("POST /envs", [{"name": name, "value": value} for value in values])
        return [row["id"] for row in rows]


@pytest.fixture
def bot(world):
    return Bot(world)


def values(world, name):
    """Return the values of a Variable's enabled entries."""
    entries = world.call(variables.read, name=name).entries
    return [entry.value for entry in entries if entry.enabled]


def together(world, *actions):
    """Run actions at the same time, each with a Service on a connection of its own."""

    def run(action):
        action(Service(world.connect(), world.deployment))

    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(run, action) for action in actions]
        for future in futures:
            future.result()


def test_envs_are_entries_of_variables(world, bot):
    a, b, c = bot.add("CK", "pin=a", "pin=%E4%B8%AD", "pin=c")
    assert [row["id"] for row in bot("GET /envs", searchValue="中")] == [b]
    bot("PUT /envs/disable", [str(a), 99_999])
    row = bot("PUT /envs", id=str(a), name="CK", value="pin=A", remarks="first")
    assert (set(row), row["status"], row["remarks"]) == (ENV, 1, "first")
    assert values(world, "CK") == ["pin=%E4%B8%AD", "pin=c"]
    bot("PUT /envs/enable", [a])
    bot("PUT /envs/{id}/move", id=a, fromIndex=0, toIndex=1)
    bot("PUT /envs/pin", [c])
    assert values(world, "CK") == ["pin=c", "pin=%E4%B8%AD", "pin=A"]
    bot("PUT /envs/unpin", [c])
    bot("POST /envs/labels", ids=[c], labels=["x", "y"])
    bot("DELETE /envs/labels", ids=[c], labels=["x"])
    bot("PUT /envs/name", ids=[c], name="OTHER")
    assert (
        bot("GET /envs/{id}", id=c).items()
        >= {"name": "OTHER", "labels": ["y"], "isPinned": 0}.items()
    )
    with pytest.raises(Duplicate):
        bot.add("CK", "new", "pin=A")
    bot("DELETE /envs", [a, c])
    bot("POST /envs/upload", [row])
    assert [(row["name"], row["value"]) for row in bot("GET /envs")] == [
        ("CK", "pin=%E4%B8%AD"),
        ("CK", "pin=A"),
    ]


def test_two_bots_that_update_one_variable_at_once_both_win(world, bot):
    def refresh(entry, prefix):
        def act(service):
            for turn in range(15):
                bot("PUT /envs", service=service, id=entry, name="CK", value=f"{prefix}{turn}")
                assert (
                    bot("GET /envs/{id}", service=service, id=entry)["value"] == f"{prefix}{turn}"
                )

        return act

    first, second = bot.add("CK", "a", "b")
    together(world, refresh(first, "a"), refresh(second, "b"))
    assert values(world, "CK") == ["a14", "b14"]


def test_two_bots_that_label_one_cron_at_once_both_win(world, bot):
    ids = [bot("POST /crons", HOURLY)["id"]]

    def label(prefix):
        def act(service):
            for turn in range(6):
                bot("POST /crons/labels", service=service, ids=ids, labels=[f"{prefix}{turn}"])

        return act

    together(world, label("a"), label("b"))
    assert len(bot("GET /crons/{id}", id=ids[0])["labels"]) == 12


def test_an_edited_cron_keeps_firing(world, bot):
    number = bot("POST /crons", HOURLY)["id"]
    edits = [
        ("PUT /crons", HOURLY | {"id": number, "command": "task b.py", "task_before": "echo"}),
        ("PUT /crons/pin", [number]),
        ("PUT /crons/unpin", [number]),
        ("POST /crons/labels", {"ids": [number], "labels": ["a"]}),
        ("DELETE /crons/labels", {"ids": [number], "labels": ["a"]}),
        ("PUT /crons", HOURLY | {"id": number, "schedule": "0 */1 * * *"}),
    ]
    for count, edit in enumerate(edits, 1):
        bot(*edit)
        world.tick(HOUR)
        assert len(world.runs()) == count
        bot("PUT /crons/stop", [number])
    bot("PUT /crons/disable", [number])
    assert bot("PUT /crons", HOURLY | {"id": number})["isDisabled"] == 1
    world.tick(HOUR)
    with pytest.raises(Ql3Error, match="disabled"):
        bot("PUT /crons/run", [number])
    bot("PUT /crons/enable", [number])
    world.tick(HOUR)
    assert len(world.runs()) == len(edits) + 1


def test_a_schedule_is_stored_as_sent_or_refused(world, bot):
    number = bot("POST /crons", HOURLY | {"name": "edited", "schedule": "@once"})["id"]
    world.add("first")
    for schedule in (
        "@every 5m",
        "@every 10m",
        "5 4 * * *",
        "@boot",
        "@after first",
        "@once",
        "* * * * *",
    ):
        made = bot("POST /crons", HOURLY | {"schedule": schedule})
        assert bot("GET /crons/{id}", id=made["id"]) == made
        bot("DELETE /crons", [made["id"]])
        edited = bot("PUT /crons", HOURLY | {"id": number, "name": "edited", "schedule": schedule})
        for row in (made, edited):
            assert row["schedule"] == schedule
            assert row["extra_schedules"] is None
            assert row["isDisabled"] == 0
    for schedule in ("nope", "@every", "@every soon", "@afternoon", " "):
        with pytest.raises(Invalid):
            bot("PUT /crons", HOURLY | {"id": number, "schedule": schedule})
    world.tick(MINUTE)
    assert len(world.runs()) == 1


def test_a_refusal_names_the_schedule_that_is_wrong(bot):
    body = HOURLY | {"schedule": "@weekdays", "extra_schedules": [{"schedule": "@daily"}]}
    with pytest.raises(Malformed, match="@weekdays never fired"):
        bot("POST /crons", body)


def test_a_command_with_a_password_is_refused(bot):
    with pytest.raises(Invalid, match="holds a password"):
        bot("POST /crons", HOURLY | {"command": "ql repo https://u:p@git.invalid/o/r.git"})


def test_a_search_of_crons_sees_what_their_rows_show_now(world, bot):
    def found(text, **paging):
        answer = bot("GET /crons", searchValue=text, **paging)
        return [row["name"] for row in answer["data"]], answer["total"]

    world.add("first", "1 2 * * mon", name="Ёлка", command=["echo", "a b"], labels={"team": "x"})
    world.add("second", name="Manual", command="echo 100%")
    for text in ("ёЛКА", "command:ECHO 'a b'", "schedule:* MON"):
        assert found(text) == (["Ёлка"], 1), text
    for text in ("first", "team", "/usr/bin/env", "label:[", "1_0"):
        assert found(text) == ([], 0), text
    assert found("@once") == found("%") == (["Manual"], 1)
    assert found("echo", page="2", size="1") == (["Ёлка"], 2)
    assert found("echo", page="3", size="1") == ([], 2)

    world.edit("first", cron=["3 4 * * *"])
    world.edit("second", every=["90m"])
    assert found("1 2 *") == found("@once") == ([], 0)
    assert found("3 4 *") == (["Ёлка"], 1)
    world.edit("first", repin=True, command="true")
    assert (found("3 4 *"), found("@every")) == ((["Ёлка"], 1), (["Manual"], 1))
    world.edit("first", cron=[])
    assert found("@once") == (["Ёлка"], 1)


def test_crons_are_listed_searched_and_deleted(world, bot):
    world.add("native", "1 2 * * *", command=["echo", "a b"])
    row = bot(
        "POST /crons", HOURLY | {"labels": ["日常"], "extra_schedules": [{"schedule": "7 7 * * *"}]}
    )
    assert (set(row), row["extra_schedules"]) == (CRON, [{"schedule": "7 7 * * *"}])
    with pytest.raises(Duplicate):
        bot("POST /crons", HOURLY | {"labels": None})
    for text in ("签到", "A.PY", "label:日常", "schedule:0 *"):
        assert bot("GET /crons", searchValue=text) == {"data": [row], "total": 1}
    assert bot("GET /crons", searchValue="name:a.py")["total"] == 0
    bot("PUT /crons/pin", [row["id"]])
    page = bot("GET /crons", page="2", size="1")
    assert page["total"] == 2
    assert [cron["command"] for cron in page["data"]] == ["echo 'a b'"]
    bot("DELETE /crons", [row["id"]])
    with pytest.raises(NotFound):
        bot("GET /crons/{id}", id=row["id"])
    assert bot("POST /crons", HOURLY)["id"] != row["id"]
    assert [view["name"] for view in bot("GET /crons/views")] == ["全部任务"]


def test_adopted_rows_keep_their_ids_and_stay_off_until_enabled(world, bot, tmp_path):
    envs = [{"id": 40, "name": "CK", "value": "a"}]
    adopt(world, build(tmp_path, crons=[{"id": 7}], files={"scripts/a.sh": ""}, Envs=envs))
    assert bot("GET /envs/{id}", id=40)["value"] == "a"
    assert bot("PUT /crons", HOURLY | {"id": 7, "schedule": "0 21 * * *"})["isDisabled"] == 1
    bot("PUT /crons/enable", [7])
    world.tick(HOUR)  # 21:00 in the adopted zone.
    assert [run.task_id for run in world.runs()] == ["legacy-cron:7"]


def test_runs_are_log_files_and_instances(bot):
    number = bot("POST /crons", HOURLY)["id"]
    assert bot("GET /crons/{id}/log", id=number) == "日志不存在..."
    bot("PUT /crons/run", [number])
    row = bot("GET /crons/{id}", id=number)
    [file] = bot("GET /crons/{id}/logs", id=number)
    assert (row["status"], row["log_path"]) == (3, f"{file['directory']}/{file['filename']}")
    assert bot("GET /crons/detail", log_path=row["log_path"]) == row
    bot("POST /crons/{id}/instances/{run_id}/stop", id=number, run_id=row["pid"])
    assert [item["status"] for item in bot("GET /crons/{id}/instances", id=number)] == [2]
    text = bot("GET /crons/{id}/log", id=number)
    [folder] = bot("GET /logs")
    assert text.startswith("## 开始执行... ")
    assert "## 已停止" in text
    assert [item["key"] for item in folder["children"]] == [row["log_path"]]
    assert (
        bot("GET /logs/detail", file=file["filename"])
        == bot("GET /logs/{file}", file=file["filename"])
        == text
    )
    assert bot("POST /logs/download", file) == text.encode()


def test_subscriptions_never_return_their_secrets(bot):
    row = bot("POST /subscriptions", PRIVATE)
    assert (set(row), row["interval_schedule"]) == (SUBSCRIPTION, PRIVATE["interval_schedule"])
    ids = [row["id"]]
    edit = {name: row[name] for name in ("id", "type", "url", "alias", "pull_option")}
    row = bot(
        "PUT /subscriptions",
        edit | {"name": "新", "schedule_type": "crontab", "schedule": "1 2 * * *"},
    )
    assert (row["schedule"], row["pull_type"], row["pull_option"]) == ("1 2 * * *", "user-pwd", {})
    assert bot("GET /subscriptions", searchValue="新") == [row]
    for action, column, expected in [
        ("disable", "is_disabled", 1),
        ("enable", "is_disabled", 0),
        ("run", "status", 3),
        ("stop", "status", 1),
    ]:
        bot(f"PUT /subscriptions/{action}", ids)
        assert bot("GET /subscriptions/{id}", id=row["id"])[column] == expected
    assert "## 已停止" in bot("GET /subscriptions/{id}/log", id=row["id"])
    [file] = bot("GET /subscriptions/{id}/logs", id=row["id"])
    for line, query in (
        ("GET /crons/detail", {"log_path": file["filename"]}),
        ("GET /crons/{id}", {"id": row["id"]}),
    ):
        with pytest.raises(NotFound):
            bot(line, query)
    bot("DELETE /subscriptions", ids=ids, force="true")
    assert bot("GET /subscriptions") == []
    assert bot("POST /subscriptions", PRIVATE)["is_disabled"] == 0
    unscheduled = {
        "type": "file",
        "url": "https://git.invalid/a.py",
        "alias": "a",
        "schedule": "@once",
    }
    for _ in range(2):
        row = bot("POST /subscriptions", unscheduled)
        assert (row["schedule"], bot("GET /subscriptions/{id}", id=row["id"])) == ("@once", row)
        bot("DELETE /subscriptions", ids=[row["id"]])


def test_scripts_and_configs(world, bot):
    file = {"path": "made", "filename": "a.py"}
    bot("POST /scripts", file | {"content": "1"})
    bot("PUT /scripts", file | {"content": "2"})
    bot("POST /scripts", path="made", directory="empty")
    with pytest.raises(Malformed):
        bot("POST /configs/save", name="/")
    bot("POST /configs/save", name="config.sh", content="A=1\r\n")
    [folder] = bot("GET /scripts")
    assert [(item["key"], item["type"]) for item in folder["children"]] == [
        ("made/empty", "directory"),
        ("made/a.py", "file"),
    ]
    assert bot("GET /scripts/files", path="made") == folder["children"]
    assert bot("GET /scripts/detail", path="made", file="a.py") == "2"
    assert bot("POST /scripts/download", file) == b"2"
    for content in ("3", ""):
        assert bot("PUT /scripts/run", file | {"content": content}) == world.runs()[-1].run_id
    bot("PUT /scripts/stop")
    assert {run.state for run in world.runs()} == {"cancelled"}
    assert bot("GET /crons")["total"] == 0
    bot("PUT /scripts/rename", file | {"newFilename": "b.py"})
    bot("DELETE /scripts", file | {"filename": "b.py"})
    assert bot("GET /scripts/{file}", path="made", file="b.py") == ""
    assert bot("GET /configs/files") == [{"title": "config.sh", "value": "config.sh"}]
    assert (
        bot("GET /configs/detail", path="config.sh")
        == bot("GET /configs/{path}", path="config.sh")
        == "A=1\n"
    )


@pytest.mark.parametrize("path", ["..", "ql-config", "/ql-config/", ".ql3"])
def test_the_scope_scripts_reaches_only_scripts(world, bot, path):
    write(Path(world.deployment.scripts), {"ql-config/config.sh": "", ".ql3/config.sh": ""})
    for line, body in [
        ("GET /scripts", {}),
        ("POST /scripts", {"directory": "new"}),
        ("PUT /scripts", {"filename": "config.sh"}),
        ("GET /scripts/detail", {"file": "config.sh"}),
    ]:
        with pytest.raises(Invalid):
            bot(line, body | {"path": path})


def test_dependencies(bot):
    added = bot("POST /dependencies", [{"name": "six", "type": 1}, {"name": "ms", "type": 0}])
    npm, pip = sorted(added, key=lambda row: row["type"])
    assert [row["name"] for row in bot("GET /dependencies", type="nodejs")] == ["ms"]
    bot("PUT /dependencies", id=pip["id"], name="six==1.16.0", type=1)
    assert bot("GET /dependencies/{id}", id=pip["id"])["name"] == "six==1.16.0"
    bot("PUT /dependencies/cancel", [pip["id"]])
    assert [row["id"] for row in bot("PUT /dependencies/reinstall", [pip["id"]])] == [pip["id"]]
    with pytest.raises(Invalid, match="system package"):
        bot("POST /dependencies", [{"name": "gcc", "type": 2}])
    bot("DELETE /dependencies", [pip["id"]])
    bot("DELETE /dependencies/force", [npm["id"]])
    assert bot("GET /dependencies") == []


@pytest.mark.filterwarnings("ignore:'imghdr' is deprecated")  # Apprise imports it.
def test_a_notification_hides_even_variables_beyond_the_callers_reach(world):
    bot = Bot(world, "system", variables=["OTHER"])
    with pytest.raises(Declined):
        bot("PUT /system/notify", title="t", content="c")
    world.call(channels.add, url="json://127.0.0.1:1/never-delivered")
    world.call(variables.set_variables, values={"CK": "a-long-cookie"})
    bot("PUT /system/notify", title="t", content="saw a-long-cookie")
    queued = str(world.db.rows("SELECT * FROM outbox"))
    assert "saw " in queued
    assert "a-long-cookie" not in queued
    assert set(bot("GET /system/config")["info"]) == {"timezone", "lang", "logRemoveFrequency"}


def test_each_route_needs_its_scope(world):
    only_envs = Bot(world, "envs")
    all_but_envs = Bot(world, *(scope for scope in SCOPES if scope != "envs"))
    for line in BY_LINE:
        bot = all_but_envs if " /envs" in line else only_envs
        with pytest.raises(Forbidden, match="needs the scope"):
            bot(line)
    with pytest.raises(Unauthenticated):
        world.call(variables.list_variables, all_but_envs.token)


def test_a_weak_app_changes_no_variable_that_loads_code(world, bot):
    weak = Bot(world, "envs")
    [entry] = bot.add("NODE_OPTIONS", "--trace-warnings")
    [harmless] = bot.add("CK", "a")
    for line, body in [
        ("POST /envs", [{"name": "NODE_OPTIONS", "value": "x"}]),
        ("PUT /envs", {"id": entry, "name": "CK", "value": "x"}),
        ("PUT /envs/name", {"ids": [harmless], "name": "NODE_OPTIONS"}),
        ("PUT /envs/disable", [entry]),
        ("DELETE /envs", [harmless, entry]),
    ]:
        with pytest.raises(Forbidden, match="changes what runs"):
            weak(line, body)
    assert values(world, "NODE_OPTIONS") == ["--trace-warnings"]
    assert values(world, "CK") == ["a"]


def test_a_limited_app_reaches_only_its_variables(world, bot):
    limited = Bot(world, "envs", variables=["JD_*"])
    [other] = bot.add("OTHER", "a")
    reachable = limited.add("JD_CK", "b")
    limited("DELETE /envs", [other])
    assert [row["id"] for row in limited("GET /envs")] == reachable
    with pytest.raises(NotFound):
        limited("GET /envs/{id}", id=other)
    with pytest.raises(Forbidden):
        limited("PUT /envs/name", ids=reachable, name="OTHER")
    assert values(world, "OTHER") == ["a"]
    with pytest.raises(Invalid, match="can reach every Variable"):
        Bot(world, "crons", variables=["JD_*"])


def test_an_app_ends_with_its_token_its_revocation_or_its_makers_role(world, bot):
    with pytest.raises(Forbidden):
        Bot(world, "crons", token=world.sign_in("weak", "admin", Assurance.WEAK))
    anns = Bot(world, "envs", token=world.sign_in("ann", "admin"))
    revoked = Bot(world, "logs")
    assert anns("GET /envs") == revoked("GET /logs") == []
    world.call(people.set_role, user_id="ann", role="viewer")
    with pytest.raises(Forbidden):
        anns("GET /envs")
    world.call(credentials.revoke, name="logs")
    with pytest.raises(Unauthenticated):
        revoked("GET /logs")
    with pytest.raises(Unauthenticated):
        apps.token_for(world.service, revoked.app.client_id, revoked.app.client_secret, "here")
    world.now_ms += 30 * DAY
    with pytest.raises(Unauthenticated):
        bot("GET /envs")


def test_a_tasks_history_names_the_app(world, bot):
    bot("POST /crons", HOURLY)
    (task_id,) = world.db.values("SELECT task_id FROM tasks")
    (entry,) = world.call(histories.list_changes, task_id=task_id).items
    assert entry.actor.phrase() == "the app all of owner"


def test_the_audit_log_names_the_app_and_holds_no_secret(world, bot):
    [entry] = bot.add("CK", "first-cookie")
    bot("PUT /envs", id=entry, name="CK", value="second-cookie")
    bot("GET /envs", searchValue="second-cookie")
    bot("POST /subscriptions", PRIVATE)
    bot("POST /configs/save", name="config.sh", content="third-cookie")
    for refused in (
        {"name": "CK", "value": "second-cookie"},
        {"name": "1", "value": "second-cookie"},
    ):
        with pytest.raises((Duplicate, Malformed)):
            bot("POST /envs", [refused])
    sql = """
        SELECT *
        FROM audit
        WHERE credential_id = $credential_id OR operation = 'app.add'
    """
    audited = str(world.db.rows(sql, credential_id=bot.app.client_id))
    assert all(name in audited for name in ("open.envs.update", "open.envs.search", "denied"))
    for secret in ("-cookie", "git-password", bot.app.client_secret, bot.token):
        assert secret not in audited


def test_a_batch_names_a_damaged_cron_that_it_leaves_out_and_fails_if_that_is_all(world, bot):
    world.add("damaged", "0 * * * *")
    world.add("sound", "0 * * * *")
    ids = {row["name"]: row["id"] for row in bot("GET /crons")["data"]}
    both = list(ids.values())
    world.tamper("task_revisions", "content = '[]' WHERE task_id = 'damaged'")

    caller, _ = apps.bearer(world.service, bot.token, "here")
    for line, body in (
        ("PUT /crons/enable", both),
        ("POST /crons/labels", {"ids": both, "labels": ["x"]}),
        ("PUT /crons/run", both),
    ):
        answer = BY_LINE[line].call(world.service, caller, "default", body)
        (warning,) = answer["warnings"]
        assert warning.startswith("left out: revision 1 of Task damaged does not match")
    assert bot("GET /crons/{id}", id=ids["sound"])["labels"] == ["x"]
    assert [run.task_id for run in world.runs()] == ["sound"]
    with pytest.raises(Damaged):
        bot("PUT /crons/run", [ids["damaged"]])
    bot("DELETE /crons", both)
    assert bot("GET /crons")["total"] == 0


def test_an_app_sees_shared_variables_and_those_that_it_was_given(world):
    world.call(variables.set_variables, values={"BACKUP": "a", "JD_PIN": "b"})
    bot = Bot(world, "envs")
    bot.add("JD_COOKIE", "c")
    assert world.call(variables.inspect, name="JD_COOKIE").shared
    assert [row["name"] for row in bot("GET /envs")] == ["JD_COOKIE"]
    with pytest.raises(Forbidden):
        bot.add("BACKUP", "d")
    named = Bot(world, "envs", "logs", variables=["JD_*"])
    assert [row["name"] for row in named("GET /envs")] == ["JD_PIN", "JD_COOKIE"]
