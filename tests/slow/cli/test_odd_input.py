"""Whatever a reader is given, it answers with a value or a Ql3Error.

The variable FUZZ_EXAMPLES makes the searches longer.
"""

import gzip
import io
import json
import os
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import qinglong
from support.jobs import one_database
from support.qinglong import SYSTEM, build, write
from support.world import START

from ql3.deployment.settings import HELP, Settings
from ql3.importers import crontab, env_file, manifest
from ql3.model import packages, units, zones
from ql3.model.access.credentials import SCOPES
from ql3.model.errors import Invalid, Ql3Error
from ql3.model.json_text import to_json
from ql3.model.schedules import cron_syntax
from ql3.model.schedules.cron_calendar import Cron
from ql3.notify.push import settings as push_settings
from ql3.notify.push import table
from ql3.operations.access import apps
from ql3.operations.tasks import manifests
from ql3.qinglong.v2 import crons
from ql3.qinglong.v2.open_api import ROUTES
from ql3.qinglong.v3 import definition_operations, tools
from ql3.scripts.subscriptions import headers
from ql3.scripts.subscriptions.copies import Copy
from ql3.scripts.subscriptions.line import PullCommand

pytestmark = pytest.mark.filterwarnings("ignore:'imghdr' is deprecated")  # Apprise imports it.
search = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", "60")))

ODD = [*"\0\t\r\n \"'\\/%#=*-.,:;@[{(~²１\xa0\u2028\ufeff签", "..", "9" * 30, "9" * 5000, "x" * 300]
HALF_CHARACTER = "\ud83d"
ODD_IN_JSON = [*ODD, HALF_CHARACTER]
URL = "https://git.invalid/o/r.git"
NOTE = {"type": "webhook", "webhookUrl": "http://hook.invalid/a", "webhookBody": "text: $content"}
ROWS = {
    "Crontabs": {
        "name": "a",
        "command": "task a.js",
        "schedule": "5 4 * * *",
        "labels": ["x"],
        "work_dir": "w",
        "extra_schedules": [{"schedule": "1 1 * * *"}],
        "task_before": "cd /ql/scripts",
        "isDisabled": 0,
    },
    "Envs": {
        "name": "A",
        "value": "b",
        "remarks": "c",
        "position": 1,
        "createdAt": "2024-01-02 03:04:05.000 +00:00",
    },
    "Subscriptions": {
        "type": "private-repo",
        "url": URL,
        "branch": "main",
        "schedule_type": "interval",
        "interval_schedule": {"type": "hours", "value": 6},
        "pull_option": {"username": "u", "password": "p"},
    },
    "Dependences": {"name": "requests", "type": 1, "status": 1},
    "Apps": {"name": "bot", "scopes": ["envs"], "client_id": "a" * 12, "client_secret": "b" * 24},
}


@st.composite
def mangled(draw, *samples, odd=ODD):
    """Draw one of some texts, with up to three pieces replaced by odd ones."""
    text = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.integers(0, len(text)))
        cut = draw(st.integers(0, 3))
        text = text[:start] + draw(st.sampled_from(["", *odd, *text.split()])) + text[start + cut :]
    return text


def damaged(draw, value, odd=ODD):
    """Return a copy of a value in which one part is mangled, or is of another kind."""
    if isinstance(value, dict | list) and value and draw(st.integers(0, 5)):
        key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        value = value.copy()
        value[key] = damaged(draw, value[key], odd)
        return value
    others = st.sampled_from(
        [None, True, -1, 0, 1.5, 2**31, 2**53 - 1, 2**63 - 1, 1e308, "", [], {}, [[]], [{}], *odd]
    )
    return draw(others | mangled(value, odd=odd) if isinstance(value, str) else others)


@pytest.fixture
def saved(tmp_path):
    """Return a function that writes a private file and returns its path."""

    def save(name, text):
        path = tmp_path / name
        path.write_text(text)
        path.chmod(0o600)
        return str(path)

    return save


def read_crontab(path):
    return crontab.read(path, crontab.Format("UTC", system=False), START)


def read_settings(path):
    return Settings.load({"root": os.path.dirname(path)}, {})


