"""What a user keeps among the scripts, or does in config.sh and hooks, leaves `task` working."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from support.qinglong import needs_node, write

from ql3.qinglong.v2 import runtime

SHOW = 'echo "${PWD##*/} $0 $* $A"'
PYTHON_SHOW = "import os; print(os.getenv('A'), QLAPI is not None)"


class Folder:
    """A scripts folder in which `task` runs with no supervisor, which makes a case cheap."""

    def __init__(self, top):
        self.top = top
        shutil.copytree(Path(runtime.__file__).parent, top / ".ql3")
        (top / ".ql3/bin/task").chmod(0o755)
        (top / "ql-config").mkdir()
        node = os.path.dirname(shutil.which("node") or "/bin/")
        self.environment = {
            "PATH": f"{top}/.ql3/bin:{os.path.dirname(sys.executable)}:{node}:/usr/bin:/bin",
            "NODE_PATH": f"{top}/.ql3-packages/npm/node_modules",
            "LANG": "C.UTF-8",
            "QL3_LIBRARIES": os.path.dirname(msgspec.__path__[0]),
            "dir_scripts": str(top),
            "dir_config": f"{top}/ql-config",
        }

    def start(self, words, files=None, large="", **environment):
        """Write the files and start `task`. `large` is the value of the large Variable CK."""
        write(self.top, files or {})
        (self.top / ".large").write_text(f"CK={large}\0" if large else "")
        with open(self.top / ".large") as file:
            return subprocess.Popen(
                ["task", *words.split()],
                env=self.environment | {"QL3_LARGE_FD": str(file.fileno())} | environment,
                pass_fds=[file.fileno()],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                process_group=0,
            )

    def run(self, *arguments, exits=0, **options):
        """Run `task`, check its exit code, and return its output."""
        with self.start(*arguments, **options) as process:
            output, _ = process.communicate()
        assert process.returncode == exits, output
        return output


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.mark.parametrize("file", ["config.sh", "task_before.sh"])
def test_nothing_in_the_users_shell_code_derails_a_script(folder, file):
    script = {"sub/s.sh": f"false; : $UNSET; {SHOW}; task -l true"}
    for code in (
        "A=a; set -euo pipefail -aCfk -o posix",
        "A=a; cd /; shift; set -- other.py",
        "A=a; IFS=, dir_scripts=/ql/scripts dir_config=/ql/config PATH=/usr/bin:/bin",
        "declare A=a; cat() { :; }; cd() { :; }; mktemp() { :; }",
        "A=a; shopt -s expand_aliases nullglob; alias exit=false unset=false",
        "\ufeffA=a\r\n\r\nif true; then\r\n:\r\nfi\r\n",
        "\ufeffA=a",
    ):
        files = script | {f"ql-config/{file}": code}
        assert folder.run("sub/s.sh conc B 1 2 -- x", files, B="1&2") == "sub ./s.sh x a\n" * 2


def test_options_from_the_environment_do_not_reach_the_wrapper(folder):
    files = {"sub/s.sh": SHOW, "rc": "set -eu; A=a"}
    assert folder.run("sub/s.sh", files, BASH_ENV=f"{folder.top}/rc") == "sub ./s.sh  a\n"
    assert folder.run("sub/s.sh", SHELLOPTS="nounset:errexit") == "sub ./s.sh  \n"


def test_a_before_hook_cannot_end_a_python_script_or_take_its_output(folder):
    files = {"s.py": PYTHON_SHOW, "ql-config/task_after.sh": "echo after"}
    for hook, code in {"exit": 0, "set -e; false": 1, "exec >/dev/null 2>&1; exit 3": 3}.items():
        files["ql-config/task_before.sh"] = f"export A=a; cd /; {hook}"
        warning = f"task: task_before.sh exited with {code}. The script runs all the same."
        assert folder.run("s.py", files) == f"{warning}\na True\nafter\n"


def test_a_job_that_is_stopped_in_its_hook_starts_no_script(folder):
    with folder.start(
        "s.py", {"s.py": PYTHON_SHOW}, task_before="sh -c 'echo; exec sleep 9'"
    ) as job:
        job.stdout.readline()
        os.killpg(job.pid, signal.SIGTERM)
        assert "True" not in job.stdout.read()
    assert job.returncode == 128 + signal.SIGTERM


@pytest.mark.parametrize(
    ("script", "file", "code"),
    [
        ("s.py", "config.sh", "exit 3"),
        ("s.sh", "task_before.sh", "exit 3"),
        ("s.py", "task_before.py", "raise SystemExit(3)"),
        pytest.param("s.js", "task_before.js", "process.exit(3)", marks=needs_node),
    ],
)
def test_the_log_names_the_file_that_ended_a_job(folder, script, file, code):
    log = folder.run(script, {script: "ran", f"ql-config/{file}": code}, exits=3)
    assert log == f"task: the job ended in {file}, so its command did not run\n"


def test_an_after_hook_sees_the_exit_code_and_cannot_change_it(folder):
    files = {"s.sh": "exit 3", "ql-config/task_after.sh": "echo $1 $_task_exit_code; exit 0"}
    assert folder.run("s.sh", files, exits=3) == "s.sh 3\n"


def test_config_sees_the_words_and_its_functions_run_as_programs_do(folder):
    files = {"ql-config/config.sh": 'A=$3; greet() { echo "$A $1"; }', "sub/tool": "pwd"}
    assert folder.run("-l -m0 greet you", files).endswith("\ngreet you\n")
    (folder.top / "sub/tool").chmod(0o755)
    for name in ("sub/tool", "/ql/data/scripts/sub/tool"):
        assert folder.run(name) == f"{folder.top}/sub\n"
    assert "tool is no program on the job's PATH" in folder.run("tool", exits=127)


def test_a_hook_can_filter_shrink_or_unset_a_large_variable(folder):
    accounts = "&".join(["x" * 200] * 800)
    probe = """
