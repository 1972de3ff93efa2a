"""The commands that ql3 suggests work when they are pasted."""

import re
import shlex


def test_a_remedy_names_the_project_that_it_is_about(site):
    site.ql3("init")
    site.ql3("project", "add", "other")
    site.ql3("--project", "other", "task", "add", "job", "--", "echo oops; exit 1")
    site.ql3("--project", "other", "task", "run", "job", "--wait", code=1)
    report = site.ql3("--project", "other", "status", code=1).stdout
    remedy = re.search(r"→ ql3 (.*run logs.*)", report).group(1)
    assert site.ql3(*shlex.split(remedy)).stdout == "oops\n"
    refusal = site.ql3("--project", "other", "why", "nothing", code=1).stderr
    assert "`ql3 --project other task list`" in refusal
