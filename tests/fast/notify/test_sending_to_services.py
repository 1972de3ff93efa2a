"""Single messages go through Apprise's real plug-ins to stand-ins of the services."""

import io
import json
import re
import socket
import ssl
import sys
import threading
import time
from email.utils import formatdate
from functools import partial

import pytest
import requests
from support.stand_ins import KINDS, POISON, SECRET, stand_ins_fixture  # noqa: F401

from ql3.model.units import HOUR, SECOND
from ql3.notify import answers, rules, services
from ql3.notify.drafts import Draft
from ql3.notify.push import table
from ql3.notify.receipts import Fault
from ql3.notify.splitting import MAX_PARTS, split
from ql3.qinglong import push

every_service = pytest.mark.parametrize("name", KINDS)
HELLO = Draft("title", "hello")


def send_in_parts(service, title, body):
    for part in split(Draft(title, body), partial(services.fits, service.url)):
        assert services.submit(service.url, part.draft).delivered
    return [text.partition("\n")[::2] for text in service.shown]


def test_the_transport_refuses_what_is_not_a_stand_in(stand_ins):
    with socket.create_server(("127.0.0.1", 0)) as other:
        address = f"127.0.0.1:{other.getsockname()[1]}"
        for url in (f"json://{address}", f"mailto://{address}?from=a@example.org&smtp=127.0.0.1"):
            assert not services.submit(url, HELLO).delivered
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    assert len(stand_ins.strays) == 2
    stand_ins.strays.clear()


@every_service
@pytest.mark.parametrize("filling", ["word ", "签到成功", "😀", "<&>_*", "\x1b[0m"])
def test_a_long_message_arrives_whole_in_numbered_parts(stand_ins, name, filling):
    lines = [f"{number} {filling * 12}." for number in range(100 if name == "wecom" else 120)]
    parts = send_in_parts(stand_ins[name], "每日 report", "\n".join(lines))
    assert [line for _, body in parts for line in body.splitlines()] == lines
    numbered = [f"[{number}/{len(parts)}] 每日 report" for number in range(1, len(parts) + 1)]
    assert [title for title, _ in parts] == (numbered if len(parts) > 1 else ["每日 report"])


@every_service
@pytest.mark.parametrize("character", ["a", "汉", "😀", "&"])
def test_the_longest_part_is_within_the_limit_and_the_cut_is_named(stand_ins, name, character):
    service = stand_ins[name]
    draft = Draft("标" * 300, character * 40_000)
    (part,) = split(draft, partial(services.fits, service.url), max_parts=1)
    assert services.submit(service.url, part.draft).delivered
    title, text, note = service.shown[0].split("\n")
    assert set(title) <= {"标", "…"}
    assert note == f"[{40_000 - len(text)} more characters were cut]"


@pytest.mark.parametrize(
    ("name", "character", "count"),
    [
        ("telegram", "&", 4070),
        ("telegram", "😀", 2035),
        ("discord", "汉", 1990),
        ("discord", "_", 995),
        ("wecom", "汉", 679),
        ("ntfy", "汉", 1365),
        ("dingtalk", "汉", 2990),
    ],
)
def test_the_room_that_a_service_has_is_used(stand_ins, name, character, count):
    assert services.fits(stand_ins[name].url, Draft("title", character * count))
    assert not services.fits(stand_ins[name].url, Draft("title", character * (count + 30)))


@pytest.mark.parametrize("name", ["telegram", "discord", "wecom", "dingtalk", "ntfy"])
def test_a_message_that_was_not_fitted_is_refused_and_not_called_delivered(stand_ins, name):
    assert services.submit(stand_ins[name].url, Draft("t", "汉" * 5500)).fault is Fault.REFUSED
    assert stand_ins[name].refused_for_size == 1


def test_another_service_gets_the_limit_that_apprise_states(stand_ins):
    sms = partial(services.fits, "clicksend://user:key@15551234567")
    parts = split(Draft("t" * 250, "word " * 1000), sms)
    assert len(parts) == MAX_PARTS
    assert all(len(f"{part.draft.title}\r\n{part.draft.body}") <= 160 for part in parts)
    assert parts[-1].draft.body.endswith("more characters were cut]")


@pytest.mark.parametrize("character", ["e\u0301", "👨‍👩‍👧", "👍🏽", "🇨🇳", "❤️"])
def test_a_line_longer_than_a_part_is_split_between_characters(character):
    parts = split(Draft("", character * 60), lambda draft: len(draft.body) <= 53)
    assert "".join(part.draft.body for part in parts) == character * 60
    assert {part.draft.body.replace(character, "") for part in parts} == {""}


