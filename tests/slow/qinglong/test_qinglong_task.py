"""The `task` command and the notification modules, through real Runs."""

import json
import os
import shutil
import subprocess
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
from ql3.operations.runs import run_details, runs
from ql3.operations.variables import variables
from ql3.qinglong.v2 import runtime

pytestmark = [
    one_database,
    pytest.mark.filterwarnings("ignore:'imghdr' is deprecated"),  # Apprise imports it.
]

# Each probe starts a child process. Then it adds its folder, its arguments and CK to the file $OUT,
# which is not masked, and prints numParam.
SHELL_PROBE = r"""
/bin/true || exit
IFS=,
(flock 1; printf "%s|%s|%s\0" "$PWD" "$*" "$CK") >>"$OUT"
echo "$numParam"
"""
PYTHON_PROBE = r"""
import os, subprocess, sys
subprocess.run("true", check=True)
seen = "|".join([os.getcwd(), ",".join(sys.argv[1:]), os.getenv("CK", "")])
open(os.environ["OUT"], "ab", 0).write(seen.encode() + b"\0")
print(os.getenv("numParam"))
"""
NODE_PROBE = r"""
cp.execSync("true");
const { OUT, CK } = process.env;
fs.appendFileSync(OUT, [process.cwd(), process.argv.slice(2).join(), CK].join("|") + "\0");
console.log(process.env.numParam);
"""
PROBES = {
    "sub/p.sh": SHELL_PROBE,
    "sub/p.py": PYTHON_PROBE,
    "sub/p.js": f'const fs = require("fs"), cp = require("child_process"); {NODE_PROBE}',
    "sub/p.mjs": f'import fs from "fs"; import cp from "child_process"; {NODE_PROBE}',
}
ENDINGS = ["sh", "py", pytest.param("js", marks=needs_node), pytest.param("mjs", marks=needs_node)]


class Scripts:
    """A scripts folder with the probes in it, and Tasks that run them."""

    def __init__(self, bench, out):
        self.bench = bench
        self.world = bench.world
        self.out = out
        self.folder = Path(self.world.deployment.scripts)
        self.count = 0
        found = (os.path.dirname(shutil.which(name) or "/bin/") for name in ("node", "python3"))
        self.world.deployment.settings.job_path = ":".join(["/usr/bin:/bin", *found])
        runtime.install(self.world.deployment)
        write(self.folder, PROBES)

    def add(self, command, files=None, env=None, **values):
        """Write the files, set the Variables, and return the id of a new Task."""
        write(self.folder, files or {})
        self.out.write_text("")
        if values:
            self.world.call(variables.set_variables, values=values, shared=True)
        self.count += 1
        task_id = f"job{self.count}"
        environment = {"OUT": str(self.out)} | (env or {})
        options = {} if "." in command else {"qinglong": True}  # A script's name implies it.
        write_paths = [str(self.out), str(self.out.with_name("arrivals"))]  # That is the gate's.
        self.world.add(task_id, command=command, env=environment, write=write_paths, **options)
        return task_id

    def run(self, *arguments, exits=0, **options):
        """Add and run a Task, check its exit code, and return its log."""
        run = self.bench.run(self.add(*arguments, **options))
        log = self.bench.log(self.count)
        assert run.exit_code == exits, log
        return log

    def seen(self):
        """Return what the probes of the last Task wrote."""
        *records, _ = self.out.read_text().split("\0")
        return sorted(record.removeprefix(f"{self.folder}/") for record in records)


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
        assert scripts.seen() == sorted(f"sub||{value}" for value in expected)
    assert list(scripts.folder.rglob("ran")) == []


@pytest.mark.parametrize("name", ["code", "index", "number", "job", "UID"])
def test_no_name_of_the_shell_or_the_wrapper_hides_a_variable(scripts, name):
    files = {"n.py": f"import os; open(os.environ['OUT'], 'a').write(os.environ['{name}'] + '\\0')"}
    scripts.run(f"task -m 5m n.py conc {name}", files, **{name: "a&b"})
    assert scripts.seen() == ["a", "b"]


def test_compiled_scripts_programs_and_old_paths_run(scripts):
    compiling = "import py_compile; py_compile.compile('p.py', 'c.pyc')"
    scripts.run("task sub/compiling.py", {"sub/compiling.py": compiling}, CK="a")
    for command in (
        "sub/c.pyc",
        "python3 sub/p.py",
        "bash sub/p.sh",
        "/ql/data/scripts/sub/p.py",
        "/ql/scripts/sub/p.sh",
    ):
        scripts.run(f"task {command} x")
        assert scripts.seen() == ["sub|x|a"]
    assert Path(scripts.run("task pwd")).parent == scripts.folder / "ql-work"