@search
@given(mangled("*/5 1-3,7 L JAN-MAR ?", "0 0 0 * * FRI#2", "1 2 LW * 5L", "0 0 29 2 MON-SUN/2"))
def test_an_expression_that_is_accepted_can_be_evaluated_and_described(text):
    with suppress(Invalid):
        cron = Cron(text, zones.zone("Europe/Berlin"))
        assert cron_syntax.parse(cron.expression.stored) == cron.expression
        due = cron.after(START)
        if due:
            assert due > START
            assert cron.describe()


@search
@given(
    mangled(
        "1h30m",
        "1.5 s",
        "512 MiB",
        "03:00",
        "2h ago",
        "9000-12-31 23:59:59-23:59",
        "1970-W01-4T00:00Z",
    )
)
def test_a_duration_a_size_or_a_time_that_is_accepted_can_be_shown(text):
    with suppress(Invalid):
        assert units.format_duration(units.parse_duration(text))[0].isdigit()
    with suppress(Invalid):
        assert units.format_size(units.parse_size(text)).endswith("B")
    with suppress(Invalid):
        zone = zones.zone("Asia/Shanghai")
        assert units.format_time(units.parse_time(text, START, zone), zone)[0].isdigit()


@search
@given(
    mangled(
        "requests[socks]>=2,<3",
        "@scope/name@^1",
        "No module named 'yaml'",
        "Cannot find module '@a/b/c'",
    )
)
def test_no_option_passes_for_a_package(text):
    for manager in packages.MANAGERS:
        with suppress(Invalid):
            assert packages.name_of(manager, text).lstrip("@")[0].isalnum()
            assert text.split() == [text]
    missing = packages.missing(text)
    if missing:
        assert not missing.requirement.startswith("-")


@search
@given(
    mangled(
        f"ql repo {URL} 'a|(?i:b)' x{{2}} '' dev js http://u:p@proxy.invalid:1",
        "https://u:p@a.invalid/b.py?c",
    )
)
def test_a_line_that_is_accepted_survives_as_a_command(text):
    try:
        line, _ = PullCommand.parse(text).without_secrets()
        line.check()
    except Invalid:
        return
    assert PullCommand.from_command(line.command()) == line
    assert "/" not in line.folder()


@search
@given(
    mangled(
        "/*\n * cron: 1 2 * * * a.js\n */ new Env('A')",
        "# name: A\n# 0 *\\/5 1，2 * * ?\ncron: @daily",
    )
)
def test_a_header_gives_only_what_a_task_can_hold(text):
    name, cron, _ = headers.read("a.js", text.encode())
    assert (name or "").isprintable()
    assert cron is None or cron_syntax.parse(cron).stored == cron


@search
@given(text=mangled("A='b'\nCRON_TZ=UTC\n# c\n1 2 * * mon KEY='d' cd /e && f \\% % g\n@reboot h"))
def test_each_job_of_a_crontab_is_read_or_has_a_reason(saved, text):
    with suppress(Invalid):
        for row in read_crontab(saved("my.cron", text)).tasks:
            assert row.reasons if row.verdict == "broken" else row.options


@search
@given(text=mangled("# a\nexport B='c d'\nE=\"f\\n\ng\" # h\nI=j\n"))
def test_an_env_file_gives_only_names(saved, text):
    with suppress(Invalid):
        assert all(map(str.isidentifier, env_file.read(saved(".env", text))))


@search
@given(data=st.data())
def test_settings_that_are_accepted_reach_a_child(saved, data):
    name = data.draw(st.sampled_from(list(HELP)))
    value = damaged(data.draw, "30d")
    with suppress(Invalid):
        found = read_settings(
            saved("ql3.toml", f"{name} = {json.dumps(value, ensure_ascii=False)}")
        )
        assert msgspec.json.decode(msgspec.json.encode(found), type=Settings) == found
        assert "\0" not in str(getattr(found, name))


