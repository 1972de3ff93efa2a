"""`QLAPI`: what a job's credential may do, and real scripts that use it."""

import json
import os
import re
import shutil
import tempfile
from itertools import count
from pathlib import Path

import pytest
from support.jobs import gate_fixture, needs_root  # noqa: F401
from support.qinglong import needs_node, start_job, write
from support.scheduling import end_runs
from support.site import until

from ql3.model.blackouts.options import BlackoutOptions
from ql3.operations.access import people
from ql3.operations.blackouts import blackouts
from ql3.operations.variables import variables

PYTHON = """import json, os
[row] = QLAPI.getEnvs({"searchValue": ""})["data"]
answers = [
    QLAPI.updateEnv({"env": {**row, "value": "新"}}),
    QLAPI.createEnv({"envs": [{"name": "OTHER", "value": "x"}]}),
    QLAPI.getCrons(),
]
print(json.dumps([os.getuid(), row["name"], [answer["code"] for answer in answers]]))
"""
JAVASCRIPT = """(async () => {
  const [row] = (await QLAPI.getEnvs({ searchValue: "" })).data;
  await Promise.all(Array.from({ length: 140 }, () => QLAPI.getEnvById({ id: row.id })));
  const answers = await Promise.all([
    QLAPI.updateEnv({ env: { ...row, value: "新" } }),
    QLAPI.createEnv({ envs: [{ name: "OTHER", value: "x" }] }),
    QLAPI.getCrons(),
  ]);
  console.log(JSON.stringify([process.getuid(), row.name, answers.map((answer) => answer.code)]));
})();
"""
CRON = {"name": "made", "command": "task a.py", "schedule": "1 2 * * *"}


@pytest.fixture
def job(world):
    """Return a function that starts a job, and returns a function that calls QLAPI as that job."""
    world.call(variables.set_variables, values={"CK": "a", "OTHER": "b"})
    numbers = count()
    return lambda token=None, **options: start_job(world, f"job{next(numbers)}", token, **options)


def test_a_job_reaches_its_own_variables_until_its_attempt_ends(world, job):
    call = job(variables=["CK"])
    bare = job()
    [row] = call("getEnvs")["data"]
    assert set(row) == {"id", "name", "value", "remarks", "status", "position"}
    updated = call("updateEnv", env={"id": row["id"], "remarks": "r"})["data"]
    assert updated == row | {"remarks": "r"}
    [second] = call("createEnv", envs=[{"name": "CK", "value": "c"}])["data"]
    call("moveEnv", id=second["id"], fromIndex=1, toIndex=0)
    call("disableEnvs", ids=[row["id"], second["id"]])
    call("enableEnvs", ids=[row["id"]])
    listed = call("getEnvs")["data"]
    assert [(env["value"], env["status"]) for env in listed] == [("c", 1), ("a", 0)]
    assert call("deleteEnvs", ids=[second["id"]]) == {"code": 200}
    assert call("updateEnvNames", ids=[row["id"]], name="OTHER")["code"] == 401
    assert call("getCrons")["code"] == 401
    assert call("updateEnv")["code"] == 400
    assert call("updateEnv", env={})["code"] == 400
    assert call("unknown")["code"] == 400
    assert bare("getEnvs")["data"] == []
    end_runs(world)
    assert call("getEnvs")["code"] == 401


