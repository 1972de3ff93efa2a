"""Several files and folders as one manifest: what overrides what, and the name of the whole."""

import os

import msgspec
import pytest
from support.jobs import one_database
from support.manifest_files import errors_of, save

from ql3.importers import documents, manifest, manifest_drafts, yaml_documents
from ql3.importers.manifest_reports import InvalidManifest
from ql3.model.errors import Invalid
from ql3.operations.tasks import manifests

BASE = """\
name: app
timezone: Europe/Berlin
locks: {db: 2, disk: 1}
blackouts:
  patching: {cron: 0 2 * * SUN, lasting: 3h, labels: {tier: db, old: x}}
tasks:
  sync:
    command: sync
    shell: /bin/bash
    cron: 0 3 * * *
    retry-delay: 1m
    timeout: 1h
    cwd: work
    env: {A: base, B: base, C: base}
    variables: [ONE, TWO]
    triggers:
      noon: {cron: 0 12 * * *, misfire: fire_once}
      night: {cron: 0 0 * * *}
  mail: {command: mail, after: sync}
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def overridden(overlay):
    save({"base/a.yaml": BASE, "prod/a.yaml": overlay})
    return manifest.read("base", "prod")


def plain(options):
    return msgspec.to_builtins(options)


def zones(*paths):
    return {task_id: task.timezone for task_id, task in manifest.read(*paths).tasks.items()}


def test_mappings_merge_the_rest_replaces_and_null_takes_away(tmp_path):
    declared = overridden("""\
locks: {db: 4, disk: null}
blackouts: {patching: {Lasting: 1h, label: {old: null}}}
tasks:
  sync:
    RETRY_DELAY: 5m
    timeout: null
    env: {A: prod, B: null, D: ""}
    var: THREE
    triggers: {noon: {every: 2h}, night: null}
  mail: null
  new: {command: new, cwd: work}
