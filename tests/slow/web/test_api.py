"""The HTTP API and the guards of the panel, on a real daemon. The tests share it, so each uses names of its own."""

import itertools
import re
from contextlib import closing

import msgspec
import pytest
from starlette.routing import Mount
from support.puts import new_id
from support.served import Served, csrf, refusal, use_link
from support.site import Site, until

from ql3.model.access.roles import LEAST_ROLE, ROLES
from ql3.model.tasks.options import TaskOptions
from ql3.operations.access import credentials, people
from ql3.operations.tasks import tasks
from ql3.registry import OPERATIONS
from ql3.web import api, app

PUBLIC = {"GET /api/openapi.json", "GET /healthz", "GET /login", "POST /login", "POST /prefer"}
# 2.x's own public routes, and the answer to those that we lack.
PUBLIC |= {"GET /api/health", "GET /open/system", "GET /open/auth/token"}
PUBLIC |= {f"{method} /open/1" for method in ("GET", "POST", "PUT", "PATCH", "DELETE")}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("api"))) as site, closing(Served(site)) as made:
        yield made


@pytest.fixture(scope="module")
def owner(served):
    return served.client(served.token(manage=True))


def add(served, task_id, **options):
    served.console(tasks.add, task_id=task_id, options=TaskOptions(**{"command": "true"} | options))


def post(client, name, /, **fields):
    return client.post(OPERATIONS[name].path, json=fields)


def every_route():
    for route in app.routes():
        if not isinstance(route, Mount):
            yield from (
                (method, re.sub(r"\{.*?\}", "1", route.path))
                for method in sorted(route.methods - {"HEAD"})
            )


def test_without_credentials_only_the_few_public_routes_answer(served):
    stranger, answered = served.client(), set()
    form = {"csrf": csrf(stranger)}
    for method, path in every_route():
        response = stranger.request(method, path, data=form if method == "POST" else None)
        challenged = response.headers.get("www-authenticate") and refusal(response) == (
            401,
            "UNAUTHENTICATED",
        )
        challenged = challenged or (path.startswith("/open/") and refusal(response) == (401, 401))
        if not (challenged or response.headers.get("location", "").startswith("/login")):
            answered.add(f"{method} {path.removesuffix('/')}")
    assert answered == PUBLIC
    assert [route.path for route in app.routes() if isinstance(route, Mount)] == ["/static"]
    assert stranger.get("/static/%2e%2e/app.py").status_code == 404


def test_each_kind_of_credential_opens_only_its_own_door(served):
    browser, token = served.signed_in(), served.token()
    assert browser.get("/tasks").status_code == 200
    assert refusal(browser.get("/api/v1/status")) == (401, "UNAUTHENTICATED")
    assert served.client(token).get("/tasks").status_code == 303
    assert (
        served.client().get("/tasks", headers={"Cookie": f"ql3_session={token}"}).status_code == 303
    )
    console = re.search(r"ql3c_[\w-]+", (served.site.root / "credential.json").read_text())[0]
    for other in (console, served.link().partition("link=")[2], browser.cookies["ql3_session"]):
        assert refusal(served.client(other, "127.0.0.2").get("/api/v1/status")) == (
            401,
            "UNAUTHENTICATED",
        )
    assert refusal(served.client(token, "127.0.0.2").get("/open/envs")) == (401, 401)


@pytest.mark.parametrize("role", ROLES)
def test_a_role_may_read_exactly_what_the_table_grants_it(served, role):
    client = served.client(served.token(role))
    for operation in OPERATIONS.values():
        if "GET" in api.methods(operation) and operation.permission:
            query = {
                "taskId": "none",
                "triggerId": "none",
                "runId": 999,
                "name": "NONE",
                "path": "none",
                "folder": "none",
            }
            needed = {name: value for name, value in query.items() if name in _required(operation)}
            granted = ROLES.index(role) >= ROLES.index(LEAST_ROLE[operation.permission])
            status = client.get(operation.path, params=needed).status_code
            assert status in ((200, 404) if granted else (403,)), operation.name


def _required(operation):
    return {
        field.encode_name
        for field in msgspec.structs.fields(operation.request_type)
        if field.required
    }