def test_an_edit_can_turn_a_task_into_one_that_calls_task(scripts, world, bench):
    world.add("job")
    scripts.out.touch()
    out = str(scripts.out)
    world.edit("job", command="task sub/p.py", env={"OUT": out}, write=[out])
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
        "config/config.sh": "export A=config CK=lost LIST='/ql/data/scripts/b/list'",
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
    ("words", "scheduled", "log"),
    [
        ("", True, "task: waits 1 s first, as RandomDelay in config.sh asks\nslept 1\n"),
        ("now", True, ""),
        ("", False, ""),
    ],
)
def test_only_a_plain_scheduled_run_is_delayed(scripts, world, bench, words, scheduled, log):
    config = """
        RandomDelay=1 RandomDelayFileExtensions= RandomDelayIgnoredMinutes=
        sleep() { echo slept $1; }
    """
    write(scripts.folder, {"ql-config/config.sh": config, "a.sh": ""})
    world.add("job", "* * * * *", command=f"task a.sh {words}")
    if scheduled:
        world.tick(60_000)
    else:
        bench.start("job")
    bench.settle()
    assert bench.log(1) == log


@pytest.mark.parametrize(("flag", "config"), [("-m 1s", ""), ("", "CommandTimeoutTime=1s")])
def test_a_time_limit_ends_a_shell_script_and_its_children(scripts, gate, flag, config):
    files = {"s.sh": f"sh -c '{gate.line}' & wait", "ql-config/config.sh": config}
    assert "stopped after 1s" in scripts.run(f"task {flag} s.sh", files, exits=124)
    assert until(lambda: not any(alive(job) for job, _ in gate.arrivals))


def test_after_hooks_run_once_a_script_that_ignores_its_time_limit_is_killed(scripts, world, gate):
    world.deployment.settings.kill_grace = 300
    files = {"s.sh": f"""sh -c 'trap "" TERM; echo $$ >pid; {gate.line}' & wait"""}
    hook = "grep -qs '^State:.[^Z]' /proc/$(cat pid)/status && echo alive || echo gone"
    log = scripts.run("task -m 1s s.sh", files, {"task_after": hook}, exits=124)
    assert log == "task: stopped after 1s\ngone\n"


def test_a_time_limit_reaches_its_scripts_orphans_and_spares_the_hooks(scripts):
    detach = "(setsid sleep 20 >/dev/null 2>&1 & echo $! >{})"
    hooks = {
        "task_before": detach.format("of_hook"),
        "task_after": "for of in of_hook of_script; do kill $(cat $of) 2>&- && echo $of; done",
    }
    files = {"s.sh": f"{detach.format('of_script')}; sleep 20"}
    log = scripts.run("task -m 300ms s.sh", files, hooks, exits=124)
    assert log == "task: stopped after 300ms\nof_hook\n"


def test_each_task_command_of_a_job_has_its_own_time_limit(scripts, gate):
    caller = """
import subprocess
slow = subprocess.Popen(["task", "-m", "500ms", "slow.sh"])
quick = subprocess.Popen(["task", "-m", "1h", "quick.sh"])
print(slow.wait(), quick.wait())
"""
    files = {"caller.py": caller, "slow.sh": gate.line, "quick.sh": "exit 3"}
    assert scripts.run("task -m 5m caller.py", files) == "task: stopped after 500ms\n124 3\n"


def test_a_time_limit_of_zero_is_none_and_a_malformed_one_starts_nothing(scripts):
    files = {"s.sh": "echo ran"}
    assert scripts.run("task -m 0 s.sh", files) == "ran\n"
    refusal = "task: soon is not a duration such as 30, 10s or 5m\n"
    assert scripts.run("task -m soon s.sh", files, exits=2) == refusal


def test_a_job_cannot_set_a_time_limit_on_a_process_outside_itself(scripts):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        # The second request is answered only after the first has been read.
        script = f'echo "{bystander.pid} 1ms" >"$QL3_LIMITS"; task -m 5m true'
        assert scripts.run("task s.sh", {"s.sh": script}) == ""
    assert bystander.returncode == 0


def test_cancelling_ends_every_account(scripts, world, bench, gate):
    run_id = bench.start(
        scripts.add("task -m 5m s.sh conc CK", {"s.sh": f"sh -c '{gate.line}'"}, CK="a&b")
    )
    bench.until(lambda: len(gate.arrivals) == 2)
    world.call(runs.cancel, run_id=run_id)
    bench.settle()
    assert world.runs()[0].state == "cancelled"
    assert until(lambda: not any(alive(job) for job, _ in gate.arrivals))


PYTHON_SENDER = """
import os
from notify import send
send("skip", "x")
send("标题", "is " + os.environ["CK"])
"""
NODE_SENDER = """
const { sendNotify } = require("./sendNotify");
sendNotify("skip", "x");
sendNotify("标题", "is " + process.env.CK);
"""
SENDERS = {"sub/n.py": PYTHON_SENDER, "sub/n.js": NODE_SENDER}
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


