"""Variables reach only the jobs that name them, byte for byte, and rest encrypted."""

import os
from pathlib import Path

import pytest
from support.jobs import bench_fixture, one_database  # noqa: F401

from ql3.importers import env_file
from ql3.model.errors import Conflict, Invalid, Ql3Error
from ql3.model.variables import SecretRef
from ql3.operations.health import status
from ql3.operations.tasks import catalog
from ql3.operations.variables import variables
from ql3.store.variables import KEPT_VERSIONS

AWKWARD = " a'b\"c $(touch x) `y` \\n\t%s & 中😀\r\n\x1b[0m\n"


def put(world, **values):
    """Set Variables."""
    return world.call(variables.set_variables, values=values)


def received(bench, **options):
    """Return the Variables in a job's environment, by way of a file, which nothing masks."""
    dump = Path(bench.world.deployment.root).parent / "environment"
    task_id = f"job{len(bench.world.runs())}"
    bench.world.add(task_id, command=["cp", "/proc/self/environ", str(dump)], **options)
    assert bench.run(task_id).state == "succeeded"
    assignments = dump.read_bytes().decode().removesuffix("\0").split("\0")
    pairs = [assignment.split("=", 1) for assignment in assignments]
    dump.unlink()
    return {name: value for name, value in pairs if name.startswith("V_")}


def test_a_value_reaches_the_job_byte_for_byte_and_neither_its_log_nor_any_file(site):
    value = f"{AWKWARD}token=very-private-part\n"
    site.serve()
    site.ql3("var", "set", "TOKEN", "--raw", stdin=value)
    command = 'printf %s "$TOKEN" | tee seen; echo "${TOKEN##*=}"'
    site.ql3("task", "add", "job", "--var", "TOKEN", "--", command)
    assert site.ql3("task", "run", "job", "--wait").stdout == "******\n\n"
    assert (site.folder / "seen").read_bytes() == value.encode()
    assert "very-private" not in site.ql3("--json", "var", "list").stdout
    files = [path for path in (*site.root.rglob("*"), *site.folder.glob("*.log")) if path.is_file()]
    assert [path for path in files if b"very-private" in path.read_bytes()] == []


def test_a_job_gets_only_what_its_names_patterns_and_references_match(world, bench):
    put(world, V_A1="old", V_A2="", V_B="b", V_C="c", other="o")
    put(world, V_A1="new")
    secrets = {
        "V_PINNED": str(SecretRef(project_id="default", name="V_A1", version=1)),
        "V_RENAMED": "other",
    }
    assert received(bench) == {}
    assert received(bench, variables=["V_A*", "V_B", "V_NONE_*"], secrets=secrets) == {
        "V_A1": "new",
        "V_A2": "",
        "V_B": "b",
        "V_PINNED": "old",
        "V_RENAMED": "o",
    }


def test_a_new_value_leaves_triggers_firing_and_each_attempt_records_its_version(world, bench):
    world.add("job", "* * * * *", variables=["V_A"])
    for value in ("one", "one", "two"):
        put(world, V_A=value)
        world.tick(60_000)
        bench.settle()
    assert world.call(catalog.show_task, task_id="job").state != "stale"
    attempts = [bench.show(run.run_id).attempts[0] for run in world.runs()]
    assert [attempt.variables["V_A"] for attempt in attempts] == [1, 1, 2]


def test_enabled_entries_are_joined_in_their_order_and_keep_their_ids(world, bench):
    for value in "abcd":
        saved = world.call(variables.add_entry, name="V_A", value=value)
    a, b, c, d = (entry.entry_id for entry in saved.variables[0].entries)
    world.call(variables.edit_entry, name="V_A", entry_id=b, enabled=False)
    world.call(variables.edit_entry, name="V_A", entry_id=d, position=1)
    saved = world.call(variables.remove_entry, name="V_A", entry_id=c)
    assert [entry.entry_id for entry in saved.variables[0].entries] == [d, a, b]
    assert received(bench, variables=["V_A"]) == {"V_A": "d&a"}


def test_old_versions_are_bounded(world):
    for number in range(KEPT_VERSIONS + 1):
        put(world, V_A=str(number))
    assert world.call(variables.read, name="V_A", version=2).entries[0].value == "1"
    with pytest.raises(Ql3Error, match="no version 1"):
        world.call(variables.read, name="V_A", version=1)


