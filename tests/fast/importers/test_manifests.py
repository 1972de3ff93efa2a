"""The file for `ql3 apply`: how it is read, and what applying and exporting it do."""

import json
import os

import pytest
from support.puts import written

from ql3.importers import manifest, manifest_writing
from ql3.model.errors import Invalid
from ql3.model.schedules.timing import TriggerOptions
from ql3.model.tasks.options import TaskOptions
from ql3.operations.tasks import catalog, exports, manifests, tasks, triggers

HOME = """\
name: home
timezone: Europe/Berlin
tasks:
  backup:
    command: restic backup /srv
    cron: 0 3 * * *
    misfire: fire_once
    timeout: 2h
    variables: [RESTIC_*]
  report:
    command: [echo, 龙]
    cron: ["*/5 * * * *", 0 0 * * SUN]
"""


@pytest.fixture
def read(tmp_path):
    """Return a function that saves text or bytes as a file, and reads that as a manifest."""

    def read(content, name="tasks.yaml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return manifest.read(str(tmp_path / name))

    return read


def actions(result):
    return [(change.action, change.id) for change in result.changes]


def trigger_states(world):
    views = world.call(catalog.search_triggers).items
    return {view.trigger_id: view.state for view in views}


def export(world):
    return manifest_writing.document(world.call(exports.export).items)


def test_applying_writes_only_what_differs_and_repins_what_the_file_declares(world, read):
    before = written(world)
    preview = world.call(manifests.preview, manifest=read(HOME))
    assert preview.total == 5
    assert written(world) == before
    assert world.call(manifests.apply, manifest=read(HOME)).changes == preview.changes

    before = written(world)
    assert world.call(manifests.apply, manifest=read(HOME)).status == "unchanged"
    assert written(world) == before

    on_boot = TriggerOptions(boot=True)
    world.call(triggers.add, task_id="backup", trigger_id="extra", options=on_boot)
    edited = HOME.replace("2h", "3h").replace('"*/5 * * * *", ', "")
    result = world.call(manifests.apply, manifest=read(edited))
    assert actions(result) == [("update", "backup"), ("repin", "backup:1"), ("remove", "report:1")]
    assert result.changes[0].fields == ["timeout"]
    assert result.stale == ["extra"]


def test_leaving_out_enabled_keeps_the_stored_state(world, read):
    world.call(manifests.apply, manifest=read(HOME))
    world.call(tasks.disable, task_id="report")
    world.call(triggers.disable, trigger_id="backup")
    assert world.call(manifests.apply, manifest=read(HOME)).status == "unchanged"
    world.call(manifests.apply, manifest=read(HOME + "    enabled: yes\n"))
    assert list(trigger_states(world).values()) == ["disabled", "active", "active"]


def test_pruning_archives_only_tasks_from_a_file_of_the_same_name(world, read):
    world.add("typed")
    world.call(manifests.apply, manifest=read("name: work\ntasks: {mail: {command: fetchmail}}"))
    world.call(manifests.apply, manifest=read(HOME))
    without_report, _, _ = HOME.partition("  report:")
    shorter = read(without_report, "moved.yaml")
    assert world.call(manifests.apply, manifest=shorter).status == "unchanged"
    pruned = world.call(manifests.apply, manifest=shorter, prune=True)
    assert actions(pruned) == [("archive", "report")]
    world.call(manifests.apply, manifest=read(HOME))
    assert world.call(catalog.show_task, task_id="report").state == "active"


def test_one_bad_task_keeps_the_whole_file_from_being_written(world, read):
    before = written(world)
    for content, message in (
        (HOME.replace("0 0 * * SUN", "0 24 * * SUN"), "tasks.report: expression: hour field"),
        (HOME.replace("timezone: Europe/Berlin", ""), "tasks.backup: timezone is missing"),
        (HOME.replace("0 3 * * *", "'@dayly'"), "or one of @yearly, "),
        (HOME + "    after: absent\n", "no Task absent"),
        (HOME + "    triggers: {'backup:1': {boot: yes}}\n", "two Tasks have a Trigger backup:1"),
    ):
        with pytest.raises(Invalid, match=message):
            world.call(manifests.apply, manifest=read(content))
    assert written(world) == before


def test_an_export_changes_nothing_here_and_rebuilds_the_same_tasks_elsewhere(
    world, new_world, read
):
    world.call(manifests.apply, manifest=read(HOME))
    yaml_pitfalls = {"A": "no", "B": "010", "C": "", "D": "null", "E": " a: #b\n", "F": "!x"}
    world.add(
        "no",
        command="! test -e x\n\tdate",
        shell="/bin/bash",
        env=yaml_pitfalls,
        cwd="/srv",
        retries=2,
        overlap="allow",
    )
    world.add(
        "010",
        "0 1 * * *",
        every=["90m"],
        boot=True,
        after=["no"],
        labels={"1": "2"},
        secrets={"K": "TOKEN"},
    )
    world.add(
        "null",
        "0 1 * * *",
        enabled=False,
        name="yes",
        description="1.0",
        command=["/bin/echo", "", "~"],
    )
    world.call(triggers.disable, trigger_id="report:1")
    options = TriggerOptions(cron=["0 9 * * *"], timezone="+08:00")
    world.call(triggers.add, task_id="backup", options=options)
    world.call(triggers.add, task_id="no", trigger_id="named", options=options)

    document = export(world)
    from_yaml = read(manifest_writing.to_yaml(document))
    from_json = read(json.dumps(document), "tasks.json")
    assert world.call(manifests.preview, manifest=from_yaml).changes == []
    assert world.call(manifests.preview, manifest=from_json).changes == []
    other = new_world()
    other.call(manifests.apply, manifest=from_json)
    rebuilt = export(other)
    other.close()
    assert rebuilt == document


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + HOME.replace("\n", "\r\n"),
        "---\n# Mine\n" + HOME.replace("2h", "2h  # or less") + "...\n",
        HOME.replace("timezone", "TZ").replace("misfire: fire_once", "Misfire: FIRE_ONCE"),
        HOME.replace(
            "variables: [RESTIC_*]", "var: RESTIC_*\n    user:\n    node: null\n    delay: ~"
        ),
        "x-slow: &slow {timeout: 2h, command: other}\n" + HOME.replace("timeout: 2h", "<<: *slow"),
    ],
    ids=["Notepad", "markers and comments", "other spellings", "empty values", "anchors"],
)
def test_a_file_means_the_same_however_it_was_saved(read, saved):
    assert read(saved) == read(HOME)


