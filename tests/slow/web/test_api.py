"""The HTTP API and the guards of the panel, on a real daemon.

The tests share the daemon, so each uses names of its own.
"""

import itertools
import re
from contextlib import closing

import msgspec
import pytest
from starlette.routing import Mount
from support.puts import new_id
from support.served import Served, csrf, refusal, token_of, use_link
from support.site import Site, until

from ql3.model.access.roles import LEAST_ROLE, ROLES
from ql3.model.tasks.options import TaskOptions
from ql3.model.units import format_size
from ql3.operations.access import credentials, people
from ql3.operations.tasks import tasks
from ql3.registry import OPERATIONS
from ql3.web import api, app

PUBLIC_ROUTES = {
    "GET /api/openapi.json",
    "GET /healthz",
    "GET /login",
    "POST /login",
    "POST /prefer",
    # QingLong 2.x's own public routes.
    "GET /api/health",
    "GET /open/system",
    "GET /open/auth/token",
    # The answer to the routes of 2.x that ql3 lacks.
    "GET /open/configs/samples",
    "GET /open/1",
    "POST /open/1",
    "PUT /open/1",
    "PATCH /open/1",
    "DELETE /open/1",
}

INVALID = (400, "INVALID")
UNAUTHENTICATED = (401, "UNAUTHENTICATED")
FORBIDDEN = (403, "FORBIDDEN")
TOO_WEAK = (403, "STRONG_AUTHENTICATION_REQUIRED")
NOT_FOUND = (404, "NOT_FOUND")
WRONG_METHOD = (405, "METHOD_NOT_ALLOWED")
CONFLICT = (409, "CONFLICT")
TOO_LARGE = (413, "TOO_LARGE")
LOCKED_OUT = (429, "LOCKED_OUT")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("api"))) as site, closing(Served(site)) as served:
        yield served


@pytest.fixture(scope="module")
def owner(served):
    return served.client(served.token(manage=True))


def add(served, task_id, **options):
    """Add a Task that does nothing."""
    served.console(tasks.add, task_id=task_id, options=TaskOptions(command="true", **options))


def post(client, name, /, **fields):
    """Call the operation of that name."""
    return client.post(OPERATIONS[name].path, json=fields)


def every_route():
    """Yield each method and path, with 1 for every parameter of a path."""
    for route in app.routes():
        if not isinstance(route, Mount):
            path = re.sub(r"\{.*?\}", "1", route.path)
            for method in sorted(route.methods - {"HEAD"}):
                yield method, path


def asks_for_credentials(path, response):
    """Return whether the API, the Open API or the panel turned a stranger away."""
    if response.headers.get("www-authenticate"):
        return refusal(response) == UNAUTHENTICATED
    if path.startswith("/open/"):
        return refusal(response) == (401, 401)
    return response.headers.get("location", "").startswith("/login")


def test_without_credentials_only_the_few_public_routes_answer(served):
    stranger = served.client()
    answered = set()
    form = {"csrf": csrf(stranger)}
    for method, path in every_route():
        response = stranger.request(method, path, data=form if method == "POST" else None)
        if not asks_for_credentials(path, response):
            answered.add(f"{method} {path.removesuffix('/')}")
    assert answered == PUBLIC_ROUTES
    mounts = [route.path for route in app.routes() if isinstance(route, Mount)]
    assert mounts == ["/static/{version}"]
    assert stranger.get("/static/any/%2e%2e/app.py").status_code == 404


def test_each_kind_of_credential_opens_only_its_own_door(served):
    browser = served.signed_in()
    token = served.token()
    assert browser.get("/tasks").status_code == 200
    assert refusal(browser.get("/api/v1/status")) == UNAUTHENTICATED
    assert served.client(token).get("/tasks").status_code == 303
    assert (
        served.client().get("/tasks", headers={"Cookie": f"ql3_session={token}"}).status_code == 303
    )
    console = re.search(r"ql3c_[\w-]+", (served.site.root / "credential.json").read_text()).group()
    for other in (console, token_of(served.link()), browser.cookies["ql3_session"]):
        assert refusal(served.client(other, "127.0.0.2").get("/api/v1/status")) == UNAUTHENTICATED
    assert refusal(served.client(token, "127.0.0.2").get("/open/envs")) == (401, 401)