@one_database
@search
@given(data=st.data())
def test_a_manifest_is_planned_or_refused(world, saved, data):
    task = {
        "command": ["a", "b"],
        "cron": "1 2 * * *",
        "cwd": "~root/a",
        "env": ["A=b"],
        "labels": {"a": "b"},
        "retries": 1,
        "secrets": {"A_B": "c"},
        "overlap": "skip",
        "triggers": {"t": {"every": "1h", "after": "a"}},
    }
    document = {"name": "n", "timezone": "UTC", "tasks": {"a": task}}
    as_json = json.dumps(damaged(data.draw, document, ODD_IN_JSON))
    sample = (
        "x-a: &a {command: b}\ntasks:\n  c:\n    <<: *a\n    every: [1h]\n    name: |\n      d\n"
    )
    as_yaml = data.draw(mangled(sample))
    for path in (saved("m.json", as_json), saved("m.yaml", as_yaml)):
        with suppress(Invalid):
            found = manifest.read(path)
            assert world.call(manifests.preview, manifest=found).total >= len(found.tasks)


@search
@given(data=st.data())
def test_a_command_file_is_read_or_refused(saved, tmp_path, data):
    page = (Path(__file__).parents[3] / "docs/reference/command-files.md").read_text()
    _, _, from_example = page.partition("```json")
    example, _, _ = from_example.partition("```")
    command = json.loads(example.replace("/srv/ql3", str(tmp_path)))
    path = saved("command.json", json.dumps(damaged(data.draw, command, ODD_IN_JSON)))
    tool = tools.Tool("task", "TASK", (definition_operations.put_task,))
    with suppress(Invalid):
        _, operation, *_ = tools._read(tool, path)
        assert operation.name == "task.put"


@one_database
@search
@given(data=st.data())
def test_a_2x_database_is_adopted_row_by_row(world, data):
    table = data.draw(st.sampled_from([*ROWS, "Auths"]))
    rows = {name: [row] for name, row in ROWS.items()}
    rows["Auths"] = [
        SYSTEM | {"info": SYSTEM["info"] | {"pythonMirror": "m"}},
        {"type": "notification", "info": NOTE},
    ]
    row = rows[table].pop(data.draw(st.integers(0, len(rows[table]) - 1)))
    column = data.draw(st.sampled_from(list(row)))
    value = damaged(data.draw, row[column], ODD_IN_JSON)
    if isinstance(value, str) and HALF_CHARACTER in value:
        value = value.encode(errors="surrogatepass")  # SQLite takes such text only as a blob.
    rows[table].append(row | {column: value})
    with tempfile.TemporaryDirectory() as folder, suppress(Invalid):
        report = qinglong.adopt(world, build(Path(folder), **rows), publish=False)
        assert len(msgspec.json.decode(to_json(report))["lines"]) >= 4


BODY = {
    **dict.fromkeys(("id", "run_id", "fromIndex", "toIndex", "page", "size", "sub_id"), 1),
    **dict.fromkeys(
        ("name", "value", "remarks", "searchValue", "alias", "content", "title", "directory"), "a"
    ),
    **dict.fromkeys(("file", "filename", "newFilename", "log_path", "path"), "a.js"),
    "ids": [1, 2],
    "labels": ["x"],
    "command": "task a.js",
    "schedule": "5 4 * * *",
    "whitelist": "a|b",
    **{name: ROWS["Crontabs"][name] for name in ("extra_schedules", "task_before", "work_dir")},
    **ROWS["Subscriptions"],
}


def body_for(shape):
    """Return a plausible request of a type, from the values in BODY."""
    if isinstance(shape, msgspec.inspect.ListType):
        return [body_for(shape.item_type)]
    if not isinstance(shape, msgspec.inspect.StructType):
        return 1
    known = dict(BODY)
    if shape.cls.__module__.endswith("dependencies"):
        known["type"] = 1
    return {
        field.encode_name: known[field.encode_name]
        for field in shape.fields
        if field.encode_name in known
    }