def test_scalars_stay_as_typed_and_directories_are_relative_to_the_file(read, tmp_path):
    declared = read("""tasks:
      no:
        command: true
        env: {A: no, B: 010, C: 1.10, D: 12:30, E: null}
        retries: 3
        enabled: off
        cwd: sub
      010: {command: [sleep, 1e3], cwd: ~}""")
    env = {"A": "no", "B": "010", "C": "1.10", "D": "12:30", "E": "null"}
    assert declared.tasks == {
        "no": TaskOptions(
            command="true", env=env, retries=3, enabled=False, cwd=str(tmp_path / "sub")
        ),
        "010": TaskOptions(command=["sleep", "1e3"], cwd=os.path.expanduser("~")),
    }


def alias_bomb():
    """Return a few lines of YAML in which each anchor holds the one before it nine times."""
    lines = ["x-0: &a0 [x]\n"]
    for level in range(1, 12):
        aliases = f"*a{level - 1}, " * 9
        lines.append(f"x-{level}: &a{level} [{aliases}]\n")
    return "".join(lines)


REFUSED = {
    "empty": ("", "expected `tasks:`"),
    "UTF-16": (HOME.encode("utf-16"), "save it as UTF-8"),
    "GBK": (HOME.encode("gbk"), "line 11 is not UTF-8; save the file as UTF-8"),
    "merge conflict": (
        "tasks:\n<<<<<<< HEAD\n  a: {command: x}\n=======\n  a: {command: y}\n>>>>>>> pr\n",
        ":2: a merge conflict begins here",
    ),
    "tabs": (HOME.replace("    ", "\t"), ":5: .*indent with spaces"),
    "no-break space": (HOME.replace("name: ", "name:\xa0"), r":1: U\+00A0"),
    "fence": (f"```yaml\n{HOME}```\n", ":1: .*Markdown"),
    "bare star": (HOME.replace("0 3 * * *", "*/5 * * * *"), ":6: .*quotes"),
    "bare bang": (HOME.replace("restic backup", "! restic backup"), ":5: .*quotes"),
    "tag": (HOME + "    env: {TOKEN: !secret token}\n", ":13: .*quotes"),
    "twice": (HOME.replace("report", "backup"), ":10: backup appears twice"),
    "two documents": (f"{HOME}---\n{HOME}", "several YAML documents"),
    "typo": (
        HOME.replace("timeout", "timout"),
        "tasks.backup: unknown key timout; did you mean timeout",
    ),
    "choice": (HOME.replace("fire_once", "once"), "misfire: .*use fire_once or skip"),
    "switch": ("tasks: {a: {command: x, enabled: maybe}}", "enabled: expected true or false"),
    "number": ("tasks: {a: {command: x, retries: many}}", "retries: expected a whole number"),
    "pair without =": ("tasks: {a: {command: x, env: [A 1]}}", "env: expected names with their"),
    "mapping as argument": ("tasks: {a: {command: [x, {y: z}]}}", r"command\[1\]: expected text"),
    "alias bomb": (alias_bomb(), "aliases expanded"),
    "recursive alias": ("tasks: &a {job: *a}", ":1"),
    "deep": ("[" * 10_000, "nest"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(read, content, message):
    with pytest.raises(Invalid, match=f"tasks.yaml.*{message}"):
        read(content)


@pytest.mark.parametrize(
    "content", ['{"tasks": {},}', '{"tasks": {}, "tasks": {}}', "[" * 100_000], ids=range(3)
)
def test_broken_json_is_refused(read, content):
    with pytest.raises(Invalid, match=r"tasks.json(:1: Exp|:1: tasks appears twice|: .*nest)"):
        read(content, "tasks.json")


def test_thousands_of_tasks_are_written_audited_and_exported_whole(world, read):
    count = 2100
    entries = {}
    for number in range(count):
        hours, minute = divmod(number, 60)
        cron = f"{minute} {hours % 24} * * *"
        entries[f"t{number}"] = {"command": f"echo {number}\n", "cron": cron}
    declared = read(json.dumps({"timezone": "UTC", "tasks": entries}), "many.json")
    assert world.call(manifests.apply, manifest=declared).total == 2 * count

    scheduled = world.db.value("SELECT count(*) FROM triggers WHERE next_at_ms IS NOT NULL")
    assert scheduled == count
    audited = world.db.value(
        "SELECT count(*) FROM audit WHERE operation IN ('task.create', 'trigger.create')"
    )
    assert audited == 2 * count

    full = manifest_writing.document(
        exports.Declared(task_id=task_id, options=options)
        for task_id, options in declared.tasks.items()
    )
    assert read(manifest_writing.to_yaml(full)).tasks == declared.tasks


@pytest.mark.parametrize("timeout", ["2h", "3h"])
def test_pruning_removes_a_named_trigger_that_left_the_file_and_a_revert_brings_it_back(
    world, read, timeout
):
    named_trigger = "\n    triggers: {noon: {cron: 0 12 * * *}}"
    earlier = read(HOME.replace("timeout: 2h", f"timeout: {timeout}{named_trigger}"))
    world.call(manifests.apply, manifest=earlier)
    before = trigger_states(world)

    result = world.call(manifests.apply, manifest=read(HOME), prune=True)
    assert actions(result)[-1] == ("remove", "noon")
    assert result.stale == []
    assert not any("noon" in warning for warning in result.warnings)
    assert "noon" not in trigger_states(world)
    assert world.call(manifests.preview, manifest=read(HOME), prune=True).changes == []

    world.call(manifests.apply, manifest=earlier, prune=True)
    assert trigger_states(world) == before
