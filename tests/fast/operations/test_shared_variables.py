"""Private and shared Variables, and who may change one that a stronger job gets."""

import pytest
from support.qinglong import start_job

from ql3.model.access.credentials import Assurance
from ql3.model.errors import Forbidden, NotFound
from ql3.model.tasks.options import TaskOptions
from ql3.model.variables import selects
from ql3.operations.tasks import tasks
from ql3.operations.variables import variables

CRON = {"name": "made", "schedule": "1 2 * * *"}


def put(world, name, token=None, value="value", **marks):
    return world.call(variables.set_variables, token, values={name: value}, **marks)


def view(world, name):
    return world.call(variables.inspect, name=name)


def create(job, name):
    return job("createEnv", envs=[{"name": name, "value": "new"}])


def test_a_pattern_without_a_literal_selects_only_shared_variables():
    for selector in ("*", "**", "?*", "???"):
        assert selects(selector, "KEY", shared=True)
        assert not selects(selector, "KEY", shared=False)
    for selector in ("KEY", "K*", "?E?"):
        assert selects(selector, "KEY", shared=False)
    assert not selects("sub*", "subscription.folder.password", shared=True)


def test_marks_outlast_values_and_end_with_the_variable(world):
    put(world, "KEY", shared=True, masked=False)
    put(world, "KEY", value="other")
    world.call(variables.add_entry, name="KEY", value="third")
    assert (view(world, "KEY").shared, view(world, "KEY").masked) == (True, False)
    assert world.call(variables.mark, names=["KEY"], shared=True).status == "unchanged"
    (marked,) = world.call(variables.mark, names=["KEY"], masked=True).variables
    assert (marked.shared, marked.masked, marked.version) == (True, True, 3)
    with pytest.raises(NotFound):
        world.call(variables.mark, names=["KEY", "MISSING"], shared=False)
    assert view(world, "KEY").shared

    world.call(variables.delete, name="KEY")
    put(world, "KEY")
    assert not view(world, "KEY").shared


def test_sharing_is_offered_for_the_first_wildcard_and_for_new_variables(world):
    assert put(world, "OLD").shareable == []
    assert world.add("named", variables=["OLD"]).shareable == []
    assert world.add("first", variables=["*"]).shareable == ["OLD"]
    assert world.add("second", variables=["*"]).shareable == []
    assert put(world, "NEW").shareable == ["NEW"]
    assert put(world, "NEW", value="other").shareable == []
    assert put(world, "CHOSEN", shared=False).shareable == []


def test_the_receivers_follow_the_tasks_and_lists_name_only_a_few(world):
    put(world, "KEY")
    world.add("all", variables=["*"])
    world.add("alias", secrets={"OTHER": "KEY"})
    world.add("both", variables=["KEY", "K*"])
    world.add("pattern", variables=["K*"])
    assert view(world, "KEY").tasks == ["alias", "both", "pattern"]

    put(world, "KEY", shared=True)
    (listed,) = world.call(variables.list_variables).items
    assert (len(listed.tasks), listed.more_tasks) == (3, True)
    world.edit("both", variables=["ELSE"])
    world.call(tasks.disable, task_id="pattern")
    world.call(tasks.archive, task_id="alias")
    assert view(world, "KEY").tasks == ["all", "pattern"]


def test_a_weak_session_exposes_nothing_and_changes_nothing_that_loads_code(world):
    weak = world.sign_in("weak", "owner", Assurance.WEAK)
    put(world, "KEY")
    put(world, "KEY", weak, value="other")
    for marks in ({"shared": True}, {"masked": False}):
        with pytest.raises(Forbidden):
            world.call(variables.mark, weak, names=["KEY"], **marks)
        with pytest.raises(Forbidden):
            put(world, "KEY", weak, **marks)

    world.add("loader", secrets={"LD_PRELOAD": "KEY", "BASH_ENV": "LATER"}, sandbox=True)
    entry_id = view(world, "KEY").entries[0].entry_id
    for operation, fields in [
        (variables.set_variables, {"values": {"LATER": "x"}}),
        (variables.add_entry, {"name": "KEY", "value": "x"}),
        (variables.edit_entry, {"name": "KEY", "entry_id": entry_id, "enabled": False}),
        (variables.remove_entry, {"name": "KEY", "entry_id": entry_id}),
        (variables.delete, {"name": "KEY"}),
    ]:
        with pytest.raises(Forbidden, match="loader") as refusal:
            world.call(operation, weak, **fields)
        assert refusal.value.code == "STRONG_AUTHENTICATION_REQUIRED"