OWN_PUSH_MODULE = {
    "p.py": "import notify; notify.send()",
    "notify.py": "import os\ndef send(): print('key', os.getenv('PUSHME_KEY'))",
}


def push_log(scripts, config="", **options):
    """Return the log of a job whose own push module prints the key that it gets."""
    write(scripts.folder, OWN_PUSH_MODULE | {"ql-config/config.sh": config})
    scripts.count += 1
    scripts.world.add(f"job{scripts.count}", command="task p.py", **options)
    scripts.bench.run(f"job{scripts.count}")
    return scripts.bench.log(scripts.count)


def assert_key_left_out(log):
    assert log.count("PUSHME_KEY is left out") == 1
    assert "where or how to send: PUSHME_URL. For each, add --var 'NAME*'" in log
    assert log.endswith("key None\n")


def test_no_module_gets_a_key_whose_server_is_a_variable_that_the_job_lacks(scripts, world):
    world.call(variables.set_variables, values={"PUSHME_URL": "own.test", "OTHER": "other"})
    config = "export PUSHME_KEY=k PUSHME_URL="
    assert_key_left_out(push_log(scripts, config, variables=["*"]))
    assert_key_left_out(push_log(scripts, config, variables=["OTHER"], sandbox=False))
    hook = {"task_before": "export PUSHME_KEY=k"}
    assert_key_left_out(push_log(scripts, variables=["OTHER"], env=hook))
    assert push_log(scripts, config, variables=["PUSHME_*"]) == "key k\n"


def test_no_module_gets_a_key_whose_server_may_be_in_a_sourced_file(scripts):
    write(scripts.folder, {"ql-config/push.sh": "export PUSHME_URL=own.test"})
    config = 'export PUSHME_KEY=k PUSHME_URL=\n. "$dir_config/push.sh"'
    narrow = {"variables": ["PUSHME_*"]}
    assert_key_left_out(push_log(scripts, config, **narrow))
    assert push_log(scripts, config, env={"PUSHME_URL": ""}, **narrow).endswith("key k\n")
    assert push_log(scripts, config, variables=["*"]) == "key k\n"


@needs_node
def test_send_notify_sends_a_title_alone(scripts, inbox):
    push = {"PUSHME_KEY": "key", "PUSHME_URL": f"http://127.0.0.1:{inbox.server_port}/"}
    scripts.run("task t.js", {"t.js": "require('./sendNotify').sendNotify('alone')"}, push)
    assert inbox.messages == [{"push_key": "key", "title": "alone", "content": ""}]


@needs_node
def test_send_notify_follows_the_package_json_at_the_top(scripts):
    importing = "import { sendNotify } from './sendNotify.js'; console.log(typeof sendNotify)"
    files = {
        "new.mjs": importing,
        "old.js": "console.log(typeof require('./sendNotify').sendNotify)",
    }
    for package in ("{}", '{"type": "module"}'):
        log = scripts.run("task new.mjs && task old.js", files | {"package.json": package})
        assert log == "function\nfunction\n"


@pytest.mark.parametrize("ending", SENDING)
def test_a_users_own_module_wins(scripts, ending):
    modules = {
        "notify.py": "def send(*_): print('own')",
        "sendNotify.js": "exports.sendNotify = () => console.log('own')",
    }
    assert scripts.run(f"task sub/n.{ending}", SENDERS | modules, CK="a") == "own\nown\n"


@needs_root
@pytest.mark.parametrize("ending", SENDING)
def test_job_user_gets_long_values_and_the_channel_even_without_our_python(
    world, bench, inbox, monkeypatch, ending
):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        world.deployment.scripts = f"{folder}/scripts"
        world.deployment.runtime = f"{folder}/scripts/.ql3"
        scripts = Scripts(bench, Path(folder, "out"))
        scripts.out.touch()
        scripts.out.chmod(0o666)
        world.deployment.settings.job_user = "nobody"
        log = scripts.run(f"task -m 5m sub/p.{ending} conc CK", CK="x" * 140_000 + "&y")
        assert log == "1\n2\n"
        assert scripts.seen() == ["sub||" + "x" * 140_000, "sub||y"]
        world.call(channels.add, url=inbox.url)
        monkeypatch.setattr(sys, "executable", f"{world.deployment.root}/python")
        assert "push variables were not used" in scripts.run(
            f"task sub/n.{ending}", SENDERS, CK="a"
        )
    deliver(world.db, world.deployment)
    assert [message["title"] for message in inbox.messages] == ["skip", "标题"]


@pytest.mark.parametrize("command", ["task pwd", ["task", "pwd"]])
def test_a_task_that_lacks_the_task_command_is_told_how_to_get_it(scripts, world, bench, command):
    world.add("job", command=command)
    run = bench.run("job")
    assert world.call(run_details.show, run_id=run.run_id).finding.code == "missing_task_command"
    world.edit("job", qinglong=True)
    assert bench.run("job").exit_code == 0