@every_service
@pytest.mark.parametrize("option", ["", "optional=yes&retry=2"])
def test_each_kind_of_failure_is_told_apart_without_the_secret(stand_ins, name, option):
    service = stand_ins[name]
    url = service.url + (("&" if "?" in service.url else "?") + option if option else "")
    refused = services.submit(url, Draft("title", POISON))
    service.mood = "down"
    down = services.submit(url, HELLO)
    service.mood = "busy"
    busy = services.submit(url, HELLO)
    service.mood, service.secret = "up", "another"
    wrong = services.submit(url, HELLO)

    assert service.shown == []
    assert (refused.fault, down.fault) == (Fault.REFUSED, Fault.UNAVAILABLE)
    assert wrong.fault is Fault.MISCONFIGURED
    assert "credentials" in wrong.reason
    if name == "mail":
        assert busy.fault is Fault.UNAVAILABLE
    else:
        assert busy.fault is Fault.RATE_LIMITED
        assert busy.retry_after_ms == service.busy_for_seconds * SECOND
    assert SECRET not in repr([refused, down, busy, wrong])


@pytest.mark.parametrize("name", ["wecom", "dingtalk"])
def test_a_page_from_a_proxy_is_no_delivery(stand_ins, name):
    stand_ins[name].answer = lambda request: (200, "<html>Please log in</html>", {})
    assert services.submit(stand_ins[name].url, HELLO).fault is Fault.UNAVAILABLE


def test_a_redirect_that_drops_the_message_is_no_delivery(stand_ins):
    ntfy = stand_ins["ntfy"]
    moved = (301, "", {"Location": f"https://{ntfy.host}/"})
    ntfy.answer = lambda request: moved if request.method == "POST" else (200, "<html>", {})
    receipt = services.submit(ntfy.url.replace("ntfys:", "ntfy:"), HELLO)
    assert (receipt.fault, "moved" in receipt.reason) == (Fault.MISCONFIGURED, True)


def test_slacks_api_refuses_with_http_200(stand_ins):
    slack = stand_ins["slack"]
    slack.host = "slack.com"
    faults = []
    for error in ("invalid_auth", "not_in_channel", "msg_too_long", "BROKEN"):
        slack.answer = lambda request, error=error: (200, {"ok": False, "error": error}, {})
        faults.append(services.submit(f"slack://xoxb-1-{SECRET}/#ops", HELLO).fault)
    assert faults == [Fault.MISCONFIGURED, Fault.MISCONFIGURED, Fault.REFUSED, Fault.REFUSED]


@pytest.mark.parametrize(
    ("name", "answer", "fault"),
    [
        ("dingtalk", {"errcode": 660026}, Fault.RATE_LIMITED),
        ("dingtalk", {"errcode": 90030}, Fault.RATE_LIMITED),
        ("dingtalk", {"errcode": 400101}, Fault.MISCONFIGURED),
        ("dingtalk", {"errcode": 400102}, Fault.MISCONFIGURED),
        ("dingtalk", {"errcode": 400106}, Fault.MISCONFIGURED),
        ("slack", {"ok": False, "error": "rate_limited"}, Fault.RATE_LIMITED),
    ],
)
def test_a_limit_or_a_closed_robot_is_not_blamed_on_the_message(stand_ins, name, answer, fault):
    stand_ins[name].answer = lambda request: (200, answer, {})
    assert services.submit(stand_ins[name].url, HELLO).fault is fault


def test_mattermost_gets_no_mention_in_its_own_form_or_in_slacks(stand_ins):
    server = stand_ins["slack"]
    server.host = "chat.example.org"
    texts = []

    def answer(request):
        texts.append(json.loads(request.body)["text"])
        return 200, "ok", {}

    server.answer = answer
    services.submit(f"mmosts://{server.host}/{SECRET}", Draft("", "@all <!channel> <@beqkgo4w>"))
    assert texts == ["@\u200ball <\u200b!channel> <\u200b@beqkgo4w>"]


def test_a_wrong_recipient_is_named_and_one_among_good_ones_is_a_partial_delivery(stand_ins):
    telegram, mail = stand_ins["telegram"], stand_ins["mail"]
    for url in (telegram.url.replace("1001", "1002"), mail.url.replace("ops@", "nobody@")):
        assert "recipient is unknown" in services.submit(url, HELLO).reason
    for url in (
        f"{telegram.url}/1002",
        f"{mail.url},nobody@example.org",
        f"{mail.url}&cc=nobody@example.org",
    ):
        assert services.submit(url, HELLO).fault is Fault.PARTIAL
    assert (len(telegram.shown), len(mail.shown)) == (1, 2)


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        (socket.gaierror(), "could not be resolved"),
        (ConnectionRefusedError(), "refused the connection"),
        (ssl.SSLCertVerificationError(), "certificate"),
        (TimeoutError(), "in time"),
        (ConnectionResetError(), "connection to the service failed"),
    ],
)
def test_a_network_error_is_put_in_plain_words(stand_ins, cause, words):
    def fail(request):
        raise requests.ConnectionError(request.url) from cause

    stand_ins["telegram"].answer = fail
    receipt = services.submit(stand_ins["telegram"].url, HELLO)
    assert receipt.fault is Fault.UNAVAILABLE
    assert words in receipt.reason


