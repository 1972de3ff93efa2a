"""Private, shared and unmasked Variables, from the command line to a real job."""

import os
import pty
import subprocess

from support.qinglong import write
from support.site import BIN

SCRIPT = """import os
names = ["BACKUP", "COOKIE", "LATER", "REGION"]
print([name for name in names if name in os.environ])
print(sorted(row["name"] for row in QLAPI.getEnvs({"searchValue": ""})["data"]))
print(os.environ["COOKIE"], os.environ["REGION"])
"""


def at_terminal(site, *arguments, typed):
    """Run a command with a terminal on which some answers wait."""
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, typed.encode())
        subprocess.run(
            [BIN / "ql3", *arguments],
            stdin=terminal,
            stdout=subprocess.DEVNULL,
            stderr=terminal,
            env=site.environment,
            timeout=60,
            check=True,
        )
    finally:
        os.close(keyboard)
        os.close(terminal)


def test_the_environment_and_qlapi_give_a_wildcard_job_the_same_variables(site):
    site.ql3("init")
    write(site.root / "scripts", {"tools/a.py": SCRIPT})
    site.ql3("var", "import", "-", stdin="BACKUP=backup-secret\nCOOKIE=cookie-secret\n")
    at_terminal(site, "task", "add", "job", "--", "task tools/a.py", typed="some\nn\ny\n")
    site.ql3("var", "set", "REGION", "--shared", "--no-mask", stdin="eu-central")
    told = site.ql3("var", "set", "LATER", stdin="later-secret").stderr
    assert "ql3 var mark LATER --shared" in told

    environment, api, values = site.ql3("task", "run", "job", "--wait").stdout.splitlines()
    assert environment == api == "['COOKIE', 'REGION']"
    assert "cookie-secret" not in values
    assert "eu-central" in values
