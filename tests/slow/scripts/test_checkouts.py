"""What a subscription's scripts find of QingLong's folders, and how they take turns with pulls."""

import os
import shutil

import pytest
from support.qinglong import write
from support.repositories import Repository
from support.site import until

from ql3.runner.sandbox import landlock

pytestmark = pytest.mark.skipif(not landlock.abi(), reason="this kernel has no Landlock")

NEVER_SOON = "# cron: 0 0 29 2 *\n"
LOOK_AROUND = r"""
set -euo pipefail
touch "$QL_DIR/shell/env.sh" "$dir_log/own.log"
[[ $dir_repo == "$QL_DIR/data/repo" && $dir_data/scripts -ef $dir_scripts ]]
find "$dir_repo" -type d -iname 'O_*' -printf '%f\n'
"$dir_repo/o_r/bin/tool"
ls -A "$dir_repo/o_r"
for path in .ql3-checkouts/o_other/secret .ql3-pulls/o_r/checkout; do
    cat "$dir_scripts/$path" 2>/dev/null || echo denied
done
[[ -f notify.py && -f sendNotify.js ]]
python3 -c 'from notify import send; print(send.__code__.co_filename.split("/")[-3])'
"""
OUTLAST_A_PULL = """
echo kept >token
until [[ -e go ]]; do sleep 0.02; done
. ./helper.sh
cat "$dir_repo/o_r/version"
sleep 5 >/dev/null 2>&1 &
"""


def test_a_script_has_its_checkout_and_one_version_from_start_to_end(site, tmp_path):
    site.ql3("init")
    scripts = site.root / "scripts"
    write(scripts, {".ql3-pulls/o_other/ql/data/repo/o_other/secret": "theirs"})
    (scripts / ".ql3-checkouts").mkdir()
    (scripts / ".ql3-checkouts/o_other").symlink_to("../.ql3-pulls/o_other/ql/data/repo/o_other")
    repository = Repository(tmp_path / "o/r")
    write(repository.path, {"bin/tool": "#!/bin/sh\necho tool"})
    (repository.path / "bin/tool").chmod(0o755)
    repository.commit(
        {
            "look.sh": NEVER_SOON + LOOK_AROUND,
            "long.sh": NEVER_SOON + OUTLAST_A_PULL,
            "helper.sh": NEVER_SOON + "echo old # /ql/data/config/auth.json",
            "version": "old\n",
        }
    )

    def run(task_id, code=0):
        return site.ql3("task", "run", task_id, "--wait", code=code).stdout

    def log(run_id):
        return site.ql3("run", "logs", run_id).stdout

    site.serve()
    first_pull = site.ql3("subscription", "add", repository.path, "--extensions", "sh").stdout
    assert "login files and database: o_r/helper.sh:2. Use QLAPI" in first_pull
    assert run("o_r/look.sh").split() == [
        *("o_r", "tool"),
        *("bin", "helper.sh", "long.sh", "look.sh", "version"),
        *("denied", "denied", ".ql3"),
    ]

    long_run = site.json("task", "run", "o_r/long.sh")["runId"]
    until((scripts / "o_r/token").exists)
    repository.commit({"helper.sh": "echo new", "version": "new\n", "bin/tool": None})
    pull = site.json("task", "run", "subscription:o_r")["runId"]
    until(lambda: "before any file changes: o_r/long.sh." in log(pull))
    (scripts / "o_r/go").touch()
    assert site.finished(pull)["state"] == "succeeded"
    assert log(long_run).split() == ["old", "old"]
    assert (scripts / "o_r/token").read_text() == "kept\n"

    # The links are relative, so a copy elsewhere is whole.
    copied = shutil.copytree(scripts, tmp_path / "moved", symlinks=True)
    checkout = (copied / ".ql3-checkouts/o_r").resolve()
    assert checkout.is_relative_to(copied)
    assert sorted(os.listdir(checkout)) == ["helper.sh", "long.sh", "look.sh", "version"]

    (scripts / ".ql3-pulls/o_r/unfinished").touch()
    assert "ql3 subscription pull o_r" in run("o_r/helper.sh", code=1)
    site.ql3("subscription", "pull", "o_r")
    assert run("o_r/helper.sh") == "new\n"

    site.ql3("subscription", "remove", "o_r", "--with-tasks")
    assert os.listdir(scripts / ".ql3-checkouts") == ["o_other"]
    assert not (scripts / ".ql3-pulls/o_r/ql").exists()
    assert (scripts / "o_r/token").exists()


def test_a_job_that_task_does_not_start_sees_one_version_too(site, tmp_path):
    site.ql3("init")
    folder = site.root / "scripts/o_r"
    repository = Repository(tmp_path / "o/r")
    script = "touch started; until [ -e go ]; do sleep 0.02; done; . ./helper.sh; exit 3"
    repository.commit({"long.sh": script, "helper.sh": "echo old"})
    site.serve()
    site.ql3("subscription", "add", repository.path, "--extensions", "sh", "--no-add")
    site.ql3("task", "add", "mine", "--cwd", "scripts:o_r", "--", "sh", "long.sh")

    def log(run_id):
        return site.ql3("run", "logs", run_id).stdout

    long_run = site.json("task", "run", "mine")["runId"]
    until((folder / "started").exists)
    repository.commit({"helper.sh": "echo new"})
    pull = site.json("task", "run", "subscription:o_r")["runId"]
    until(lambda: "before any file changes: mine." in log(pull))
    (folder / "go").touch()
    assert site.finished(pull)["state"] == "succeeded"
    assert log(long_run) == "old\n"
    assert site.ql3("task", "run", "mine", "--wait", code=3).stdout == "new\n"
