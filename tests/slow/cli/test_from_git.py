"""Plays the page on Tasks from git, with its files and commands, on a real server and real git."""

import re
import subprocess
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest
from support.served import Served
from support.site import BIN

from ql3.operations.tasks import catalog

PAGE = (Path(__file__).parents[3] / "docs/how-to/from-git.md").read_text()
STAGES = ("staging", "production")
PULL_REQUEST = "On a pull request"
MERGE = "After the merge"


def commands(heading):
    """Return the shell block under one of the page's headings."""
    return re.search(rf"^## {heading}\n.*?^```sh\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)[1]


class Team:
    """A server, a repository with the page's files, and a CI that has only tokens."""

    def __init__(self, site, served):
        self.site = site
        self.served = served
        self.work = site.folder / "work"
        self._job_numbers = count()
        self._environment = {
            "PATH": f"{BIN}:{site.environment['PATH']}",
            "HOME": str(site.folder),
            "TZ": "UTC",
        }
        self._tokens = {}
        for stage in STAGES:
            printed = self.shell(commands("Set up"), QL3_ROOT=str(site.root), STAGE=stage)
            self._tokens[stage] = re.findall(r"ql3c_\S+", printed)

        self.shell(
            """
            git config --global user.name Ada
            git config --global user.email ada@example.org
            git init --bare --initial-branch main origin
            git clone origin work
            mkdir work/jobs
            """
        )
        for text in re.findall(r"^```yaml\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL):
            (self.work / text.splitlines()[0].removeprefix("# ")).write_text(text)
        self.git("git add jobs; git commit -m 'Add the jobs'; git push -u origin HEAD:main")

    def shell(self, script, folder=None, code=0, **variables):
        """Run a script, require an exit code, and return all that it printed."""
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=folder or self.site.folder,
            env=self._environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=120,
        )
        assert done.returncode == code, done.stdout
        assert "Traceback" not in done.stdout
        return done.stdout

    def git(self, script):
        self.shell(script, self.work)

    def propose(self, old, new):
        """Push the branch `proposal`, which replaces some of main's base file."""
        self.git("git switch --force-create proposal main")
        base = self.work / "jobs/base.yaml"
        text, replaced = re.subn(old, new, base.read_text(), flags=re.DOTALL)
        assert replaced == 1
        base.write_text(text)
        self.git("git commit -am Propose; git push --force origin proposal; git switch main")

    def ci(self, heading, stage="production", code=0):
        """Run a section's commands in a fresh checkout, with the token that it calls for."""
        checkout = self.site.folder / f"job-{next(self._job_numbers)}"
        branch = "proposal" if heading == PULL_REQUEST else "main"
        self.shell(f"git clone --branch {branch} origin {checkout.name}")
        check_token, apply_token = self._tokens[stage]
        return self.shell(
            commands(heading),
            checkout,
            code,
            STAGE=stage,
            QL3_PROJECT=stage,
            QL3_SERVER=self.served.url,
            QL3_TOKEN=apply_token if heading == MERGE else check_token,
        )

    def firing(self, stage="production"):
        """Return the cron line of each Trigger that has a next time."""
        views = self.served.console(catalog.search_triggers, project_id=stage).items
        return {view.task_id: view.spec.config["expression"] for view in views if view.next_at_ms}


@pytest.fixture
def team(site):
    with closing(Served(site)) as served:
        yield Team(site, served)


def test_the_workflow_from_a_pull_request_to_its_revert(team):
    for stage in STAGES:
        team.ci(MERGE, stage)
    first = {"report": "0 6 * * *", "cleanup": "30 3 * * *"}
    assert team.firing() == first
    assert team.firing("staging") == {"cleanup": "30 3 * * *"}

    team.propose("timeout", "timeuot")
    assert "jobs/base.yaml:10:" in team.ci(PULL_REQUEST, code=1)
    team.propose("sandbox: true", "sandbox: false")
    assert "Needs an owner" in team.ci(PULL_REQUEST, code=1)

    team.propose(r"0 6 \* \* \*.*", "0 7 * * *\n    timeout: 1h\n")
    plan = team.ci(PULL_REQUEST)
    assert "0 6 * * * → 0 7 * * *" in plan
    assert "Needs an admin: cleanup" in plan
    assert team.firing() == first

    team.git("git merge --no-ff --no-edit proposal; git push")
    team.ci(MERGE)
    assert team.firing() == {"report": "0 7 * * *"}

    team.site.ql3("--project", "production", "trigger", "disable", "report")
    team.site.ql3("--project", "production", "task", "add", "by-hand", "--", "true")
    drift = team.ci("Drift", code=1)
    assert "report:1" in drift
    assert "Tasks that no file manages: by-hand" in drift
    assert team.firing() == {}
    team.ci(MERGE)
    assert team.firing() == {"report": "0 7 * * *"}
    assert "Nothing to change" in team.ci("Drift")

    team.git(commands("Roll back"))
    assert "cleanup continues the history" in team.ci(MERGE)
    assert team.firing() == first
    for stage in STAGES:
        team.ci("Drift", stage)