def test_a_service_that_never_answers_fails_the_delivery_and_gets_no_more(stand_ins, monkeypatch):
    monkeypatch.setattr(services, "SEND_TIMEOUT", 0.01)
    given_up = threading.Event()
    asked = []

    def hang(request):
        asked.append(request)
        given_up.wait()
        return 200, {"ok": True}, {}

    stand_ins["telegram"].answer = hang
    before = set(threading.enumerate())
    assert services.submit(f"{stand_ins['telegram'].url}/1002", HELLO) == answers.TIMED_OUT
    given_up.set()
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert len(asked) <= 1


def test_retry_after_is_seconds_or_a_date_and_bounded():
    def wait(header):
        return answers.of_status(503, header).retry_after_ms

    assert [wait(text) for text in ("1.5", "-1", "soon", "nan", "inf")] == [1500, 0, 0, 0, 0]
    assert wait("99999999") == answers.LONGEST_RETRY_AFTER_MS
    assert wait(formatdate(time.time() + 3600, usegmt=True)) == pytest.approx(HOUR, rel=0.1)


MARKUP = (
    "@everyone <!channel> <@all> <b>x</b> &amp; __init__.py [a](https://example.org/a_b)\n# `x`"
)


@every_service
def test_text_is_shown_as_it_was_written(stand_ins, name):
    ((title, body),) = send_in_parts(stand_ins[name], "<i>*t*\r\nBcc: x@example.org", MARKUP)
    assert title == "<i>*t* Bcc: x@example.org"
    assert body.replace("\u200b", "") == MARKUP


def test_text_calls_nobody(stand_ins):
    discord, slack, wecom, dingtalk = (
        stand_ins[name] for name in ("discord", "slack", "wecom", "dingtalk")
    )
    for service in (discord, slack, wecom, dingtalk):
        services.submit(service.url, Draft(MARKUP, MARKUP))
    assert discord.payloads[0]["allowed_mentions"] == {"parse": [], "users": [], "roles": []}
    assert r"\_\_init\_\_.py \[a](https://example.org/a_b)" in discord.payloads[0]["content"]
    assert not re.search("<[!@]", json.dumps(slack.payloads + wecom.payloads))
    assert dingtalk.payloads[0]["at"] == {"atMobiles": [], "isAtAll": False}

    services.submit(f"{discord.url}?ping=<@42>", Draft("t", "<@7>"))
    assert discord.payloads[1]["allowed_mentions"]["users"] == ["42"]


def test_a_stored_list_of_urls_reaches_each_and_fits_the_smallest(stand_ins):
    wecom, slack = stand_ins["wecom"], stand_ins["slack"]
    both = f"{slack.url}, {wecom.url}"
    assert not services.fits(both, Draft("t", "x" * 3000))
    assert services.submit(both, HELLO).delivered
    assert wecom.shown == slack.shown == ["title\nhello"]
    wecom.secret = "another"
    assert services.submit(both, HELLO).fault is Fault.PARTIAL


def test_a_workflow_of_slack_calls_nobody_by_its_title(stand_ins):
    stand_ins["slack"].take = lambda *_: (200, {"ok": True}, {})
    url = f"https://hooks.slack.com/triggers/T1/2/{SECRET}"
    assert services.submit(url, Draft("<!channel>", "<!here>")).delivered
    assert "<!" not in stand_ins["slack"].payloads[0]["text"]


def test_every_service_with_rules_is_one_of_apprises_or_a_push_service():
    from apprise.manager_plugins import NotificationManager

    names = {str(plugin.service_name) for plugin in NotificationManager().plugins()}
    names |= {service.name for service in table.SERVICES}
    assert set(rules._RULES_BY_SERVICE) - names == set()


@every_service
def test_odd_messages_go_out(stand_ins, name):
    for draft in (Draft("only a title", " \n"), Draft("", "no title"), Draft("t", "half \ud83d")):
        assert services.submit(stand_ins[name].url, draft).delivered


def test_a_scripts_push_is_split_and_each_failure_is_named(stand_ins, monkeypatch, capsys):
    lines = [f"账号 {number} 签到成功" for number in range(400)]
    variables = {"TG_BOT_TOKEN": f"1:{SECRET}", "TG_USER_ID": 1001, "QYWX_KEY": SECRET}
    message = json.dumps(["签到", "\n".join(lines), variables]).encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(message)))
    stand_ins["wecom"].room = 2
    push.main()
    shown = stand_ins["telegram"].shown
    assert [line for text in shown for line in text.splitlines()[2:]] == lines
    assert capsys.readouterr().err == (
        "notify: WeCom Bot did not accept the message from part 3 of 5 on. "
        "The service is out of order (code 502).\n"
    )