def test_the_open_api_answers_or_refuses_any_body(world):
    """No dispatcher runs here, so nothing is fetched, installed or sent."""
    app = world.call(apps.add, name="bot", scopes=list(SCOPES))
    token, _ = apps.token_for(world.service, app.client_id, app.client_secret, "here")
    caller, _ = apps.bearer(world.service, token, "here")
    bodies = {route: body_for(msgspec.inspect.type_info(route.body_type)) for route in ROUTES}

    @settings(max_examples=search.max_examples // 15)
    @given(data=st.data())
    def check(route, data):
        with suppress(Ql3Error):
            answer = route.call(world.service, caller, "default", damaged(data.draw, bodies[route]))
            assert msgspec.json.decode(to_json(answer))["code"] == 200

    def destructive_last(route):
        return route.method == "DELETE", route.path.endswith("disable")

    collections = ("/envs", "/crons", "/subscriptions", "/dependencies")
    for route in ROUTES:
        if route.method == "POST" and route.path in collections:
            route.call(world.service, caller, "default", bodies[route])
    for route in sorted(ROUTES, key=destructive_last):
        check(route)


# Each of the long inputs below would take minutes if the time grew with the square of the size.


def test_many_merged_mappings_are_read_and_the_first_wins(saved):
    bases = ", ".join(f"{{k{number}: a, same: v{number}}}" for number in range(60_000))
    env = manifest.read(saved("m.yaml", f"tasks: {{a: {{env: {{<<: [{bases}]}}}}}}")).tasks["a"].env
    assert (len(env), env["same"]) == (60_001, "v0")


def test_long_words_in_a_crontab_are_read_or_refused(saved):
    text = (
        f"# {'key' * 50_000} {'-' * 100_000}\n@daily {'key' * 5000}\n@daily {'KEY=a ' * 50_000}b\n"
    )
    read, refused = read_crontab(saved("my.cron", text)).tasks
    assert read.options.command == "key" * 5000
    assert "shorten it to 16,384" in refused.reasons[0]


def test_a_crontab_s_assignments_are_limited(saved, monkeypatch):
    path = saved("my.cron", "".join(f"A{number}=b\n" for number in range(300)) + "@daily c")
    assert "over 256 variables" in read_crontab(path).tasks[0].reasons[0]
    monkeypatch.setattr(crontab.reader, "MAX_ROWS", 299)
    with pytest.raises(Invalid, match="over 299 jobs or assignments"):
        read_crontab(path)


def test_long_lines_in_scripts_and_2x_settings_are_read():
    assert headers.read("a.js", b"name:" + b" " * 8_000_000 + b"=").name is None
    assert crons.relocate("/ql/scripts " * 50_000) == '"$dir_scripts" ' * 50_000
    url = f"http://{'@' * 500_000}\nx"
    line, _ = PullCommand(url=url, proxy=url).without_secrets()
    assert line.proxy == "http://\nx"
    hook = {"WEBHOOK_URL": "http://hook.invalid", "WEBHOOK_BODY": f"a{' ' * 200_000}\nb: $content"}
    assert table.choose(push_settings.Settings(hook)).services == [table.of_kind("webhook")]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (r"\' /ql/scripts", r"""\' "$dir_scripts" """.strip()),
        (r"'\' /ql/scripts", r"""'\' "$dir_scripts" """.strip()),
        (r'"\"\\" "it\'s /ql/config"', r'"\"\\" "it\'s ${dir_config}"'),
        ("# it's\n'\" /ql/scripts'", "# it's\n'\" '\"$dir_scripts\"''"),
    ],
)
def test_a_folder_of_2x_is_replaced_in_the_quotes_that_it_stands_in(before, after):
    assert crons.relocate(before) == after


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("m.json", '{"tasks": {"a": {"cwd": "~\\u0000"}}}', "cwd must not contain a NUL"),
        ("m.json", '{"tasks": {"a": {"%s": 1}}}' % ("b" * 9000), "unknown key b{60};"),
        ("m.json", '{"tasks": {},}', "no comment, trailing comma"),
        ("m.json", '{"tasks": {"a": {"retries": "\\ud83d"}}}', "half a character"),
        ("ql3.toml", "keep_logs = 1.5", "give a unit"),
        ("ql3.toml", 'keep_history = "6M"', "months or minutes"),
        ("ql3.toml", 'scripts = "a\\u0000"', "NUL"),
        ("ql3.toml", "a." * 30_000 + "a = 1", "over 16 KiB"),
    ],
    ids=lambda value: value[:30],
)
def test_an_odd_file_is_refused_with_its_cause(saved, name, text, complaint):
    read = read_settings if name == "ql3.toml" else manifest.read
    with pytest.raises(Invalid, match=complaint):
        read(saved(name, text))


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("'(?a)(?u)'", "not a regular expression"),
        ("'[[:digit:]]'", "as a range"),
        ("\n" * 500_000 + "a", "shorten it"),
    ],
    ids=["flags", "class", "long"],
)
def test_an_odd_line_is_refused_with_its_cause(words, complaint):
    with pytest.raises(Invalid, match=complaint):
        PullCommand.parse(f"ql repo {URL} {words}").check()


