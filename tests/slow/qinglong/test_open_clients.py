"""The Open API over HTTP: unmodified clients from PyPI, and 2.x's envelopes."""

from contextlib import closing

import pytest
import qinglongsdk
from qinglong_sdk import QL
from support.repositories import Repository, hosting
from support.served import Served
from support.site import Site, until

from ql3.model.access.credentials import SCOPES


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("open"))) as site, closing(Served(site)) as served:
        app = site.json("app", "add", "bot", *(f"--scope={scope}" for scope in SCOPES))
        served.app = app["clientId"], app["clientSecret"]
        yield served


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def token(served, client_id, client_secret):
    """Return the response to a request for a token."""
    return served.client().get(
        "/open/auth/token", params={"client_id": client_id, "client_secret": client_secret}
    )


@pytest.fixture
def http(served):
    return served.client(token(served, *served.app).json()["data"]["token"])


def idle(read):
    """Poll a row as 2.x's clients do, until its status is 1, and return it."""

    def row_if_idle():
        row = read()
        return row if row["status"] == 1 else None

    return until(row_if_idle)


def test_qinglongsdk(served):
    host, port = served.url.removeprefix("http://").rstrip("/").split(":")
    address = (host, port, *served.app)
    envs = qinglongsdk.qlenv(*address)
    tasks = qinglongsdk.qltask(*address)
    logs = qinglongsdk.qllog(*address)
    scripts = qinglongsdk.qlscript(*address)
    configs = qinglongsdk.qlconfig(*address)
    entry = envs.add("SDK_CK", "old", "备注")["data"][0]["id"]
    assert envs.update("new", "SDK_CK", entry, "备注")["data"]["value"] == "new"
    assert envs.disable([entry]) == {"code": 200}
    assert [(row["id"], row["status"]) for row in envs.search("备注")] == [(entry, 1)]
    assert envs.enable([entry]) == envs.rename([entry], "SDK_NEW") == {"code": 200}
    assert envs.get_by_id(entry)["data"] in envs.list()["data"]

    assert scripts.update("sdk.sh", "", 'echo "got $SDK_NEW $WORD"') == configs.save(
        "config.sh", "WORD=too"
    )
    assert "sdk.sh" in [script["title"] for script in scripts.get_all()["data"]]
    assert configs.value("config.sh")["data"] == "WORD=too"
    number = tasks.add("task none.sh", "0 3 1 1 *", "sdk")["data"]
    assert tasks.edit("task sdk.sh", "0 4 1 1 *", "sdk", number)["data"]["schedule"] == "0 4 1 1 *"
    assert tasks.task_run([number]) == 200
    client = QL(served.url.rstrip("/"), *served.app)
    row = idle(lambda: client.crons_get_task_detail(number))
    assert "got new too" in client.crons_get_log(number)
    assert row["log_path"] in [
        file["key"] for folder in logs.list()["data"] for file in folder["children"]
    ]
    assert tasks.delete(number) == envs.delete(entry) == {"code": 200}
    assert envs.search("SDK_") == []
    for sdk in (envs, tasks, logs, scripts, configs):
        sdk.s.close()


def test_qinglong_app_sdk_on_variables_tasks_and_logs(served):
    client = QL(served.url.rstrip("/"), *served.app)
    entry = client.env_add("APP_CK", "old")["id"]
    client.env_update(entry, "APP_CK", "new")
    client.env_disable(entry)
    assert client.env_get(entry)["status"] == 1
    client.env_enable(entry)
    number = client.crons_add("true", "0 3 1 1 *", "app")["id"]
    assert (
        client.crons_update(number, "printenv APP_CK", "0 3 1 1 *", "app 2", ["a"])["name"]
        == "app 2"
    )
    client.crons_add_labels(number, "b")
    client.crons_remove_labels(number, "a")
    client.crons_disable(number)
    assert [(row["labels"], row["isDisabled"]) for row in client.crons_search("app 2")["data"]] == [
        (["b"], 1)
    ]
    client.crons_enable(number)
    client.crons_run(number)
    assert idle(lambda: client.crons_get_task_detail(number)) in client.crons_get_all()["data"]
    [file] = client.crons_get_logs(number)
    text = client.crons_get_log(number)
    assert "\nnew\n" in text
    assert "## 完成" in text
    assert client.logs_get_detail(file["directory"], file["filename"]) == text
    assert file["directory"] in [folder["title"] for folder in client.logs_get_all()]

    client.crons_update(number, "sleep 60", "0 3 1 1 *", "app 2")
    client.crons_run(number)
    until(lambda: client.crons_get_task_detail(number)["status"] == 0)
    client.crons_stop(number)
    idle(lambda: client.crons_get_task_detail(number))
    assert "## 已停止" in client.crons_get_log(number)
    client.crons_delete(number)
    client.env_delete(entry)
    assert client.env_get(search_value="APP_CK") == client.crons_search("app 2")["data"] == []