@pytest.mark.parametrize("role", ROLES)
def test_a_role_may_read_exactly_what_the_table_grants_it(served, role):
    client = served.client(served.token(role))
    samples = {
        "taskId": "none",
        "triggerId": "none",
        "runId": 999,
        "backfillId": 999,
        "name": "NONE",
        "path": "none",
        "folder": "none",
        "text": "none",
    }
    for operation in OPERATIONS.values():
        if "GET" in api.methods(operation) and operation.permission:
            query = {key: samples[key] for key in required_keys(operation) if key in samples}
            granted = ROLES.index(role) >= ROLES.index(LEAST_ROLE[operation.permission])
            # A read that starts a program, as a syntax check does, takes a token with `manage`.
            needs_manage = operation.name == "script.check"
            expected = (200, 404) if granted and not needs_manage else (403,)
            assert client.get(operation.path, params=query).status_code in expected, operation.name


def required_keys(operation):
    """Return the JSON keys that an operation's request must have."""
    return {
        field.encode_name
        for field in msgspec.structs.fields(operation.request_type)
        if field.required
    }


def test_changing_what_runs_needs_both_the_role_and_manage(served):
    def attempt(role, **fields):
        client = served.client(served.token(role, **fields))
        return post(client, "task.add", taskId="managed", options={"command": "true"})

    assert refusal(attempt("owner")) == TOO_WEAK
    assert refusal(attempt("viewer", manage=True)) == FORBIDDEN
    assert attempt("operator", manage=True).json()["status"] == "created"
    viewer = served.client(served.token("viewer"))
    operator = served.client(served.token("operator"))
    assert refusal(post(viewer, "run.start", taskId="managed")) == FORBIDDEN
    assert post(operator, "run.start", taskId="managed").status_code == 200


def test_no_token_can_turn_itself_into_a_stronger_credential(owner):
    for name, fields in (
        ("link.issue", {}),
        ("account.password", {"password": "long enough"}),
        ("token.add", {"name": "more", "role": "owner", "manage": True}),
    ):
        assert refusal(post(owner, name, **fields)) == TOO_WEAK
    assert refusal(owner.post("/api/v1/credential/issue", json={})) == NOT_FOUND


def test_a_crontab_is_read_in_a_dialect_and_the_result_is_a_source(owner):
    def verdict(**fields):
        crontab = "0 7 1 * 0-6 /opt/monthly.sh"
        source = post(owner, "adoption.read_crontab", crontab=crontab, timezone="UTC", **fields)
        (line,) = post(owner, "adoption.survey", source=source.json()).json()["lines"]
        return line["verdict"], line["schedule"]

    assert verdict() == ("decision", "0 7 1 * 0-6 (UTC)")
    assert verdict(dialect="busybox") == ("translated", "0 7 1 * * (UTC)")


def test_a_token_ends_when_it_expires_or_is_revoked(served):
    brief = served.client(served.token(lifetime_ms=1000), "127.0.0.3")
    assert until(lambda: brief.get("/api/v1/status").status_code == 401)
    client = served.client(served.token(name="doomed"), "127.0.0.3")
    assert client.get("/api/v1/status").status_code == 200
    served.console(credentials.revoke, name="doomed")
    assert refusal(client.get("/api/v1/status")) == UNAUTHENTICATED


def test_a_token_works_in_its_own_project_without_naming_it_and_in_no_other(served):
    served.console(people.add_project, name="side")
    client = served.client(served.token(project_id="side"))
    assert client.get("/api/v1/task/list").json() == {"items": [], "next": None}
    for path in ("/api/v1/task/list", "/metrics"):
        assert refusal(client.get(path, params={"projectId": "default"})) == FORBIDDEN


def test_a_hook_starts_its_one_task_whatever_the_payload_and_can_do_nothing_else(served, owner):
    add(served, "hooked")
    add(served, "unhooked")
    hook = served.client(served.token("operator", task_id="hooked"))
    run = hook.post("/api/v1/hook", content=b'\xff{"taskId": "unhooked"}').json()["run"]
    assert run["taskId"] == "hooked"
    query = {"runId": run["runId"]}
    until(lambda: owner.get("/api/v1/run/show", params=query).json()["state"] == "succeeded")
    for response in (
        post(hook, "run.start", taskId="unhooked"),
        post(hook, "task.show", taskId="hooked"),
        post(hook, "run.log", runId=run["runId"]),
        hook.get("/metrics"),
        owner.post("/api/v1/hook"),
    ):
        assert refusal(response) == FORBIDDEN
    assert refusal(hook.get("/api/v1/hook")) == WRONG_METHOD