""")
    assert plain(declared.tasks) == {
        "sync": {
            "command": "sync",
            "shell": "/bin/bash",
            "cron": ["0 3 * * *"],
            "timezone": "Europe/Berlin",
            "retryDelay": "5m",
            "cwd": str(tmp_path / "base/work"),
            "env": {"A": "prod", "C": "base", "D": ""},
            "variables": ["THREE"],
            "triggers": {"noon": {"every": ["2h"], "misfire": "fire_once"}},
        },
        "new": {"command": "new", "cwd": str(tmp_path / "prod/work"), "timezone": "Europe/Berlin"},
    }
    assert {name: lock.slots for name, lock in declared.locks.items()} == {"db": 4}
    patching = declared.blackouts["patching"]
    assert (patching.cron, patching.lasting, patching.labels) == (
        "0 2 * * SUN",
        "1h",
        {"tier": "db"},
    )


@pytest.mark.parametrize(
    "overlay",
    ["", "# later\n", "tasks:\n", "locks:\ntasks:\n  sync:\n", "tasks:\n  sync:\n    env:\n"],
)
def test_an_overlay_whose_lines_are_commented_out_takes_nothing_away(overlay):
    declared = overridden(overlay)
    alone = manifest.read("base")
    assert (declared.tasks, declared.locks) == (alone.tasks, alone.locks)


def test_an_override_leaves_the_other_users_of_an_anchor_alone():
    base = "x-a: &a {command: a, env: {A: 1}}\ntasks: {one: *a, two: *a}"
    save({"a.yaml": base, "b.json": '{"$schema": "s", "tasks": {"one": {"env": ["A=null"]}}}'})
    tasks = manifest.read("a.yaml", "b.json").tasks
    assert (tasks["one"].env, tasks["two"].env) == ({"A": "null"}, {"A": "1"})


@pytest.mark.parametrize(
    ("task_id", "override", "kept", "gone"),
    [
        ("sync", "every: 1h", {"every"}, {"cron"}),
        ("sync", "every: 1h, cron: 0 4 * * *", {"every", "cron"}, set()),
        ("sync", "boot: true", {"boot", "cron"}, set()),
        ("sync", "after: other, cron: null", {"after"}, {"cron"}),
        ("sync", "command: [sync, now]", {"command"}, {"shell"}),
        ("mail", "afterAll: [sync, other]", {"afterAll"}, {"after"}),
    ],
)
def test_a_key_replaces_those_that_it_stands_in_for(task_id, override, kept, gone):
    options = plain(overridden(f"tasks: {{{task_id}: {{{override}}}}}").tasks[task_id])
    assert options.keys() & (kept | gone) == kept


@pytest.mark.parametrize(
    ("overlay", "error"),
    [
        ("tasks:\n  sync:\n    after: x", ":3: tasks.sync: an earlier file states cron"),
        ("tasks:\n  mail:\n    every: 1h", ":3: tasks.mail: an earlier file states after"),
        ("tasks:\n  snyc: null", ":2: tasks.snyc: null takes away"),
        ("tasks:\n  snyc: {timeout: 1h}", ":2: tasks.snyc: command is missing"),
        ("tasks:\n  sync:\n    triggers: {non: ~}", ":3: tasks.sync: null takes away"),
        ("tasks: null", ":1: tasks must map"),
        ("timezone: UTC\ntasks: {new: {command: a}}", ":1: this would also move the Tasks of base"),
    ],
)
def test_an_override_that_is_in_doubt_is_refused(overlay, error):
    save({"base/a.yaml": BASE, "prod.yaml": overlay})
    (found,) = errors_of("base", "prod.yaml")
    assert found.startswith(f"prod.yaml{error}")


def test_a_later_path_moves_the_zone_of_all_that_states_none():
    declared = overridden("timezone: Asia/Tokyo\ntasks: {mail: {tz: UTC}, new: {command: a}}")
    assert zones("base", "prod") == {"sync": "Asia/Tokyo", "mail": "UTC", "new": "Asia/Tokyo"}
    assert declared.blackouts["patching"].timezone == "Asia/Tokyo"


def test_the_files_of_a_folder_share_one_zone_or_keep_their_own():
    save({"d/a.yaml": "tasks: {a: {command: a, cron: 0 1 * * *}}", "d/z.yaml": "timezone: UTC"})
    assert zones("d") == {"a": "UTC"}

    save({"d/b.yaml": "timezone: Asia/Tokyo\ntasks: {b: {command: b}}"})
    missing, idle = errors_of("d")
    assert missing.startswith("d/a.yaml:1: tasks.a: timezone is missing")
    assert idle.startswith("d/z.yaml:1: the files of this folder state different zones")

    save(
        {"d/a.yaml": "timezone: UTC\ntasks: {a: {command: a}}", "d/z.yaml": "", "o.yml": "tz: +01"}
    )
    assert zones("d") == {"a": "UTC", "b": "Asia/Tokyo"}
    assert zones("d", "o.yml") == {"a": "+01:00", "b": "+01:00"}


def test_a_folder_gives_its_own_manifests_in_the_order_of_their_names():
    litter = [
        ".h.yaml",
        "a.yaml~",
        "#a.yaml#",
        "a.yaml.bak",
        "README.md",
        "sub/x.yaml",
        ".git/x.yml",
    ]
    save({f"d/{name}": "[" for name in litter})
    save({"d/10.YAML": "tasks: {a: {command: a, nice: 1}}", "d/20.Json": "", "far.yml": ""})
    save({"d/30.yml": "tasks: {a: {nice: 3}}"})
    os.symlink("../far.yml", "d/40.yaml")
    os.symlink("nobody@host.1", "d/.#10.YAML")
    reading = manifest.Reading(("d",), now_ms=0)
    assert [file.path for file in reading.files] == [
        "d/10.YAML",
        "d/20.Json",
        "d/30.yml",
        "d/40.yaml",
    ]
    assert reading.manifest().tasks["a"].nice == 3
    assert list(reading.remarks().lines()) == [
        "d/sub: this subfolder is not read; name it too",
        "d/20.Json: the file is empty",
        "d/40.yaml: the file is empty",
    ]


def test_a_folder_with_an_accident_is_refused():
    save({"d/a.yaml": "name: one\ntasks:\n  job: {command: a}", "empty/notes.txt": ""})
    save({"d/b.yaml": "name: two\ntasks:\n\n  job: {command: b}", "blank/a.yaml": "# none"})
    os.symlink("gone", "d/c.yaml")
    os.mkfifo("d/d.yaml")
    assert [error.partition(";")[0] for error in errors_of("d")] == [
        "d/b.yaml:1: d/a.yaml has the name one",
        "d/b.yaml:4: tasks.job: d/a.yaml has a Task with this id and a command too",
        "d/c.yaml: cannot be read: No such file or directory",
        "d/d.yaml: this is no regular file",
    ]
    assert manifest.read("d/a.yaml", "d/b.yaml").tasks["job"].command == "b"
    assert "empty: the folder holds no .yaml" in errors_of("d/a.yaml", "empty")[0]
    assert "expected `tasks:`" in errors_of("blank")[0]
    assert "comes already as d/a.yaml" in errors_of("d", "./d/a.yaml")[0]


def pruned(world, *paths):
    """Apply some paths with --prune, and return what changed."""
    result = world.call(manifests.apply, manifest=manifest.read(*paths), prune=True)
    return [(change.action, change.id) for change in result.changes]


def test_a_name_holds_however_the_files_are_given(world):
    save({"d/a.yaml": "name: app\ntasks: {a: {command: a}}"})
    save({"d/b.yaml": "tasks: {b: {command: b}}", "d/c.yaml": "tasks: {c: {command: c}}"})
    pruned(world, "d/a.yaml", "d/b.yaml", "d/c.yaml")

    os.remove("d/c.yaml")  # The shell's d/* now gives one path fewer.
    shorter = manifest.read("d/a.yaml", "d/b.yaml")
    assert not world.call(manifests.preview, manifest=shorter, prune=True).is_as_stated
    assert pruned(world, "d/a.yaml", "d/b.yaml") == [("archive", "c")]
    assert pruned(world, "d") == []


@one_database
@pytest.mark.parametrize("header", ["name: app", "timezone: UTC"])
def test_a_file_without_the_name_prunes_none_of_its_folder(world, header):
    save({"d/a.yaml": "tasks: {a: {command: a}}", "d/b.yaml": "tasks: {b: {command: b}}"})
    save({"d/header.yaml": header})
    pruned(world, "d")
    assert pruned(world, "d/a.yaml") == []
    assert "tasks must map" in errors_of("d/header.yaml")[0]
    os.remove("d/b.yaml")
    assert pruned(world, "./d/") == [("archive", "b")]


@one_database
def test_several_paths_need_a_name_to_prune(world):
    save({"a.yaml": "tasks: {a: {command: a}}", "b.yaml": "tasks: {b: {command: b}}"})
    assert world.call(manifests.apply, manifest=manifest.read("a.yaml", "b.yaml")).total == 2
    with pytest.raises(Invalid, match="give it a `name`"):
        pruned(world, "a.yaml", "b.yaml")


def test_the_last_name_holds():
    assert overridden("").name == "app"
    assert overridden("name: prod").name == "prod"
    assert overridden("name: null").name is None


@pytest.mark.parametrize("suffix", ["yaml", "json"])
@pytest.mark.parametrize(
    ("module", "limit", "value"),
    [(documents, "MAX_SIZE", 150), (documents, "MAX_VALUES", 8), (manifest_drafts, "MAX_TASKS", 2)],
)
def test_the_limits_hold_for_all_files_together(monkeypatch, suffix, module, limit, value):
    monkeypatch.setattr(module, limit, value)
    save({f"d/{n}.{suffix}": '{"tasks": {"t%d": {"command": "true"}}}' % n for n in range(5)})  # noqa: UP031
    assert list(manifest.read(f"d/0.{suffix}").tasks) == ["t0"]
    with pytest.raises(InvalidManifest, match="together") as refusal:
        manifest.read("d")
    assert refusal.value.code == "TOO_LARGE"


def test_oversize_files_are_refused_before_any_is_parsed(monkeypatch):
    monkeypatch.setattr(documents, "MAX_SIZE", 100)
    monkeypatch.delattr(yaml_documents, "parse_yaml")
    save({"a.yaml": "#" * 60, "b.yaml": "#" * 60})
    with pytest.raises(Invalid, match="together"):
        manifest.read("a.yaml", "b.yaml")