def test_changing_what_runs_needs_both_the_role_and_manage(served):
    def attempt(role, **fields):
        client = served.client(served.token(role, **fields))
        return post(client, "task.add", taskId="managed", options={"command": "true"})

    assert refusal(attempt("owner")) == (403, "STRONG_AUTHENTICATION_REQUIRED")
    assert refusal(attempt("viewer", manage=True)) == (403, "FORBIDDEN")
    assert attempt("operator", manage=True).json()["status"] == "created"
    assert refusal(post(served.client(served.token("viewer")), "run.start", taskId="managed")) == (
        403,
        "FORBIDDEN",
    )
    assert (
        post(served.client(served.token("operator")), "run.start", taskId="managed").status_code
        == 200
    )


def test_no_token_can_turn_itself_into_a_stronger_credential(owner):
    for name, fields in (
        ("link.issue", {}),
        ("account.password", {"password": "long enough"}),
        ("token.add", {"name": "more", "role": "owner", "manage": True}),
    ):
        assert refusal(post(owner, name, **fields)) == (403, "STRONG_AUTHENTICATION_REQUIRED")
    assert refusal(owner.post("/api/v1/credential/issue", json={})) == (404, "NOT_FOUND")


def test_a_token_ends_when_it_expires_or_is_revoked(served):
    brief = served.client(served.token(lifetime_ms=1000), "127.0.0.3")
    assert until(lambda: brief.get("/api/v1/status").status_code == 401)
    client = served.client(served.token(name="doomed"), "127.0.0.3")
    assert client.get("/api/v1/status").status_code == 200
    served.console(credentials.revoke, name="doomed")
    assert refusal(client.get("/api/v1/status")) == (401, "UNAUTHENTICATED")


def test_a_token_works_in_its_own_project_without_naming_it_and_in_no_other(served):
    served.console(people.add_project, name="side")
    client = served.client(served.token(project_id="side"))
    assert client.get("/api/v1/task/list").json() == {"items": [], "next": None}
    for path in ("/api/v1/task/list", "/metrics"):
        assert refusal(client.get(path, params={"projectId": "default"})) == (403, "FORBIDDEN")


def test_a_hook_starts_its_one_task_whatever_the_payload_and_can_do_nothing_else(served, owner):
    add(served, "hooked")
    add(served, "unhooked")
    hook = served.client(served.token("operator", task_id="hooked"))
    run = hook.post("/api/v1/hook", content=b'\xff{"taskId": "unhooked"}').json()["run"]
    assert run["taskId"] == "hooked"
    until(
        lambda: (
            owner.get("/api/v1/run/show", params={"runId": run["runId"]}).json()["state"]
            == "succeeded"
        )
    )
    for response in (
        post(hook, "run.start", taskId="unhooked"),
        post(hook, "task.show", taskId="hooked"),
        post(hook, "run.log", runId=run["runId"]),
        hook.get("/metrics"),
        owner.post("/api/v1/hook"),
    ):
        assert refusal(response) == (403, "FORBIDDEN")
    assert refusal(hook.get("/api/v1/hook")) == (405, "METHOD_NOT_ALLOWED")


def test_a_hook_that_is_delivered_twice_starts_one_run(served):
    add(served, "delivered")
    one, other = (served.client(served.token("operator", task_id="delivered")) for _ in range(2))
    answers = [
        client.post("/api/v1/hook", headers={"Idempotency-Key": key}).json()
        for client, key in ((one, "push 7"), (one, "push 7"), (one, "push 8"), (other, "push 7"))
    ]
    assert [answer.get("status") for answer in answers] == [
        "created",
        "existing",
        "created",
        "created",
    ]
    assert answers[0]["run"]["runId"] == answers[1]["run"]["runId"]


def test_a_write_sent_again_replays_and_its_id_fits_no_other(served, owner):
    fields = {"mutationId": new_id(), "taskId": "replayed", "options": {"command": "true"}}
    first = post(owner, "task.add", **fields).json()
    assert post(owner, "task.add", **fields).json() == first | {"status": "existing"}
    assert refusal(post(owner, "task.add", **fields | {"options": {"command": "false"}})) == (
        409,
        "CONFLICT",
    )
    assert refusal(post(served.client(served.token(manage=True)), "task.add", **fields)) == (
        409,
        "MUTATION_CONFLICT",
    )