def test_a_hook_that_is_delivered_twice_starts_one_run(served):
    add(served, "delivered")
    sender = served.client(served.token("operator", task_id="delivered"))
    other_sender = served.client(served.token("operator", task_id="delivered"))

    def deliver(client, key):
        return client.post("/api/v1/hook", headers={"Idempotency-Key": key}).json()

    first = deliver(sender, "push 7")
    repeated = deliver(sender, "push 7")
    assert first["status"] == "created"
    assert repeated["status"] == "existing"
    assert repeated["run"]["runId"] == first["run"]["runId"]
    assert deliver(sender, "push 8")["status"] == "created"
    assert deliver(other_sender, "push 7")["status"] == "created"


def test_a_write_sent_again_replays_and_its_id_fits_no_other(served, owner):
    fields = {"mutationId": new_id(), "taskId": "replayed", "options": {"command": "true"}}
    first = post(owner, "task.add", **fields).json()
    assert post(owner, "task.add", **fields).json() == first | {"status": "existing"}
    other_request = fields | {"options": {"command": "false"}}
    assert refusal(post(owner, "task.add", **other_request)) == CONFLICT
    other_caller = served.client(served.token(manage=True))
    assert refusal(post(other_caller, "task.add", **fields)) == (409, "MUTATION_CONFLICT")


def test_a_refusal_carries_the_parameters_of_its_message(served, owner):
    too_large = owner.post("/api/v1/status", content=b" " * (api.BODY_LIMIT + 1)).json()
    size = format_size(api.BODY_LIMIT)
    assert too_large == {
        "code": "TOO_LARGE",
        "message": f"the request is over {size}; split it",
        "parameters": {"size": size},
    }
    assert owner.get("/api/v1/nowhere").json()["parameters"] == {}
    schemas = served.client().get("/api/openapi.json").json()["components"]["schemas"]
    assert schemas["Refusal"]["required"] == ["code", "message", "parameters"]


def test_refusals_have_stable_codes(served, owner):
    add(served, "coded", cron=["0 0 1 1 *"], timezone="UTC")
    edit = {"taskId": "coded", "options": {"command": "false"}}
    assert refusal(post(owner, "task.edit", **edit)) == (409, "REPIN_UNDECIDED")
    assert refusal(post(owner, "task.edit", **edit, repin=True, expectedRevision=7)) == CONFLICT
    assert refusal(post(owner, "task.show", taskId="none")) == NOT_FOUND
    assert refusal(post(owner, "task.show", task="coded")) == INVALID
    assert refusal(owner.get("/api/v1/run/start", params={"taskId": "coded"})) == WRONG_METHOD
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
    assert refusal(owner.post("/api/v1/task/search", content=body)) == INVALID


def test_nesting_of_any_depth_is_refused_without_a_crash(owner):
    put = """{
        "expectedRevision": null, "taskId": "deep", "enabled": true, "occurredAtMs": 1,
        "name": "Deep", "kind": "command", "labels": {},
        "spec": {"schema": "ql3/command@v1", "config": {"command": NESTED}}
    }"""
    for depth in (*range(300, 1600, 50), *range(950, 1000), 100_000):
        body = put.replace("NESTED", "[" * depth + "]" * depth)
        assert owner.post("/api/v1/task/put", content=body).status_code == 400


def test_bodies_are_bounded_whether_announced_or_streamed(served, owner):
    padding = b" " * api.BODY_LIMIT
    large = padding + b"{}"
    assert owner.post("/api/v1/status", content=b"{}".rjust(api.BODY_LIMIT)).status_code == 200
    assert refusal(owner.post("/api/v1/status", content=large)) == TOO_LARGE
    assert refusal(owner.post("/api/v1/status", content=iter([large]))) == TOO_LARGE
    manifest = padding + b'{"manifest": {"tasks": {}}}'
    assert owner.post("/api/v1/manifest/preview", content=manifest).status_code == 200
    for weaker in (served.token(), served.token("viewer", manage=True)):
        assert (
            refusal(served.client(weaker).post("/api/v1/manifest/preview", content=manifest))
            == TOO_LARGE
        )
    assert served.client().post("/login", data={"user": "x" * 20_000}).status_code == 413


def test_pages_are_bounded_and_next_leads_through_all_of_them(owner):
    ids = [f"paged-{n:03}" for n in range(300)]
    post(
        owner,
        "manifest.apply",
        manifest={"tasks": {task_id: {"command": "true"} for task_id in ids}},
    )
    first = owner.get("/api/v1/task/search", params={"text": "PAGED-"}).json()
    second = owner.get(
        "/api/v1/task/search", params={"text": "PAGED-", "after": first["next"]}
    ).json()
    assert [task["taskId"] for task in first["items"] + second["items"]] == ids
    assert len(first["items"]) == 256
    assert second["next"] is None
    for limit in (0, 257, "many"):
        assert refusal(owner.get("/api/v1/task/search", params={"limit": limit})) == INVALID