@pytest.fixture
def host(tmp_path):
    with hosting(tmp_path) as server:
        yield server


def test_qinglong_app_sdk_on_subscriptions(served, host):
    scripts = {f"{name}.sh": "# cron: 1 2 1 1 *\ntrue\n" for name in ("one", "two")}
    Repository(host.folder / "o/jobs").commit(scripts)
    client = QL(served.url.rstrip("/"), *served.app)
    settings = "public-repo", f"{host.url}/o/jobs", "crontab", "jobs"
    added = client.subs_add(*settings, schedule="0 3 1 1 *", autoAddCron=True, extensions="sh")
    number = added["id"]
    assert client.subs_update(number, *settings, name="renamed")["schedule"] == "0 3 1 1 *"
    client.subs_disable(number)
    assert [(row["name"], row["is_disabled"]) for row in client.subs_get_all()] == [("renamed", 1)]
    client.subs_enable(number)
    client.subs_run(number)
    idle(lambda: client.subs_detail(number))
    assert "## 完成" in client.subs_get_log(number)
    members = [row for row in client.crons_get_all()["data"] if row["sub_id"] == number]
    assert len(members) == 2
    assert [client.crons_get_task_detail(row["id"]) for row in members] == members
    client.subs_stop(number)
    client.subs_delete(number)
    assert client.subs_get_all() == []


def test_refusals_come_in_the_envelopes_of_2x(served, http):
    def seen(response):
        """Return the HTTP status, the invalid fields or else the code, and the body's keys."""
        body = response.json()
        if "validation" in body:
            (problem,) = body["validation"].values()
            return response.status_code, problem["keys"], set(body)
        return response.status_code, body["code"], set(body)

    plain = {"code", "message"}
    malformed = {"statusCode", "error", "message", "validation"}
    twin = [{"name": "TWIN", "value": "1"}] * 2
    assert seen(token(served, served.app[0], "wrong")) == (200, 400, plain)
    assert seen(token(served, "", "")) == (400, ["client_id"], malformed)
    for bearer in (None, "wrong", served.token()):
        assert seen(served.client(bearer).get("/open/envs")) == (401, 401, plain)
    assert seen(http.post("/open/envs", json=[])) == (200, 400, plain)
    assert seen(http.post("/open/envs", json=twin)) == (500, 400, {*plain, "errors"})
    bad_name = http.post("/open/envs", json=[{"name": "1A", "value": "1"}])
    assert seen(bad_name) == (400, ["0.name"], malformed)
    unknown_field = http.put("/open/envs", json=twin[0] | {"id": 1, "status": 0})
    assert seen(unknown_field) == (400, ["status"], malformed)
    bad_schedule = http.post("/open/crons", json={"command": "a", "schedule": "nope"})
    assert seen(bad_schedule) == (400, ["schedule"], malformed)
    assert seen(http.get("/open/envs/99999")) == (500, 500, plain)
    for content in (b"{", b"\xff", b"[" * 900 + b"]" * 900, b'["\\u0000"]', b"[1e999]", b"null"):
        assert http.put("/open/crons/run", content=content).status_code == 400
    for digits in (30, 5000):
        assert http.get(f"/open/crons/{'9' * digits}").status_code == 400
    for method, path in (
        ("PUT", "system/command-run"),
        ("POST", "crons/views"),
        ("DELETE", "logs"),
    ):
        message = f"ql3 does not support {method} /open/{path}"
        assert http.request(method, f"/open/{path}").json() == {"code": 404, "message": message}


def test_the_habits_of_clients_are_tolerated(served, http):
    assert set(token(served, *served.app).json()["data"]) == {"token", "token_type", "expiration"}
    listed = http.get("/open/crons/?searchValue=&page=&size=&t=1")
    assert set(listed.json()["data"]) == {"data", "total"}
    saved = http.post("/open/scripts", data={"path": "up"}, files={"file": ("a.bin", b"\0\xff")})
    assert saved.json() == {"code": 200}
    downloaded = http.post("/open/scripts/download", json={"path": "up", "filename": "a.bin"})
    assert downloaded.content == b"\0\xff"
    uploaded = http.post(
        "/open/envs/upload", files={"env": ("env.json", b'[{"name": "UP", "value": "1", "id": 3}]')}
    )
    assert [row["name"] for row in uploaded.json()["data"]] == ["UP"]
    assert served.client().get("/open/system").json()["data"]["isInitialized"]
    assert served.client().get("/api/health").json()["data"]["status"] == "ok"