import os, subprocess
print(len(os.getenv("CK", "")), len(subprocess.check_output('printf %s "$CK"', shell=True)))
"""
    for hook, seen in {
        "export CK=${CK#*&}; env true": (len(accounts) - 201, 0),
        'export CK=$(tr x " " <<<"$CK") A=a; env true': (len(accounts), 0),
        "declare -x CK=${CK:201}": (len(accounts) - 201, 0),
        "CK=${CK:0:200}": (200, 200),
        "unset CK": (0, 0),
    }.items():
        log = folder.run("s.py", {"s.py": probe}, accounts, task_before=hook)
        assert log == "{} {}\n".format(*seen)
    files = {"ql-config/task_before.py": "import os; os.environ['CK'] = os.environ['CK'][201:]"}
    assert folder.run("s.py", files, accounts) == f"{len(accounts) - 201} 0\n"


def test_files_named_like_libraries_harm_no_other_python_script(folder):
    names = ("json", "random", "token", "email", "socket", "subprocess", "requests", "notify")
    names += ("sitecustomize", "usercustomize")
    files = {f"{place}{name}.py": "1 / 0" for name in names for place in ("", "sub/")}
    files |= {"idna/x": "", "sub/sched.py": "print('own')"}
    files["sub/s.py"] = "import requests, ql3_api, sched; QLAPI.notify('', ''); requests.Session()"
    own, nothing_sent = folder.run("sub/s.py", files).splitlines()
    assert (own, nothing_sent.startswith("notify: ")) == ("own", True)
    files = {"other/s.py": "import requests; requests.Session()"}
    assert folder.run("python3 other/s.py", files) == ""


def test_the_users_search_paths_and_python_hooks_work_beside_ours(folder):
    files = {
        "s.py": PYTHON_SHOW,
        "site/sitecustomize.py": "print('site')",
        "ql-config/helper.py": "import os; os.environ['A'] = 'a'",
        "ql-config/task_before.py": "import helper; 1 / 0",
    }
    log = folder.run("s.py", files, task_before=f"export PYTHONPATH={folder.top}/site")
    assert log.startswith("site\ntask: task_before.py failed.")
    assert log.endswith("ZeroDivisionError: division by zero\na True\n")


@needs_node
def test_the_error_for_a_missing_module_does_not_quote_our_code(folder):
    log = folder.run("s.js", {"s.js": "require('absent')"}, exits=1)
    assert log.startswith("node:internal/")


@needs_node
def test_a_package_json_and_node_modules_at_the_top_harm_no_node_script(folder):
    files = {
        "package.json": '{"type": "module"}',
        "node_modules/own/index.js": "module.exports = 'own'",
        ".ql3-packages/npm/node_modules/dep/index.js": "module.exports = 'dep'",
        "sendNotify.js": "exports.sendNotify = 'mine'",
        "ql-config/task_before.js": "process.env.A = require('path').sep; throw 'broken'",
        "s.js": "import a from 'own'; import b from 'dep'; console.log(a, b, process.env.A)",
        "sub/package.json": "{}",
        "sub/s.js": "console.log(require('./sendNotify').sendNotify, require('dep'), !!QLAPI)",
    }
    failure = "task: task_before.js failed. The script runs all the same.\n broken\n"
    assert folder.run("s.js", files) == f"{failure}own dep /\n"
    hook = "export NODE_OPTIONS=--no-warnings NODE_PATH=/elsewhere"
    assert folder.run("sub/s.js", task_before=hook) == f"{failure}mine dep true\n"
    files = {
        "old/s.js": "#!/usr/bin/env node\nconsole.log(require('./part'), require.main === module)",
        "old/part.js": "module.exports = 'part'",
        "new/package.json": '{"type": "module"}',
        "new/s.js": "console.log(typeof require)",
    }
    assert folder.run("old/s.js", files) == f"{failure}part true\n"
    assert folder.run("new/s.js") == f"{failure}undefined\n"
    files = {
        "home/.local/lib/node_modules/global/index.js": "module.exports = 'global'",
        "home/.local/share/pnpm/global/5/node_modules/other/index.js": "module.exports = 'pnpm'",
        "new/s.js": "import a from 'global'; import b from 'other'; console.log(a, b)",
    }
    log = folder.run("new/s.js", files, HOME=f"{folder.top}/home", QL3_SANDBOXED="1")
    assert log == f"{failure}global pnpm\n"