def test_an_address_that_keeps_sending_bad_tokens_stops_filling_the_audit_log(served, owner):
    good = served.token()
    secret_length = 43
    guesser = served.client(good[:-secret_length] + "A" * secret_length, "127.0.0.4")
    answers = [
        guesser.get("/api/v1/status", headers={"X-Forwarded-For": f"192.0.2.{n}"})
        for n in range(25)
    ]
    assert [refusal(answer) for answer in answers] == [UNAUTHENTICATED] * 20 + [LOCKED_OUT] * 5
    assert answers[-1].headers["retry-after"] == "900"
    events = owner.get("/api/v1/audit/list", params={"refusedOnly": True}).json()["items"]
    assert sum(event["target"] == "from 127.0.0.4" for event in events) == 20
    assert served.client(good, "127.0.0.4").get("/api/v1/status").status_code == 200


def test_no_form_is_taken_without_the_csrf_token_of_its_own_sign_in(served):
    browser = served.signed_in()
    foreign = csrf(served.signed_in(), "/account")
    for (method, path), form in itertools.product(every_route(), ({}, {"csrf": foreign})):
        if method == "POST" and not path.startswith(("/api/", "/open/")):
            assert browser.post(path, data=form).status_code == 403, path
    session = {"Cookie": f"ql3_session={browser.cookies['ql3_session']}"}
    assert browser.post("/logout", data={"csrf": csrf(browser, "/account")}).status_code == 303
    assert served.client().get("/tasks", headers=session).status_code == 303


def test_cookies_are_hidden_from_scripts_and_work_over_plain_http(served):
    browser = served.client()
    cookies = browser.get("/login").headers.get_list("set-cookie")
    cookies += use_link(browser, served.link()).headers.get_list("set-cookie")
    assert {"ql3_visitor", "ql3_session"} <= set(browser.cookies)
    for cookie in cookies:
        attributes = cookie.lower().split("; ")
        assert "httponly" in attributes
        assert "samesite=lax" in attributes
        assert "secure" not in attributes


@pytest.mark.parametrize(
    "path", ["/login", "/tasks", "/nowhere", "/api/v1/status", "/static/old/panel.css"]
)
def test_every_answer_carries_the_strict_policy(served, path):
    headers = served.client().get(path).headers
    policy = headers["content-security-policy"]
    directives = set(policy.split("; "))
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= directives
    assert "unsafe" not in policy
    assert headers["x-content-type-options"] == "nosniff"
    assert headers["referrer-policy"] == "no-referrer"
    assert headers["cache-control"] == "no-store"


def test_a_browser_may_keep_the_files_that_a_page_names(served):
    client = served.client()
    script = re.search(r'src="(\S+/)panel.js"', client.get("/login").text)[1]
    assert "immutable" in client.get(script + "forms.js").headers["cache-control"]
    assert client.get(script + "missing.js").headers["cache-control"] == "no-store"


def test_health_needs_no_token_and_tells_nothing_more(served):
    response = served.client().get("/healthz")
    assert (response.status_code, response.text) == (200, "ok\n")


def test_metrics_count_outcomes_lateness_and_stale_triggers(served):
    served.console(people.add_project, name="measured")
    options = TaskOptions(command="true", cron=["* * * * * *"], timezone="UTC")
    served.console(tasks.add, project_id="measured", task_id='say "hi"', options=options)
    viewer = served.client(served.token("viewer", project_id="measured"))

    def samples():
        values = {}
        for line in viewer.get("/metrics").text.splitlines():
            if not line.startswith("#"):
                name, _, value = line.rpartition(" ")
                assert '{project="measured"' in name
                values[re.sub(r'project="measured",?', "", name).removesuffix("{}")] = float(value)
        return values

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
    assert found["ql3_lateness_seconds_count"] >= 1
    assert found["ql3_lateness_seconds_count"] == found['ql3_lateness_seconds_bucket{le="+Inf"}']
    assert found[r'ql3_last_success_timestamp_seconds{task="say \"hi\""}'] > 1e9
    assert found['ql3_runs_unfinished{state="queued"}'] == 0
    assert found['ql3_skips_total{reason="missed"}'] == 0
    assert found[r'ql3_task_successes_total{task="say \"hi\""}'] >= 1
    assert "task=" not in viewer.get("/metrics?tasks=0").text
    for bad in ("-1", "many", "100001"):
        assert viewer.get("/metrics", params={"tasks": bad}).status_code == 400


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
        assert refusal(post(owner, name, after="\n", **fields)) == INVALID
