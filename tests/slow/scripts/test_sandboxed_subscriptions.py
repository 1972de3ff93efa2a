"""What a subscription's scripts can do in the sandbox, and what they cannot do to its pull."""

import json

import pytest
from support.qinglong import write
from support.repositories import Repository, hosting

from ql3.runner.sandbox import landlock

pytestmark = pytest.mark.skipif(not landlock.abi(), reason="this kernel has no Landlock")

CONFIG = """
export SIGN_WORD='mine' BANK=decoy
export SIGN_DAY=$(date)
"""
SCRIPT = r"""# cron: 0 0 29 2 *
import json, os, sys
import notify, o_r.helper

def attempt(path, mode):
    try:
        open(path, mode).close()
    except PermissionError:
        return "denied"
    return "allowed"

top = os.environ["dir_scripts"]
open("state", "a").write("x")
open(os.path.expanduser("~/.gitconfig"), "w").write("[broken")
print(json.dumps({
    "notify": notify.WHOSE,
    "values": [os.getenv(name) for name in ("SIGN_WORD", "SIGN_DAY", "BANK", "HOOK")],
    "config": attempt(f"{top}/ql-config/config.sh", "r"),
    "hook": attempt(f"{top}/ql-config/task_before.sh", "a"),
    "record": attempt(f"{top}/.ql3-pulls/o_r/written.json", "a"),
    "loose": attempt(f"{top}/requests.py", "r"),
    "requests": __import__("requests").__name__,
}))
"""
OVERREACHING_HOOK = """task python3 -c '
import ql3_api
for name in ("notify.py", "raw_other.py", "o_r"):
    print("code", ql3_api.call("placePulledFile", {"name": name, "content": "eA=="})["code"])
'"""


def test_a_limited_subscription_works_and_keeps_to_its_share(site, tmp_path):
    site.ql3("init")
    scripts = site.root / "scripts"
    users_files = {
        "ql-config/config.sh": CONFIG,
        "ql-config/task_before.sh": "export HOOK=ran",
        "notify.py": "WHOSE = 'the user'",
        "requests.py": "raise SystemExit('this is not for a subscription')",
    }
    write(scripts, users_files)
    Repository(tmp_path / "hosted/o/r").commit({"a.py": SCRIPT, "helper.py": ""})
    with hosting(tmp_path / "hosted") as host:
        site.ql3("subscription", "add", f"{host.url}/o/r", "--var", "SIGN_*")
        note, report = site.ql3("task", "run", "o_r/a.py", "--wait").stdout.splitlines()
        # git would refuse to start with the script's .gitconfig.
        site.ql3("subscription", "edit", "o_r", "--after", OVERREACHING_HOOK)
        log = site.ql3("subscription", "pull", "o_r").stdout

    assert note.startswith("ql3: line 3 of config.sh is left out")
    assert json.loads(report) == {
        "notify": "the user",
        "values": ["mine", None, None, "ran"],
        "config": "denied",
        "hook": "denied",
        "record": "denied",
        "loose": "denied",
        "requests": "requests",
    }
    assert (scripts / "o_r/state").read_text() == "x"
    assert log.count("code 400") == 3
    assert (scripts / "notify.py").read_text() == users_files["notify.py"]
    assert not (scripts / "raw_other.py").exists()