def test_only_an_owner_changes_what_a_privileged_task_asks_for(world):
    admin = world.sign_in("admin", "admin")
    world.add("backup", variables=["*", "RESTIC_*"], secrets={"KEY": "key"})
    world.add("widened", variables=["WIDE"], sandbox=True, read=["/srv"])
    put(world, "COOKIE", admin, shared=True)
    put(world, "NODE_OPTIONS", admin)
    for name, task_id in [
        ("RESTIC_PASSWORD_COMMAND", "backup"),
        ("key", "backup"),
        ("NODE_OPTIONS", "backup"),
        ("WIDE", "widened"),
    ]:
        with pytest.raises(Forbidden, match=task_id):
            put(world, name, admin, shared=True)
        put(world, name)

    world.deployment.settings.job_user = "nobody"
    world.call(tasks.add, admin, task_id="plain", options=unsandboxed("PLAIN"))
    put(world, "PLAIN", admin)
    with pytest.raises(Forbidden, match="widened"):
        put(world, "WIDE", admin)
    assert "plain" in create(start_job(world, "job", variables=["PLAIN"]), "PLAIN")["message"]


def test_a_widened_job_renews_only_what_no_other_privileged_task_gets(world):
    job = start_job(world, "job", variables=["MINE", "OURS"], read=["/srv"])
    world.call(tasks.add, task_id="other", options=unsandboxed("OURS"))
    assert create(job, "MINE")["code"] == 200
    assert "other" in create(job, "OURS")["message"]


def unsandboxed(name):
    return TaskOptions(command="true", variables=[name], sandbox=False)


def test_a_wildcard_job_gets_at_no_private_variable(world):
    put(world, "COOKIE", shared=True)
    put(world, "BACKUP", value="decoy")
    world.add("restic", variables=["RESTIC_*", "COOKIE"], sandbox=True)
    private_id = view(world, "BACKUP").entries[0].entry_id
    job = start_job(world, "job", variables=["*"], manage=True)

    (cookie,) = job("getEnvs")["data"]
    assert job("getEnvs", searchValue="decoy")["data"] == []
    assert job("getEnvById", id=private_id)["code"] != 200
    assert job("updateEnv", env={"id": private_id, "value": "x"})["code"] != 200
    assert job("updateEnvNames", ids=[cookie["id"]], name="BACKUP")["code"] == 401
    assert create(job, "BACKUP")["code"] == 401
    assert "restic" in create(job, "RESTIC_PASSWORD_COMMAND")["message"]
    job("updateEnvNames", ids=[private_id], name="STOLEN")
    job("disableEnvs", ids=[private_id])
    job("deleteEnvs", ids=[private_id])
    assert view(world, "BACKUP").version == 1

    job("deleteEnvs", ids=[cookie["id"]])
    for name in ("COOKIE", "MADE"):
        assert create(job, name)["code"] == 200
        assert view(world, name).shared


def test_renaming_shares_no_private_entry(world):
    put(world, "MINE", value="private")
    put(world, "COOKIE", shared=True)
    job = start_job(world, "job", variables=["*", "MINE*"])
    ids = [view(world, "MINE").entries[0].entry_id]
    for name in ("COOKIE", "OTHER"):
        assert job("updateEnvNames", ids=ids, name=name)["code"] == 401
    assert job("updateEnvNames", ids=ids, name="MINE_TOO")["code"] == 200
    assert not view(world, "MINE_TOO").shared


def test_a_job_steers_only_jobs_that_it_could_rewrite(world):
    names = ("NODE_OPTIONS", "https_proxy", "SSL_CERT_FILE", "dir_scripts")
    plain = start_job(world, "plain", variables=["*"])
    puller = start_job(world, "puller", variables=["*"], pull=True)
    manager = start_job(world, "manager", variables=["*"], manage=True)
    for name in names:
        assert create(plain, name)["code"] == 401
        assert create(puller, name)["code"] == 401
        assert create(manager, name)["code"] == 200

    world.add("stronger", variables=["*", "BACKUP"], sandbox=True)
    for row in manager("getEnvs")["data"]:
        assert "stronger" in manager("deleteEnvs", ids=[row["id"]])["message"]


def test_a_job_neither_reads_nor_writes_a_task_that_holds_more(world):
    world.add("dump", command="dump --password=decoy", env={"task_before": "echo decoy"})
    world.add("bank", command="task money/bank.py decoy", variables=["BANK"])
    world.add("peer", command="task other/sign.py", variables=["*"])
    manager = start_job(world, "manager", variables=["*"], manage=True)

    rows = {row["name"]: row for row in manager("getCrons")["data"]}
    assert "decoy" not in str(rows)
    assert rows["peer"]["command"] == "task other/sign.py"
    assert manager("getCrons", searchValue="decoy")["data"] == []
    for task_id in ("dump", "bank"):
        assert manager("updateCron", id=rows[task_id]["id"], command="env")["code"] == 401
    assert "bank" in manager("createCron", command="task money/a.py", **CRON)["message"]
    assert manager("createCron", command="task other/a.py", **CRON)["code"] == 200