def test_a_name_keeps_its_wide_spaces_and_is_dropped_if_it_is_not_utf8():
    assert headers.read("a.js", "new\xa0Env('每日\u3000签到')".encode()).name == "每日 签到"
    assert headers.read("a.js", "new Env('每日签到')\ncron: 1 2 * * *".encode("gbk")) == (
        None,
        "1 2 * * *",
        2,
    )


def test_an_odd_row_of_2x_spoils_no_other(tmp_path):
    rows = [
        {"command": b"task b.sh"},
        {"labels": ["\ud83d"]},
        {"command": "a" * 3_000_000},
        {"extra_schedules": [f"@once{number}" for number in range(100_000)]},
    ]
    subscription = ROWS["Subscriptions"] | {"interval_schedule": {"type": [], "value": 1}}
    found = qinglong.read(build(tmp_path, rows, Subscriptions=[subscription])).tasks
    assert [row.verdict for row in found] == ["exact", "decision", "broken", "broken", "broken"]
    assert found[0].options.command == "task b.sh"


@pytest.fixture
def tar(tmp_path):
    """Return the bytes of a backup without its gzip layer."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive:
        archive.add(build(tmp_path / "data", files={"scripts/a.sh": "echo right"}), "data")
    return packed.getvalue()


def member(name, size=0, kind=tarfile.REGTYPE):
    """Return the bytes of a member's header."""
    header = tarfile.TarInfo(name)
    header.size = size
    header.type = kind
    return header.tobuf(tarfile.GNU_FORMAT)


def test_a_backup_that_a_browser_has_decompressed_is_read(tmp_path, tar):
    path = tmp_path / "data.tar"
    path.write_bytes(tar)
    assert [row.task_id for row in qinglong.read(path).tasks] == ["legacy-cron:1"]


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda tar: gzip.compress(tar, 0).replace(b"echo right", b"echo wrong"), "whole data"),
        (lambda tar: tar[: tar.index(b"data/scripts/a.sh") + 100], "whole data"),
        (
            lambda tar: gzip.compress(
                member("a", 8 << 30, tarfile.GNUTYPE_LONGNAME) + bytes(1 << 20)
            ),
            "a header",
        ),
        (lambda tar: member("a", 0, tarfile.GNUTYPE_LONGNAME) * 2000 + tar, "data folder"),
        (lambda tar: member("data/scripts/" + "a/" * 2000 + "b") + tar, "a path in the archive"),
        (lambda tar: member("data/scripts/" + "a" * 300) + tar, "cannot be unpacked"),
    ],
    ids=["changed", "cut at a header", "header bomb", "chain of headers", "deep path", "long name"],
)
def test_a_spoilt_backup_is_refused(tmp_path, tar, spoil, complaint):
    path = tmp_path / "data.tgz"
    path.write_bytes(spoil(tar))
    with pytest.raises(Invalid, match=complaint):
        qinglong.read(path)


@pytest.mark.parametrize("remove", [True, False])
def test_a_pulled_file_may_become_a_folder_and_a_file_again(tmp_path, remove):
    root = tmp_path / "scripts"

    def pull(path, text):
        with Copy(str(root), "o_r") as copy:
            write(Path(copy.scratch), {"held": text})
            files = {path: f"{copy.scratch}/held"}
            copy.update("commit", files)
            if remove:
                copy.remove_others(files)
        assert (root / path).read_text() == text

    pull("o_r/a.js", "first")
    write(root, {"o_r/a.js": "edited"})
    pull("o_r/a.js/lib/index.js", "second")
    write(root, {"o_r/a.js/state": "mine"})
    pull("o_r/a.js", "third")
    kept = {
        path.read_text() for path in root.glob(".ql3-pulls/o_r/replaced/**/*") if path.is_file()
    }
    assert kept == {"edited", "second", "mine"}