def test_refusals_have_stable_codes(served, owner):
    add(served, "coded", cron=["0 0 1 1 *"], timezone="UTC")
    edit = {"taskId": "coded", "options": {"command": "false"}}
    assert refusal(post(owner, "task.edit", **edit)) == (409, "REPIN_UNDECIDED")
    assert refusal(post(owner, "task.edit", **edit, repin=True, expectedRevision=7)) == (
        409,
        "CONFLICT",
    )
    assert refusal(post(owner, "task.show", taskId="none")) == (404, "NOT_FOUND")
    assert refusal(post(owner, "task.show", task="coded")) == (400, "INVALID")
    assert refusal(owner.get("/api/v1/run/start", params={"taskId": "coded"})) == (
        405,
        "METHOD_NOT_ALLOWED",
    )
    never = {"command": "true", "cron": ["61 * * * *"], "timezone": "UTC"}
    assert refusal(post(owner, "task.add", taskId="x", options=never)) == (
        400,
        "TRIGGER_SPEC_SEMANTIC_INVALID",
    )


@pytest.mark.parametrize(
    "body",
    [
        b"{",
        b"[]",
        b"\xff",
        b'{"text": "\\ud800"}',
        b'{"text": "\\u0000"}',
        b'{"\\n": 1}',
        b'{"limit": 1e999}',
    ],
)
def test_a_body_that_cannot_be_read_is_invalid(owner, body):
    assert refusal(owner.post("/api/v1/task/search", content=body)) == (400, "INVALID")


def test_nesting_of_any_depth_is_refused_without_a_crash(owner):
    put = '{"expectedRevision": null, "taskId": "deep", "enabled": true, "occurredAtMs": 1, "name": "Deep",'
    put += ' "kind": "command", "labels": {}, "spec": {"schema": "ql3/command@v1", "config": {"command": %s}}}'
    for depth in (*range(300, 1600, 50), *range(950, 1000), 100_000):
        assert (
            owner.post("/api/v1/task/put", content=put % ("[" * depth + "]" * depth)).status_code
            == 400
        )


def test_bodies_are_bounded_whether_announced_or_streamed(served, owner):
    large = b" " * api.BODY_LIMIT + b"{}"
    assert owner.post("/api/v1/status", content=large[2:]).status_code == 200
    assert refusal(owner.post("/api/v1/status", content=large)) == (413, "TOO_LARGE")
    assert refusal(owner.post("/api/v1/status", content=iter([large]))) == (413, "TOO_LARGE")
    manifest = large[:-2] + b'{"manifest": {"tasks": {}}}'
    assert owner.post("/api/v1/manifest/preview", content=manifest).status_code == 200
    for weaker in (served.token(), served.token("viewer", manage=True)):
        assert refusal(
            served.client(weaker).post("/api/v1/manifest/preview", content=manifest)
        ) == (413, "TOO_LARGE")
    assert served.client().post("/login", data={"user": "x" * 20_000}).status_code == 413


def test_pages_are_bounded_and_next_leads_through_all_of_them(owner):
    ids = [f"paged-{n:03}" for n in range(300)]
    post(owner, "manifest.apply", manifest={"tasks": {each: {"command": "true"} for each in ids}})
    first = owner.get("/api/v1/task/search", params={"text": "PAGED-"}).json()
    second = owner.get(
        "/api/v1/task/search", params={"text": "PAGED-", "after": first["next"]}
    ).json()
    assert [task["taskId"] for task in first["items"] + second["items"]] == ids
    assert (len(first["items"]), second["next"]) == (256, None)
    for limit in (0, 257, "many"):
        assert refusal(owner.get("/api/v1/task/search", params={"limit": limit})) == (
            400,
            "INVALID",
        )


def test_an_address_that_keeps_sending_bad_tokens_stops_filling_the_audit_log(served, owner):
    good = served.token()
    guesser = served.client(good[:-43] + "A" * 43, "127.0.0.4")
    answers = [
        guesser.get("/api/v1/status", headers={"X-Forwarded-For": f"192.0.2.{n}"})
        for n in range(25)
    ]
    assert [refusal(each) for each in answers] == [(401, "UNAUTHENTICATED")] * 20 + [
        (429, "LOCKED_OUT")
    ] * 5
    assert answers[-1].headers["retry-after"] == "900"
    events = owner.get("/api/v1/audit/list", params={"refusedOnly": True}).json()["items"]
    assert sum(event["target"] == "from 127.0.0.4" for event in events) == 20
    assert served.client(good, "127.0.0.4").get("/api/v1/status").status_code == 200


