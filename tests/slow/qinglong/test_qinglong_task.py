"""The `task` command and the notification modules, through real Runs."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from support.inbox import inbox_fixture  # noqa: F401
from support.jobs import alive, bench_fixture, gate_fixture, needs_root, one_database  # noqa: F401
from support.qinglong import adopt, build, needs_node, write
from support.site import until

from ql3.notify.delivery import deliver
from ql3.operations.health import channels
from ql3.operations.runs import runs
from ql3.operations.variables import variables
from ql3.qinglong.v2 import runtime

pytestmark = [
    one_database,
    pytest.mark.filterwarnings("ignore:'imghdr' is deprecated"),
]  # Apprise imports it.

# Each starts a child process, and then adds its folder, its arguments and CK to the file $OUT, which is not masked.
NODE = """cp.execSync("true"); const { OUT, CK } = process.env;
fs.appendFileSync(OUT, [process.cwd(), process.argv.slice(2).join(), CK].join("|") + "\\0");
console.log(process.env.numParam)"""
PROBES = {
    "sub/p.sh": '/bin/true && IFS=, && (flock 1; printf "%s|%s|%s\\0" "$PWD" "$*" "$CK") >>"$OUT"; echo "$numParam"',
    "sub/p.py": """import os, subprocess, sys
subprocess.run("true", check=True)
seen = "|".join([os.getcwd(), ",".join(sys.argv[1:]), os.getenv("CK", "")])
open(os.environ["OUT"], "ab", 0).write(seen.encode() + b"\\0"); print(os.getenv("numParam"))""",
    "sub/p.js": f'const fs = require("fs"), cp = require("child_process"); {NODE}',
    "sub/p.mjs": f'import fs from "fs"; import cp from "child_process"; {NODE}',
}
ENDINGS = ["sh", "py", pytest.param("js", marks=needs_node), pytest.param("mjs", marks=needs_node)]


class Scripts:
    def __init__(self, bench, out):
        self.bench, self.world, self.out = bench, bench.world, out
        self.folder, self.count = Path(self.world.deployment.scripts), 0
        found = (os.path.dirname(shutil.which(name) or "/bin/") for name in ("node", "python3"))
        self.world.deployment.settings.job_path = ":".join(["/usr/bin:/bin", *found])
        runtime.install(self.world.deployment)
        write(self.folder, PROBES)

    def add(self, command, files=None, env=None, **values):
        write(self.folder, files or {})
        self.out.write_text("")
        if values:
            self.world.call(variables.set_variables, values=values)
        self.count += 1
        stated = {} if "." in command else {"qinglong": True}  # A script name implies it.
        self.world.add(
            f"job{self.count}", command=command, env={"OUT": str(self.out)} | (env or {}), **stated
        )
        return f"job{self.count}"

    def run(self, *arguments, exits=0, **options):
        run = self.bench.run(self.add(*arguments, **options))
        log = self.bench.log(self.count)
        assert run.exit_code == exits, log
        return log

    def seen(self):
        return sorted(
            each.removeprefix(f"{self.folder}/") for each in self.out.read_text().split("\0")[:-1]
        )


@pytest.fixture
def scripts(bench, tmp_path):
    return Scripts(bench, tmp_path / "out")


@pytest.mark.parametrize("ending", ENDINGS)
def test_each_form_gives_a_script_its_folder_arguments_and_accounts(scripts, ending):
    for words, expected in {
        "": ["sub||a&b&c"],
        "now -- x 'y z'": ["sub|x,y z|a&b&c"],
        "x y": ["sub|x,y|a&b&c"],
        "desi CK max-2 1 9 -- x": ["sub|x|c&b&a"],
        "conc CK 3 1": ["sub||a", "sub||c"],
    }.items():
        log = scripts.run(f"task sub/p.{ending} {words}", CK="a&b&c")
        assert scripts.seen() == expected
    assert log == "3\n1\n"


@pytest.mark.parametrize("ending", ENDINGS)
def test_values_arrive_as_they_are_however_long(scripts, ending):
    odd = " $(touch ran) `touch ran` ${1+1} a[$(touch ran)] '\"\\ *\n账号 "
    accounts = [odd + "x" * 140_000, odd, "y" * 40_000]
    for words, expected in {
        "": ["&".join(accounts)],
        "desi CK 2 1": [f"{odd}&{accounts[0]}"],
        "conc CK": accounts,
    }.items():
        scripts.run(f"task sub/p.{ending} {words}", CK="&".join(accounts))
        assert scripts.seen() == sorted(f"sub||{each}" for each in expected)
    assert list(scripts.folder.rglob("ran")) == []


@pytest.mark.parametrize("name", ["code", "index", "number", "job", "UID"])
def test_no_name_of_the_shell_or_the_wrapper_hides_a_variable(scripts, name):
    files = {"n.py": f"import os; open(os.environ['OUT'], 'a').write(os.environ['{name}'] + '\\0')"}
    scripts.run(f"task -m 5m n.py conc {name}", files, **{name: "a&b"})
    assert scripts.seen() == ["a", "b"]


def test_compiled_scripts_programs_and_old_paths_run(scripts):
    compiling = "import py_compile; py_compile.compile('sub/p.py', 'sub/c.pyc')"
    scripts.run("task compiling.py", {"compiling.py": compiling}, CK="a")
    for command in (
        "sub/c.pyc",
        "python3 sub/p.py",
        "bash sub/p.sh",
        "/ql/data/scripts/sub/p.py",
        "/ql/scripts/sub/p.sh",
    ):
        scripts.run(f"task {command} x")
        assert scripts.seen() == ["sub|x|a"]
    assert scripts.run("task pwd") == f"{scripts.folder}\n"


def test_an_edit_can_turn_a_task_into_one_that_calls_task(scripts, world, bench):
    world.add("job")
    world.edit("job", command="task sub/p.py", env={"OUT": str(scripts.out)})
    assert (bench.run("job").exit_code, scripts.seen()) == (0, ["sub||"])


@pytest.mark.parametrize("form", ["e.sh", "e.py", "-m 5m e.py", "e.py conc CK"])
def test_exit_codes_are_real_and_after_hooks_still_run(scripts, form):
    files = {"e.sh": "exit 3", "e.py": "raise SystemExit(3)"}
    assert (
        scripts.run(f"task {form}", files, {"task_after": "echo after"}, exits=3, CK="a&b")
        == "after\n"
    )


def test_an_adopted_task_has_its_config_hooks_and_working_directory(
    scripts, world, bench, tmp_path
):
    files = {
        "config/config.sh": "export A=config CK=config LIST='/ql/data/scripts/b/list'",
        "config/task_before.sh": "echo first $1",
        "config/task_before.py": "print('third')",
        "config/task_after.sh": "echo fifth",
        "scripts/b/list": "listed",
        "scripts/a.py": "from os import *\n"
        "print(*map(getenv, ['A', 'B', 'CK', 'ID']), getcwd()[-2:], path.isfile(getenv('LIST')))",
    }
    cron = {"command": "task a.py", "work_dir": "b", "task_before": "export B=hook\necho second"}
    cron["task_after"] = "cat /ql/data/scripts/b/list"
    adopt(world, build(tmp_path / "data", [cron], files, Envs=[{"name": "CK", "value": "v"}]))
    bench.run("legacy-cron:1")
    assert bench.log(1).splitlines() == [
        "first a.py",
        "second",
        "third",
        "config hook v 1 /b True",
        "fifth",
        "listed",
    ]


@pytest.mark.parametrize(
    ("words", "scheduled", "log"), [("", True, "slept 1\n"), ("now", True, ""), ("", False, "")]
)
def test_only_a_plain_scheduled_run_is_delayed(scripts, world, bench, words, scheduled, log):
    config = "RandomDelay=1 RandomDelayFileExtensions= RandomDelayIgnoredMinutes=; sleep() { echo slept $1; }"
    write(scripts.folder, {"ql-config/config.sh": config, "a.sh": ""})
    world.add("job", "* * * * *", command=f"task a.sh {words}")
    world.tick(60_000) if scheduled else bench.start("job")
    bench.settle()
    assert bench.log(1) == log


@pytest.mark.parametrize(("flag", "config"), [("-m 1s", ""), ("", "CommandTimeoutTime=1s")])
def test_a_time_limit_ends_a_shell_script_and_its_children(scripts, gate, flag, config):
    files = {"s.sh": f"sh -c '{gate.line}' & wait", "ql-config/config.sh": config}
    assert "stopped after 1s" in scripts.run(f"task {flag} s.sh", files, exits=124)
    assert until(lambda: not any(alive(job) for job, _ in gate.arrivals))


def test_cancelling_ends_every_account(scripts, world, bench, gate):
    run_id = bench.start(
        scripts.add("task -m 5m s.sh conc CK", {"s.sh": f"sh -c '{gate.line}'"}, CK="a&b")
    )
    bench.until(lambda: len(gate.arrivals) == 2)
    world.call(runs.cancel, run_id=run_id)
    bench.settle()
    assert world.runs()[0].state == "cancelled"
    assert until(lambda: not any(alive(job) for job, _ in gate.arrivals))


SENDERS = {
    "sub/n.py": "import os; from notify import send; send('skip', 'x'); send('标题', 'is ' + os.environ['CK'])",
    "sub/n.js": "const { sendNotify: send } = require('./sendNotify');"
    "send('skip', 'x'); send('标题', 'is ' + process.env.CK)",
}
SENDING = ["py", pytest.param("js", marks=needs_node)]


@pytest.mark.parametrize("ending", SENDING)
def test_a_message_reaches_push_variables_and_masked_the_projects_channel(
    scripts, world, inbox, ending
):
    world.call(channels.add, url=inbox.url)
    push = {
        "WEBHOOK_URL": f"http://127.0.0.1:{inbox.server_port}/",
        "WEBHOOK_CONTENT_TYPE": "application/json",
    }
    push |= {"WEBHOOK_BODY": "head: $title\ntext: $content", "SKIP_PUSH_TITLE": "other\nskip"}
    assert scripts.run(f"task sub/n.{ending}", SENDERS, push, CK="very-secret-cookie") == ""
    deliver(world.db, world.deployment)
    pushed, delivered = inbox.messages
    assert (pushed["head"], pushed["text"], delivered["title"]) == (
        "标题",
        "is very-secret-cookie",
        "标题",
    )
    assert delivered["message"].startswith("is ")
    assert "secret" not in json.dumps(delivered)


@pytest.mark.parametrize("ending", SENDING)
def test_a_users_own_module_wins(scripts, ending):
    own = {
        "notify.py": "def send(*_): print('own')",
        "sendNotify.js": "exports.sendNotify = () => console.log('own')",
    }
    assert scripts.run(f"task sub/n.{ending}", SENDERS | own, CK="a") == "own\nown\n"


@needs_root
@pytest.mark.parametrize("ending", SENDING)
def test_job_user_gets_long_values_and_the_channel_even_without_our_python(
    world, bench, inbox, monkeypatch, ending
):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        world.deployment.scripts, world.deployment.runtime = folder, f"{folder}/.ql3"
        scripts = Scripts(bench, Path(folder, "out"))
        scripts.out.touch()
        scripts.out.chmod(0o666)
        world.deployment.settings.job_user = "nobody"
        scripts.run(f"task sub/p.{ending} conc CK", CK="x" * 140_000 + "&y")
        assert scripts.seen() == ["sub||" + "x" * 140_000, "sub||y"]
        world.call(channels.add, url=inbox.url)
        monkeypatch.setattr(sys, "executable", f"{world.deployment.root}/python")
        assert "push variables were not used" in scripts.run(
            f"task sub/n.{ending}", SENDERS, CK="a"
        )
    deliver(world.db, world.deployment)
    assert [each["title"] for each in inbox.messages] == ["skip", "标题"]
