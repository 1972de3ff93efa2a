"""A webhook channel's events, as a receiver that knows only the secret sees them."""

import base64
import hashlib
import hmac
import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.endpoint import PRIVATE_PATH, endpoint_fixture  # noqa: F401
from support.scheduling import end_runs
from support.site import until

from ql3.model.errors import Conflict, Invalid
from ql3.model.ids import new_id
from ql3.model.units import HOUR
from ql3.notify import couriers, webhooks
from ql3.notify.delivery import deliver
from ql3.operations.health import channels
from ql3.operations.runs import runs
from ql3.store import notices

KEY = bytes(range(32))
SECRET = f"whsec_{base64.b64encode(KEY).decode()}"
MANUAL = (Path(__file__).parents[3] / "docs/reference/webhook-events.md").read_text()


def manual_s_example(language):
    (example,) = re.findall(rf"^```{language}\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)
    return example


def verified(request, key=KEY):
    """Return a request's event, once it is shown to be genuine and fresh."""
    headers = request.headers
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + request.body
    digest = hmac.new(key, signed, hashlib.sha256).digest()
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
    assert abs(int(headers["webhook-timestamp"]) - time.time()) < 300
    assert (request.method, request.path) == ("POST", PRIVATE_PATH)
    assert headers["content-type"] == "application/json"
    event = json.loads(request.body)
    assert event["id"] == headers["webhook-id"]
    return event


@pytest.fixture
def events(world, endpoint):
    """Return a function that delivers what waits, and returns the events that were tried."""
    world.call(channels.add, url=f"webhook+{endpoint.url}#{SECRET}")

    def tried():
        world.now_ms += HOUR
        seen = len(endpoint.requests)
        deliver(world.db, world.deployment)
        return [verified(request) for request in endpoint.requests[seen:]]

    return tried


def fail_new_tasks(world, count):
    task_ids = [f"job{number:02}" for number in range(count)]
    for task_id in task_ids:
        world.add(task_id)
        world.call(runs.start, task_id=task_id)
        end_runs(world, "failed", exit_code=1)
    return task_ids


def task_ids_of(events):
    return [event["data"]["taskId"] for event in events]


def test_the_signature_is_that_of_the_reference_libraries():
    key = base64.b64decode("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
    signature = webhooks.signature(
        key, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, b'{"test": 2432232314}'
    )
    assert signature == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_a_key_pairs_a_problem_with_its_recovery_in_the_documented_fields(world, events):
    (task_id,) = fail_new_tasks(world, 1)
    world.call(runs.start, task_id=task_id)
    end_runs(world)
    raised, resolved = events()

    assert (raised["type"], resolved["type"]) == ("problem.raised", "problem.resolved")
    assert raised["data"]["key"] == resolved["data"]["key"] == "default/failure/job00"
    assert (raised["data"]["code"], raised["data"]["runId"]) == ("failed", 1)
    assert (raised["data"]["isTrouble"], resolved["data"]["isTrouble"]) == (True, False)
    documented = json.loads(manual_s_example("json"))
    assert list(raised) == list(documented)
    assert list(raised["data"]) == list(resolved["data"]) == list(documented["data"])


def test_a_storm_keeps_its_order_on_one_connection(world, endpoint, events):
    task_ids = fail_new_tasks(world, 25)
    arrived = events()
    assert task_ids_of(arrived) == task_ids
    assert len({event["id"] for event in arrived}) == len(task_ids)
    assert len({request.client_port for request in endpoint.requests}) == 1


@pytest.mark.parametrize("status", [302, 401, 503])
def test_a_failure_holds_back_the_rest_and_the_retry_has_the_same_id(
    world, endpoint, events, status
):
    fail_new_tasks(world, 3)
    endpoint.statuses = [200, status]
    endpoint.headers = {"Location": endpoint.url}
    _, failed = events()
    (channel,) = world.call(channels.list_channels)
    assert f"code {status}" in channel.reason

    retried, last = events()
    assert retried == failed
    assert last["data"]["taskId"] == "job02"


def test_an_event_that_keeps_being_refused_is_set_aside(world, endpoint, events):
    fail_new_tasks(world, 2)
    endpoint.statuses = [422] * 4
    assert task_ids_of(events() + events()) == ["job00"] * 3
    _, note, following = events()
    assert (note["type"], following["data"]["taskId"]) == ("channel.set_aside", "job01")


def test_a_notice_that_is_dropped_during_the_round_is_passed_over(world, events, monkeypatch):
    fail_new_tasks(world, 3)
    pack = couriers._WebhookCourier.pack_notices

    def pack_and_drop_the_second(*arguments, **options):
        world.db.execute("DELETE FROM outbox WHERE notice LIKE '%job01%'")
        return pack(*arguments, **options)

    monkeypatch.setattr(couriers._WebhookCourier, "pack_notices", pack_and_drop_the_second)
    assert task_ids_of(events()) == ["job00", "job02"]


def test_a_job_s_long_message_is_one_event(world, events):
    text = '签到 "done"\n' * 1000
    with world.db.transaction():
        notices.pass_on(world.db, "default", [("Report", text), ("Report", text)])
    first, second = events()
    assert (first["type"], first["data"]["text"]) == ("job.message", text)
    assert first["id"] != second["id"]


def test_a_secret_is_made_where_none_is_given_and_signs_the_test(world, endpoint):
    saved = world.call(channels.add, url=f"webhook+{endpoint.url}")
    assert (saved.name, saved.service) == ("webhook", "Webhook")
    assert [result.delivered for result in world.call(channels.test)] == [True]
    key = base64.b64decode(saved.secret.removeprefix("whsec_"))
    assert [verified(request, key)["type"] for request in endpoint.requests] == ["channel.test"]


def test_a_secret_changes_only_on_request_and_is_shown_once(world, endpoint):
    url = f"webhook+{endpoint.url}"
    first = world.call(channels.add, url=url, name="pager")
    again = world.call(channels.add, url=url, name="pager")
    assert (again.status, again.secret) == ("unchanged", None)
    with pytest.raises(Conflict, match="has this URL already"):
        world.call(channels.add, url=f"{url}#{SECRET}", name="other")

    rotation = {"name": "pager", "new_secret": True, "mutation_id": new_id()}
    second = world.call(channels.edit, **rotation)
    assert second.secret != first.secret
    assert world.call(channels.edit, **rotation).secret is None
    world.call(channels.test)
    (request,) = endpoint.requests
    verified(request, base64.b64decode(second.secret.removeprefix("whsec_")))


@pytest.mark.parametrize("new_world", ["sqlite"], indirect=True)
@pytest.mark.filterwarnings("ignore:'imghdr' is deprecated")  # Apprise imports it.
def test_a_wrong_url_is_refused_without_being_quoted(world):
    advice_by_url = {
        "https://receiver.invalid/private": "put webhook\\+ in front",
        "webhook+ftp://receiver.invalid/private": "reads like",
        "webhook+https:///private": "reads like",
        "webhook+https://receiver.invalid:port/private": "reads like",
        "webhook+https://receiver.invalid/private\nmore": "reads like",
        "webhook+https://receiver.invalid/#private": "signing secret",
        "webhook+https://receiver.invalid/#whsec_privateA": "signing secret",
        "webhook+https://receiver.invalid/#whsec_private密": "signing secret",
    }
    for url, advice in advice_by_url.items():
        with pytest.raises(Invalid, match=advice) as refusal:
            world.call(channels.add, url=url)
        assert "private" not in str(refusal.value)


@pytest.mark.parametrize("new_world", ["sqlite"], indirect=True)
def test_the_manual_s_receiver_takes_only_what_its_secret_signed(world, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as free:
        _, port = free.getsockname()
    url = f"webhook+http://127.0.0.1:{port}"
    world.call(channels.add, name="right", url=f"{url}/a#{SECRET}")
    world.call(channels.add, name="wrong", url=f"{url}/b#whsec_{'A' * 32}")
    with subprocess.Popen(
        [sys.executable, "-c", manual_s_example("python")],
        env=os.environ | {"SECRET": SECRET, "PORT": str(port)},
        stdout=subprocess.PIPE,
    ) as receiver:
        try:
            until(lambda: world.call(channels.test, name="right")[0].delivered)
            (refused,) = world.call(channels.test, name="wrong")
        finally:
            receiver.kill()
        assert receiver.stdout.read().count(b"channel.test") == 1
    assert "code 401" in refused.reason