def test_only_manage_lets_a_job_change_what_runs(world, job):
    reader = job(variables=["*"])
    manager = job(variables=["*"], manage=True)
    made = manager("createCron", **CRON)["data"]
    ids = [made["id"]]
    assert reader("getCrons", searchValue="made")["data"] == [made]
    assert reader("getCronById", id=made["id"])["data"] == made
    for method, argument in [
        ("createCron", CRON | {"name": "another"}),
        ("updateCron", {"id": made["id"], "name": "renamed"}),
        ("disableCrons", {"ids": ids}),
        ("enableCrons", {"ids": ids}),
        ("createEnv", {"envs": [{"name": "NODE_OPTIONS", "value": "x"}]}),
    ]:
        assert reader(method, **argument)["code"] == 401
        assert manager(method, **argument)["code"] == 200
    assert reader("getCronById", id=made["id"])["data"] == made | {"name": "renamed"}
    assert manager("pulled")["code"] == 401
    assert reader("deleteCrons", ids=ids)["code"] == 401
    assert manager("deleteCrons", ids=ids)["code"] == 200
    world.add("plain")
    [plain] = reader("getCrons", searchValue="name:plain")["data"]
    assert reader("runCrons", ids=[plain["id"]]) == {"code": 200}
    path = reader("getCronById", id=plain["id"])["data"]["log_path"]
    assert reader("getCronDetail", log_path=path)["data"]["id"] == plain["id"]
    world.call(blackouts.add, name="stop", options=BlackoutOptions(lasting="1h"))
    (warning,) = reader("runCrons", ids=[plain["id"]])["warnings"]
    assert "waits for the end" in warning
    assert world.runs("plain")[-1].unattended


def test_a_job_has_no_more_rights_than_whoever_chose_it(world, job):
    operators = job(world.sign_in("operator", "operator"), variables=["*"])
    admins = job(world.sign_in("admin", "admin"), variables=["*"])
    assert operators("getEnvs")["code"] == 401
    assert admins("getEnvs")["code"] == 200
    world.call(people.set_role, user_id="admin", role="viewer")
    assert admins("getEnvs")["code"] == 401


@pytest.fixture
def scripts(site):
    """Yield a scripts folder that job_user can reach."""
    bin_folders = [os.path.dirname(shutil.which(name) or "/bin/") for name in ("node", "python3")]
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        del site.environment["QL3_LISTEN"]
        site.environment |= {
            "QL3_PROFILE": "edge",
            "QL3_SCRIPTS": folder,
            "QL3_JOB_PATH": ":".join(["/usr/bin:/bin", *bin_folders]),
        }
        write(Path(folder), {"a.py": PYTHON, "a.js": JAVASCRIPT})
        yield Path(folder)


def prepare(site, command):
    """Add the Task `job`, which gets the Variable CK and not OTHER."""
    site.ql3("var", "set", "CK", stdin="old")
    site.ql3("var", "set", "OTHER", stdin="hidden")
    site.ql3("task", "add", "job", "--qinglong", "--var", "CK", "--", command)


@pytest.mark.parametrize(
    ("script", "user"),
    [
        ("a.py", None),
        pytest.param("a.js", None, marks=needs_node),
        pytest.param("a.py", "nobody", marks=needs_root),
    ],
)
def test_a_script_refreshes_its_cookie_where_there_is_no_port(site, scripts, script, user):
    daemon = site.serve("--job-user", user) if user else site.serve()
    assert " at http" not in daemon.log.read_text()
    prepare(site, f"task {script} && printenv QL3_KEY")
    answers, key = site.ql3("task", "run", "job", "--wait").stdout.splitlines()
    assert not re.search("[0-9a-f]{48}", key)
    uid, name, codes = json.loads(answers)
    assert (uid == os.getuid()) == (user is None)
    assert name == "CK"
    assert codes == [200, 401, 401]
    assert site.ql3("var", "get", "CK").stdout.strip() == "新"


def test_a_job_keeps_its_credential_across_a_restart_of_the_daemon(site, scripts, gate):
    daemon = site.serve()
    prepare(site, f"task a.py; {gate.line}; task a.py")
    site.ql3("task", "run", "job")
    # The job waits at the gate, but the sandbox keeps it from noting its arrival there.
    until(lambda: site.ql3("var", "get", "CK").stdout.strip() == "新")
    daemon.kill()
    daemon.wait()
    site.serve()
    site.ql3("var", "set", "CK", stdin="old")
    gate.open()
    assert site.finished(1)["state"] == "succeeded"
    assert site.ql3("var", "get", "CK").stdout.strip() == "新"


def test_a_wrong_key_gets_no_answer(site, scripts):
    site.serve()
    prepare(site, "QL3_KEY=wrong task a.py")
    assert "ql3_api.py" in site.ql3("task", "run", "job", "--wait", code=1).stdout
    assert site.ql3("var", "get", "CK").stdout.strip() == "old"