def test_a_revoked_app_is_refused_at_once(served):
    app = served.site.json("app", "add", "short", "--scope", "envs", "--var", "X_*")
    client = served.client(
        token(served, app["clientId"], app["clientSecret"]).json()["data"]["token"]
    )
    assert [client.get(f"/open/{path}").status_code for path in ("envs", "crons")] == [200, 401]
    assert app["clientId"] in served.site.ql3("app", "list").stdout
    served.site.ql3("app", "revoke", "short")
    assert client.get("/open/envs").status_code == 401


def test_a_cron_that_an_app_made_can_use_qlapi(served, http):
    code = 'print("answer", QLAPI.createEnv({"envs": [{"name": "BY_JOB", "value": "1"}]})["code"])'
    http.put("/open/scripts", json={"filename": "api.py", "content": code})
    created = http.post("/open/crons", json={"command": "task api.py", "schedule": "@once"})
    number = created.json()["data"]["id"]
    http.put("/open/crons/run", json=[number])
    idle(lambda: http.get(f"/open/crons/{number}").json()["data"])
    assert "answer 200" in http.get(f"/open/crons/{number}/log").json()["data"]


def test_forms_are_taken_as_2x_takes_them(http):
    form = {"Content-Type": "application/x-www-form-urlencoded; charset=UTF-8"}
    created = http.post("/open/envs", content='[{"name": "FORM", "value": "a"}]', headers=form)
    (row,) = created.json()["data"]
    cookie = "key=a+b; pin=%E7 签&到"
    fields = {"id": row["id"], "name": "FORM", "value": cookie, "remarks": ""}
    assert http.put("/open/envs", data=fields).json()["data"]["value"] == cookie

    cron = {"command": "task form.py", "schedule": "0 0 29 2 *"}
    cron["extra_schedules[0][schedule]"] = "1 0 29 2 *"
    for labels in (
        {"labels": ["a", "b"]},
        {"labels[]": ["a", "b"]},
        {"labels[1]": "b", "labels[0]": "a"},
    ):
        added = http.post("/open/crons", data=cron | labels).json()["data"]
        assert sorted(added["labels"]) == ["a", "b"]
        assert added["extra_schedules"] == [{"schedule": "1 0 29 2 *"}]
        assert http.request("DELETE", "/open/crons", json=[added["id"]]).status_code == 200

    for bad in ("value=%ff", "a=1&" * 2000, "id=1&id[a]=2&id[][]=3", "a" + "[b]" * 5000, "=", ""):
        refusal = http.put("/open/envs", content=bad, headers=form).json()
        assert refusal["message"] == "Validation failed"
    assert http.request("DELETE", "/open/envs", json=[row["id"]]).status_code == 200


def test_other_origins_may_call_the_open_api_alone_and_without_cookies(served, http):
    origin = {"Origin": "https://shop.example"}
    preflight = origin | {
        "Access-Control-Request-Method": "PUT",
        "Access-Control-Request-Headers": "authorization,content-type",
        "Access-Control-Request-Private-Network": "true",
    }
    browser = served.signed_in()
    allowed = browser.options("/open/envs", headers=preflight)
    assert allowed.headers["access-control-allow-headers"] == "authorization,content-type"
    assert "PUT" in allowed.headers["access-control-allow-methods"]
    answers = [allowed, *(client.get("/open/envs", headers=origin) for client in (http, browser))]
    assert [answer.status_code for answer in answers] == [200, 200, 401]
    for answer in answers:
        assert answer.headers["access-control-allow-origin"] == "*"
        assert "access-control-allow-credentials" not in answer.headers
    for path in ("/tasks", "/login", "/api/v1/status", "/api/health", "/opening"):
        for answer in (browser.options(path, headers=preflight), browser.get(path, headers=origin)):
            assert "access-control-allow-origin" not in answer.headers


def test_what_2x_keeps_elsewhere_does_not_read_as_an_empty_file(http):
    for path in ("/open/configs/samples", "/open/configs/samples/"):
        assert "does not support" in http.get(path).json()["message"]
    for name in ("sample/config.sample.sh", "data/scripts/notify.py", "auth.json"):
        assert http.get("/open/configs/detail", params={"path": name}).status_code == 400
        assert http.post("/open/configs/save", json={"name": name}).status_code == 400