@one_database
@pytest.mark.parametrize("sizes", [[140_000], [70_000, 70_000]])
def test_a_value_too_large_for_exec_is_named_and_fails_only_its_own_run(world, bench, sizes):
    scale = os.sysconf("SC_PAGESIZE") // 4096
    for size in sizes:
        saved = world.call(variables.add_entry, name="V_HUGE", value="x" * size * scale)
    assert "too large" in saved.warnings[0]
    world.add("job", variables=["V_HUGE"])
    run = bench.run("job")
    assert (run.state, run.error.split()[0]) == ("failed", "V_HUGE")
    largest = "x" * (131_071 - len("V_FITS="))
    assert put(world, V_FITS=largest).warnings == []
    assert received(bench, variables=["V_FITS"]) == {"V_FITS": largest}


def test_rotation_erases_the_old_key_and_every_version_still_opens(world, bench):
    put(world, V_A="old")
    put(world, V_A=AWKWARD)
    assert received(bench, variables=["V_A"]) == {"V_A": AWKWARD}
    keys = Path(world.deployment.keyrings["data"])
    (old,) = keys.iterdir()
    world.call(variables.rotate_key)
    (new,) = keys.iterdir()
    assert new != old
    assert received(bench, variables=["V_A"]) == {"V_A": AWKWARD}
    assert world.call(variables.read, name="V_A", version=1).entries[0].value == "old"


def test_reading_a_value_needs_the_right_and_is_audited_either_way(world):
    put(world, V_A="private")
    operator = world.sign_in("olga", "operator")
    with pytest.raises(Ql3Error):
        world.call(variables.read, operator, name="V_A")
    assert world.call(variables.read, name="V_A").entries[0].value == "private"
    audited = world.db.rows(
        """
        SELECT outcome, target
        FROM audit
        WHERE operation = 'variable.read'
        ORDER BY sequence
        """
    )
    assert audited == [{"outcome": "denied", "target": "V_A"}, {"outcome": "read", "target": "V_A"}]


def test_a_damaged_value_stops_only_itself_and_setting_it_again_repairs_it(world, bench):
    put(world, V_A="a", V_B="b")
    world.db.execute(
        """
        UPDATE variable_versions
        SET sealed = (SELECT sealed FROM variable_versions WHERE name = 'V_B')
        """
    )
    world.add("job", variables=["V_A"])
    assert "set it again" in bench.run("job").error
    assert len(world.call(status.verify).problems) == 1
    listed = world.call(variables.list_variables).items
    assert [(view.name, view.damaged) for view in listed] == [("V_A", True), ("V_B", False)]

    put(world, V_A="again")
    world.call(variables.rotate_key)
    assert world.call(status.verify).problems == []
    assert received(bench, variables=["V_*"]) == {"V_A": "again", "V_B": "b"}


def test_import_reads_a_windows_env_file_and_expands_nothing(site):
    lines = [
        "# note",
        "export A=one # remark",
        "",
        "B='$A #x'",
        'C="two',
        'lines"',
        "D=",
        "E = a=b#${A}",
    ]
    (site.folder / ".env").write_text("\n".join(lines), encoding="utf-8-sig", newline="\r\n")
    assert env_file.read(str(site.folder / ".env")) == {
        "A": "one",
        "B": "$A #x",
        "C": "two\nlines",
        "D": "",
        "E": "a=b#${A}",
    }
    site.ql3("init")
    imported = site.json("var", "import", ".env")["variables"]
    assert [variable["name"] for variable in imported] == ["A", "B", "C", "D", "E"]
    assert site.ql3("var", "get", "B").stdout == "$A #x\n"


@pytest.mark.parametrize(
    "line", ["private", 'B="private', "9B=private", "QL3_B=private", "private/key+line=="]
)
def test_a_bad_line_of_an_env_file_is_named_by_number_and_not_shown(tmp_path, line):
    (tmp_path / ".env").write_text(f"A=1\n\n{line}\n")
    with pytest.raises(Invalid, match="line 3") as refusal:
        env_file.read(str(tmp_path / ".env"))
    assert "private" not in str(refusal.value)


def test_an_edit_of_a_value_that_changed_since_it_was_seen_is_refused(world):
    (saved,) = world.call(variables.set_variables, values={"COOKIE": "first"}).variables
    entry = {"name": "COOKIE", "entry_id": saved.entries[0].entry_id}
    world.call(variables.add_entry, name="COOKIE", value="another")
    world.call(variables.edit_entry, **entry, value="second", seen_version=1)
    with pytest.raises(Conflict, match="meanwhile"):
        world.call(variables.edit_entry, **entry, value="third", seen_version=1)
    assert world.call(variables.read, name="COOKIE").entries[0].value == "second"