def test_no_form_is_taken_without_the_csrf_token_of_its_own_sign_in(served):
    browser, foreign = served.signed_in(), csrf(served.signed_in(), "/account")
    for (method, path), form in itertools.product(every_route(), ({}, {"csrf": foreign})):
        if method == "POST" and not path.startswith(("/api/", "/open/")):
            assert browser.post(path, data=form).status_code == 403, path
    session = {"Cookie": f"ql3_session={browser.cookies['ql3_session']}"}
    assert browser.post("/logout", data={"csrf": csrf(browser, "/account")}).status_code == 303
    assert served.client().get("/tasks", headers=session).status_code == 303


def test_cookies_are_hidden_from_scripts_and_work_over_plain_http(served):
    browser = served.client()
    responses = browser.get("/login"), use_link(browser, served.link())
    cookies = [
        cookie.lower()
        for response in responses
        for cookie in response.headers.get_list("set-cookie")
    ]
    assert {cookie.partition("=")[0] for cookie in cookies} >= {"ql3_visitor", "ql3_session"}
    for cookie in cookies:
        assert {"httponly", "samesite=lax", "secure"} & {*cookie.split("; ")} == {
            "httponly",
            "samesite=lax",
        }


@pytest.mark.parametrize(
    "path", ["/login", "/tasks", "/nowhere", "/api/v1/status", "/static/none.css"]
)
def test_every_answer_carries_the_strict_policy(served, path):
    headers = served.client().get(path).headers
    policy = headers["content-security-policy"]
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= {
        *policy.split("; ")
    }
    assert "unsafe" not in policy
    assert (headers["x-content-type-options"], headers["referrer-policy"]) == (
        "nosniff",
        "no-referrer",
    )
    assert headers["cache-control"] == ("no-cache" if "static" in path else "no-store")


def test_health_needs_no_token_and_tells_nothing_more(served):
    response = served.client().get("/healthz")
    assert (response.status_code, response.text) == (200, "ok\n")


def test_metrics_count_outcomes_lateness_and_stale_triggers(served):
    served.console(people.add_project, name="measured")
    options = TaskOptions(command="true", cron=["* * * * * *"], timezone="UTC")
    served.console(tasks.add, project_id="measured", task_id='say "hi"', options=options)
    viewer = served.client(served.token("viewer", project_id="measured"))

    def samples():
        lines = (
            line.rpartition(" ")
            for line in viewer.get("/metrics").text.splitlines()
            if line[0] != "#"
        )
        return {name: float(value) for name, _, value in lines}

    until(lambda: samples()['ql3_runs_total{state="succeeded"}'])
    served.console(
        tasks.edit,
        project_id="measured",
        task_id='say "hi"',
        repin=False,
        options=TaskOptions(command=":"),
    )
    found = samples()
    assert found["ql3_daemons"] == found["ql3_triggers_stale"] == 1
    assert (
        found["ql3_lateness_seconds_count"] == found['ql3_lateness_seconds_bucket{le="+Inf"}'] >= 1
    )
    assert found[r'ql3_last_success_timestamp_seconds{task="say \"hi\""}'] > 1e9
    assert (
        found['ql3_runs_unfinished{state="queued"}']
        == found['ql3_skips_total{reason="missed"}']
        == 0
    )


def test_the_openapi_document_describes_every_route_of_the_api(served):
    paths = served.client().get("/api/openapi.json").json()["paths"]
    described = {(method.upper(), path) for path, methods in paths.items() for method in methods}
    assert described == {
        (method, path) for method, path in every_route() if path.startswith("/api/v1/")
    }


def test_a_cursor_that_is_only_a_line_break_is_invalid(served, owner):
    add(served, "cursor")
    for name, fields in (
        ("run.list", {}),
        ("audit.list", {}),
        ("task.record", {"taskId": "cursor"}),
    ):
        assert refusal(post(owner, name, after="\n", **fields)) == (400, "INVALID")
