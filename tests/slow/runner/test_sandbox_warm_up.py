"""A supervisor that is started ahead of a due time also gets the sandbox ready, if jobs use it."""

from contextlib import suppress
from pathlib import Path

from support.runners import rig_fixture  # noqa: F401
from support.sandboxes import needs_landlock
from support.site import until

from ql3.runner.local import launches
from ql3.runner.sandbox import landlock
from ql3.runner.sandbox.confinement import Confinement

pytestmark = needs_landlock


def holds_ruleset(pid):
    with suppress(FileNotFoundError):  # A descriptor was closed meanwhile.
        return any("landlock" in str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir())
    return False


def test_the_rules_are_made_ahead_only_once_a_job_was_sandboxed(rig, monkeypatch):
    rig.runner.warm_up()
    assert rig.event(rig.start("true")).ending.state == "succeeded"
    assert not holds_ruleset(rig.supervisors[-1])

    confinement = Confinement(
        abi=landlock.abi(),
        programs=[],
        private=[],
        read=[],
        write=[],
        temporary=str(rig.folder / "temporary"),
    )
    prepare = launches.prepare
    monkeypatch.setattr(
        launches,
        "prepare",
        lambda *arguments: prepare(*arguments)._replace(confinement=confinement),
    )
    assert rig.event(rig.start("true")).ending.state == "succeeded"

    rig.runner.close()
    rig.runner.warm_up()
    until(lambda: holds_ruleset(rig.supervisors[-1]))
    assert rig.event(rig.start("true")).ending.state == "succeeded"
