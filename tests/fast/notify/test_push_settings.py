"""Each push service gets the request that 2.x sends it, at the configured host and nowhere else.

The expected requests follow `sample/notify.py`, `sample/notify.js` and `back/services/notify.ts`
of QingLong. No request leaves the process, except those to servers on the loopback interface.
"""

import email
import hmac
import io
import json
import smtplib
import sys
import threading
from base64 import b64decode, b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, parse_qsl, urlsplit

import pytest
import urllib3
from support.stand_ins import stand_ins_fixture  # noqa: F401

from ql3.model import push_destinations
from ql3.model.errors import Invalid
from ql3.notify import services
from ql3.notify.drafts import Draft
from ql3.notify.push import table
from ql3.notify.receipts import Fault
from ql3.qinglong import push
from ql3.qinglong.v2.adoption.push_settings import channel_url

KEY = "s3cretKey"
TEXT = "标题\n\na&b\nc"
YES = {"errcode": 0, "code": 0, "ok": True, "id": 1, "access_token": "granted"}


@pytest.fixture
def send(monkeypatch, capsys):
    """Return what sends as a script does, and returns the log."""

    def send(settings, title="标题", content="a&b\nc", options=None, caller=("node",)):
        message = json.dumps([title, content, options or {}, *caller]).encode()
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(message)))
            patch.setattr(push, "os", SimpleNamespace(environ=settings))
            push.main()
        log = "".join(capsys.readouterr())
        assert KEY not in log
        return log

    return send


@pytest.fixture
def wire(stand_ins):
    """Take every request, whatever its host, and give `answer` to it."""
    wire = SimpleNamespace(requests=[], status=200, answer=YES, headers={})

    def transport(adapter, request):
        wire.requests.append(request)
        text = wire.answer if isinstance(wire.answer, str) else json.dumps(wire.answer)
        content = io.BytesIO(text.encode())
        raw = urllib3.HTTPResponse(content, wire.headers, wire.status, preload_content=False)
        return adapter.build_response(request, raw)

    stand_ins.transport = transport
    return wire


def body_of(request):
    text = request.body if isinstance(request.body, str) else (request.body or b"").decode()
    content_type = request.headers.get("Content-Type", "")
    if "json" in content_type:
        return json.loads(text)
    return dict(parse_qsl(text)) if "urlencoded" in content_type else text


def case(settings, url, body, answer=YES, headers=None):
    """Return a case whose settings are written as `NAME=VALUE NAME=VALUE`."""
    values = dict(pair.split("=", 1) for pair in settings.split())
    return pytest.param(values, url, body, answer, headers or {}, id=next(iter(values)))


PAGE = "<h1>标题</h1><br/><div style='white-space: pre-wrap;'>a&b\nc</div>"
WXPUSHER = {"content": PAGE, "summary": "标题", "contentType": 2}
WECOM_TEXT = {"msgtype": "text", "text": {"content": TEXT}}
WECOM_APP = {"touser": "ann|bob", "agentid": "7", "safe": "0"}
LARK = {"msg_type": "text", "content": {"text": TEXT}}
DEER = {"pushkey": KEY, "text": "标题", "desp": "a&b\nc", "type": "markdown"}
PUSHME = {"push_key": KEY, "title": "标题", "content": "a&b\nc"}
TELEGRAM = {"chat_id": "-45", "text": TEXT, "disable_web_page_preview": True}
CASES = [
    case(
        f"BARK_PUSH={KEY}",
        f"https://api.day.app/{KEY}",
        {"title": "标题", "body": "a&b\nc"},
        {"code": 200},
    ),
    case(
        f"BARK_PUSH=http://own.test:81/bark/{KEY}/ BARK_GROUP=g BARK_SOUND=bell BARK_LEVEL=critical"
        " BARK_ICON=https://i.test/i BARK_URL=https://u.test BARK_ARCHIVE=1",
        f"http://own.test:81/bark/{KEY}/",
        {"title": "标题", "body": "a&b\nc", "group": "g", "sound": "bell", "level": "critical"}
        | {"icon": "https://i.test/i", "url": "https://u.test", "isArchive": "1"},
        {"code": 200},
    ),
    case(
        f"GOTIFY_URL=https://own.test/sub/ GOTIFY_TOKEN={KEY} GOTIFY_PRIORITY=7",
        f"https://own.test/sub/message?token={KEY}",
        {"title": "标题", "message": "a&b\nc", "priority": "7"},
    ),
    case(
        f"IGOT_PUSH_KEY={KEY}",
        f"https://push.hellyw.com/{KEY.lower()}",
        {"title": "标题", "content": "a&b\nc"},
        {"ret": 0},
    ),
    case(
        f"NTFY_TOPIC=news NTFY_TOKEN={KEY}",
        "https://ntfy.sh/news",
        "a&b\nc",
        headers={
            "Authorization": f"Bearer {KEY}",
            "Priority": "3",
            "Title": "=?utf-8?B?5qCH6aKY?=",
        },
    ),
    case(
        "NTFY_TOPIC=news NTFY_URL=https://own.test/ntfy NTFY_USERNAME=u NTFY_PASSWORD=p"
        " NTFY_PRIORITY=5 NTFY_ACTIONS=view",
        "https://own.test/ntfy/news",
        "a&b\nc",
        headers={"Authorization": "Basic dTpw", "Priority": "5", "Actions": "=?utf-8?B?dmlldw==?="},
    ),
    case(
        f"DEER_KEY={KEY}",
        "https://api2.pushdeer.com/message/push",
        DEER,
        {"content": {"result": [1]}},
    ),
    case(
        f"DEER_KEY={KEY} DEER_URL=http://own.test/deer/message/push",
        "http://own.test/deer/message/push",
        DEER,
        {"content": {"result": [1]}},
    ),
    case(f"PUSHME_KEY={KEY}", "https://push.i-i.me/", PUSHME, "success"),
    case(
        f"PUSHME_KEY={KEY} PUSHME_URL=http://own.test:3010",
        "http://own.test:3010/",
        PUSHME,
        "success",
    ),
    case(
        f"DD_BOT_TOKEN={KEY}",
        f"https://oapi.dingtalk.com/robot/send?access_token={KEY}",
        WECOM_TEXT,
    ),
    case(f"FSKEY={KEY}", f"https://open.feishu.cn/open-apis/bot/v2/hook/{KEY}", LARK),
    case(f"FSKEY=https://own.test/hook/{KEY}", f"https://own.test/hook/{KEY}", LARK),
    case(
        f"CHAT_URL=http://own.test/webapi/entry.cgi?version=2&token= CHAT_TOKEN=%22{KEY}%22",
        f"http://own.test/webapi/entry.cgi?version=2&token=%22{KEY}%22",
        {"payload": json.dumps({"text": "标题\na&b\nc"})},
        {"success": True},
    ),
    case(
        f"TG_BOT_TOKEN=1:{KEY} TG_USER_ID=-45",
        f"https://api.telegram.org/bot1:{KEY}/sendMessage",
        TELEGRAM,
    ),
    case(
        f"TG_BOT_TOKEN=1:{KEY} TG_USER_ID=-45 TG_API_HOST=own.test/tg",
        f"https://own.test/tg/bot1:{KEY}/sendMessage",
        TELEGRAM,
    ),
    case(
        f"QYWX_KEY={KEY}", f"https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key={KEY}", WECOM_TEXT
    ),
    case(
        f"QYWX_KEY={KEY} QYWX_ORIGIN=http://own.test/wx",
        f"http://own.test/wx/cgi-bin/webhook/send?key={KEY}",
        WECOM_TEXT,
    ),
    case(
        f"QYWX_AM=corp,{KEY},ann|bob,7 QYWX_ORIGIN=http://own.test",
        "http://own.test/cgi-bin/message/send?access_token=granted",
        WECOM_APP | WECOM_TEXT,
    ),
    case(
        f"QYWX_AM=corp,{KEY},ann|bob,7,picture",
        "https://qyapi.weixin.qq.com/cgi-bin/message/send?access_token=granted",
        WECOM_APP
        | {
            "msgtype": "mpnews",
            "mpnews": {
                "articles": [
                    {
                        "title": "标题",
                        "thumb_media_id": "picture",
                        "content": "a&b<br/>c",
                        "digest": "a&b\nc",
                    }
                ]
            },
        },
    ),
    case(
        f"AIBOTK_KEY={KEY} AIBOTK_TYPE=room AIBOTK_NAME=home",
        "https://api-bot.aibotk.com/openapi/v1/chat/room",
        {
            "apiKey": KEY,
            "roomName": "home",
            "message": {"type": 1, "content": "【青龙快讯】\n\n标题\na&b\nc"},
        },
    ),
    case(
        f"OPENILINK_APP_TOKEN={KEY} OPENILINK_HUB_URL=https://own.test/ OPENILINK_CONTEXT_TOKEN=c",
        "https://own.test/bot/v1/message/send",
        {"type": "text", "content": TEXT, "context_token": "c"},
        headers={"Authorization": f"Bearer {KEY}"},
    ),
    case(
        f"PUSH_PLUS_TOKEN={KEY} PUSH_PLUS_USER=family PUSH_PLUS_TO=ann PUSH_PLUS_CHANNEL=cp"
        " PUSH_PLUS_WEBHOOK=w PUSH_PLUS_CALLBACKURL=https://c.test",
        "https://www.pushplus.plus/send",
        {"token": KEY, "title": "标题", "content": "a&b<br>c", "template": "html", "channel": "cp"}
        | {"topic": "family", "to": "ann", "webhook": "w", "callbackUrl": "https://c.test"},
        {"code": 200},
    ),
    case(
        f"PUSH_KEY={KEY}",
        f"https://sctapi.ftqq.com/{KEY}.send",
        {"text": "标题", "desp": "a&b\n\nc"},
    ),
    case(
        f"PUSH_KEY=sctp12t{KEY}",
        f"https://12.push.ft07.com/send/sctp12t{KEY}.send",
        {"text": "标题", "desp": "a&b\n\nc"},
    ),
    case(
        f"WE_PLUS_BOT_TOKEN={KEY} WE_PLUS_BOT_RECEIVER=ann WE_PLUS_BOT_VERSION=personal",
        "https://www.weplusbot.com/send",
        {
            "token": KEY,
            "title": "标题",
            "content": "a&b\nc",
            "template": "txt",
            "receiver": "ann",
            "version": "personal",
        },
        {"code": 200},
    ),
    case(
        f"WXPUSHER_APP_TOKEN={KEY} WXPUSHER_TOPIC_IDS=1;2; WXPUSHER_UIDS=UID_a",
        "https://wxpusher.zjiecode.com/api/send/message",
        WXPUSHER | {"appToken": KEY, "topicIds": [1, 2], "uids": ["UID_a"], "verifyPayType": 0},
        {"code": 1000},
    ),
    case(
        f"WXPUSHER_SPT_LIST={KEY},b",
        "https://wxpusher.zjiecode.com/api/send/message/simple-push",
        WXPUSHER | {"sptList": [KEY, "b"]},
        {"code": 1000},
    ),
    case(
        f"CHRONOCAT_URL=http://own.test CHRONOCAT_TOKEN={KEY} CHRONOCAT_QQ=user_id=1;group_id=2",
        "http://own.test/api/message/send",
        {
            "peer": {"chatType": 2, "peerUin": "2"},
            "elements": [{"elementType": 1, "textElement": {"content": TEXT}}],
        },
        headers={"Authorization": f"Bearer {KEY}"},
    ),
    case(
        f"GOBOT_URL=http://own.test/send_group_msg GOBOT_QQ=group_id=2 GOBOT_TOKEN={KEY}",
        f"http://own.test/send_group_msg?access_token={KEY}&group_id=2",
        {"message": "标题\na&b\nc"},
        {"retcode": 0},
    ),
    case(f"QMSG_KEY={KEY} QMSG_TYPE=group", f"https://qmsg.zendee.cn/group/{KEY}", {"msg": TEXT}),
]


@pytest.mark.parametrize(("settings", "url", "body", "answer", "headers"), CASES)
def test_a_service_gets_the_request_of_2x(send, wire, settings, url, body, answer, headers):
    wire.answer = answer
    assert send(settings) == ""
    request = wire.requests[-1]
    assert (request.method, request.url, body_of(request)) == ("POST", url, body)
    assert {name: request.headers[name] for name in headers} == headers

    # The same settings in the panel make a channel that sends to the same place.
    service = next(each for each in table.SERVICES if next(iter(settings)) in each.required)
    if all(service.variables[name] for name in settings):
        panel = {service.variables[name]: value for name, value in settings.items()}
        channel = channel_url({"type": service.kind, **panel})
        assert services.submit(channel, Draft("title", "body")).delivered
        assert wire.requests[-1].url == url

    assert send(settings, "alone", "") == ""
    assert "alone" in str(body_of(wire.requests[-1]))

    # A refusal is named, without the service's words. A redirect is one, and is not followed.
    wire.answer = {"code": 903, "errcode": 903, "message": f"bad {KEY}"}
    if service.name != "Chronocat":
        assert f"{service.name} did not accept the message. " in send(settings)
    wire.status, wire.headers = 307, {"Location": "https://elsewhere.test/"}
    assert "has moved (code 307)" in send(settings)
    assert {urlsplit(each.url).netloc for each in wire.requests} == {urlsplit(url).netloc}


def test_lark_and_dingtalk_sign_their_requests(send, wire):
    assert send({"FSKEY": "k", "FSSECRET": KEY}) == ""
    fields = body_of(wire.requests.pop())
    assert b64decode(fields["sign"]) == hmac.digest(
        f"{fields['timestamp']}\n{KEY}".encode(), b"", "sha256"
    )

    assert send({"DD_BOT_TOKEN": "t", "DD_BOT_SECRET": KEY}) == ""
    (request,) = wire.requests
    assert request.url.startswith("https://oapi.dingtalk.com/robot/send?access_token=t&")
    query = dict(parse_qsl(urlsplit(request.url).query))
    signature = hmac.digest(KEY.encode(), f"{query['timestamp']}\n{KEY}".encode(), "sha256")
    assert query["sign"] == b64encode(signature).decode()


def test_a_wecom_app_signs_in_and_node_picks_the_accounts_member(send, wire):
    settings = {"QYWX_AM": f"corp,{KEY},ann|bob,7,0"}
    send(settings, content="签到号 2")
    send(settings, content="签到号 2", caller=())
    login, from_node, _, from_python = wire.requests
    assert login.url.endswith(f".com/cgi-bin/gettoken?corpid=corp&corpsecret={KEY}")
    assert (body_of(from_node)["touser"], body_of(from_python)["touser"]) == ("bob", "ann|bob")
    assert body_of(from_node)["textcard"]["description"] == "签到号 2"
    wire.answer = YES | {"invaliduser": "bob"}
    assert "Only some of the recipients" in send(settings)


def test_options_replace_settings_or_add_fields(send, wire):
    options = {"BARK_GROUP": "mine", "BARK_SOUND": None, "url": "https://u.test", "0": "a"}
    options |= {"CONSOLE": True}
    wire.answer = {"code": 200}
    assert send({"BARK_PUSH": "k", "BARK_SOUND": "bell"}, "t", "c", options) == "t\n\nc\n"
    expected = {"title": "t", "body": "c", "group": "mine", "url": "https://u.test"}
    assert body_of(wire.requests[0]) == expected


TRICKY = 'say "hi" $title\n&x=1'


@pytest.mark.parametrize(
    ("content_type", "template", "expected"),
    [
        ("text/plain", "msg: $title - $content", f"msg: 7 - {TRICKY}"),
        ("text/plain", '{"a": "$content"}', json.dumps({"a": TRICKY})),
        ("application/json", '{"a": ["$content"]}', {"a": [TRICKY]}),
        (
            "application/json",
            'a: [$title] $content\r\nb:{"c":"$title"}\nid: 12\non: true\nto: ["x"]\nt: $title',
            {"a": f"[7] {TRICKY}", "b": {"c": "7"}, "id": 12, "on": True, "to": ["x"], "t": "7"},
        ),
        ("application/x-www-form-urlencoded", "a: $content\nn: 1", {"a": TRICKY, "n": "1"}),
        ("", "", ""),
    ],
)
def test_a_webhooks_body_follows_its_template(send, wire, content_type, template, expected):
    settings = {
        "WEBHOOK_URL": "https://own.test/in/$title?k=1&c=$content",
        "WEBHOOK_METHOD": "put",
        "WEBHOOK_HEADERS": "X-Key: a:b\nx-key: c",
        "WEBHOOK_CONTENT_TYPE": content_type,
        "WEBHOOK_BODY": template,
    }
    assert send(settings, "7", TRICKY) == ""
    (request,) = wire.requests
    address = urlsplit(request.url)
    assert (address.path, parse_qs(address.query)) == ("/in/7", {"k": ["1"], "c": [TRICKY]})
    assert (request.method, request.headers["X-Key"]) == ("PUT", "a:b, c")
    assert body_of(request) == expected


def test_a_webhook_can_send_a_multipart_form(send, wire):
    settings = {"WEBHOOK_URL": "https://own.test", "WEBHOOK_BODY": "t: $title\nc: $content"}
    settings["WEBHOOK_HEADERS"] = "Content-Type: multipart/form-data"
    send(settings | {"WEBHOOK_CONTENT_TYPE": "multipart/form-data"}, "one", "two")
    (request,) = wire.requests
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + request.body).get_payload()
    assert [part.get_payload() for part in parts] == ["one", "two"]


MAIL = {"SMTP_EMAIL": "bot@qq.com", "SMTP_PASSWORD": KEY}
HOOK = {"WEBHOOK_URL": "https://own.test"}
TELEGRAM_KEYS = {"TG_BOT_TOKEN": KEY, "TG_USER_ID": "1"}


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"TG_BOT_TOKEN": KEY}, "TG_USER_ID"),
        (TELEGRAM_KEYS | {"TG_PROXY_HOST": "own.test"}, "TG_PROXY_PORT"),
        (TELEGRAM_KEYS | {"TG_API_HOST": "ftp://own.test"}, "TG_API_HOST"),
        ({"PUSHME_KEY": KEY, "PUSHME_URL": "http://[own"}, "PUSHME_URL"),
        ({"BARK_PUSH": f"own.test/{KEY}"}, "BARK_PUSH"),
        ({"CHAT_URL": "https://own.test/v1"}, "CHAT_TOKEN"),
        ({"CHAT_URL": "https://own.test", "CHAT_TOKEN": KEY}, "CHAT_URL"),
        ({"QYWX_AM": f"corp,{KEY}"}, "QYWX_AM"),
        ({"WXPUSHER_APP_TOKEN": KEY}, "WXPUSHER_UIDS"),
        ({"QYWX_AM": f"corp,{KEY},,7"}, "QYWX_AM"),
        ({"DD_BOT_TOKEN": f"https://own.test/?access_token={KEY}"}, "DD_BOT_TOKEN"),
        ({"BARK_PUSH": f"http//own.test/{KEY}"}, "BARK_PUSH"),
        ({"FSKEY": f"nas/{KEY}"}, "FSKEY"),
        ({"NTFY_TOPIC": "own.test/news", "NTFY_TOKEN": KEY}, "NTFY_TOPIC"),
        ({"PUSHME_KEY": f"https://own.test/?push_key={KEY}"}, "PUSHME_KEY"),
        ({"PUSHME_KEY": KEY, "PUSHME_URL": "http:/own.test"}, "PUSHME_URL"),
        (MAIL | {"SMTP_SERVICE": "QQ", "SMTP_TO": "a@b.test;root@nas"}, "SMTP_TO"),
        (HOOK | {"WEBHOOK_BODY": "a: $title", "WEBHOOK_HEADERS": '{"a": "b"}'}, "WEBHOOK_HEADERS"),
        (MAIL, "SMTP_SERVER"),
        (MAIL | {"SMTP_SERVICE": "Elsewhere"}, "SMTP_SERVICE"),
        (MAIL | {"SMTP_SERVICE": "QQ", "SMTP_EMAIL_TO": "nobody"}, "SMTP_EMAIL_TO"),
        (HOOK, "$title"),
        ({"WEBHOOK_URL": "https://$title.test"}, "host"),
        (HOOK | {"WEBHOOK_BODY": "$content"}, "WEBHOOK_BODY"),
        (HOOK | {"WEBHOOK_BODY": 'a: {"b": $content}'}, "WEBHOOK_BODY"),
    ],
)
def test_settings_that_cannot_be_used_send_nothing_and_are_named(send, wire, settings, named):
    (line,) = send(settings).splitlines()
    assert line.startswith("notify: Nothing is sent to ")
    assert named in line
    assert wire.requests == []


def test_half_a_login_or_proxy_is_named(send, wire):
    log = send(TELEGRAM_KEYS | {"TG_PROXY_PORT": "1", "NTFY_TOPIC": "t", "NTFY_PASSWORD": KEY})
    assert log.splitlines() == [
        "notify: NTFY_PASSWORD is not used, since NTFY_USERNAME is not set.",
        "notify: TG_PROXY_PORT is not used, since TG_PROXY_HOST is not set.",
    ]
    assert len(wire.requests) == 2


def test_python_passes_on_only_the_fields_that_2x_does(send, wire):
    send({"PUSHME_KEY": KEY}, options={"type": "markdown", "cookie": "c"}, caller=())
    assert body_of(wire.requests[0]) == PUSHME | {"type": "markdown"}


def test_an_earlier_panels_synology_chat_becomes_a_channel(wire):
    panel = {"type": "chat", "chatUrl": "https://own.test/in?token=", "chatToken": KEY}
    services.submit(channel_url(panel), Draft("t", "b"))
    assert [each.url for each in wire.requests] == [f"https://own.test/in?token={KEY}"]


def test_plain_mail_reaches_its_recipients(send, stand_ins):
    mail = stand_ins["mail"]
    mail.secret = "p@ss/%41+ &?#w"
    settings = {
        "SMTP_SERVER": "{}:{}".format(*mail.address),
        "SMTP_SSL": "false",
        "SMTP_EMAIL": "bot+1@qq.com",
        "SMTP_PASSWORD": mail.secret,
        "SMTP_NAME": "青龙 bot",
        "SMTP_EMAIL_TO": "ops@a.test；a+ops@b.test",
        "SMTP_TO": "Ops <ops@c.test>",
    }
    assert send(settings) == ""
    assert [each["To"] for each in mail.payloads] == ["ops@a.test", "a+ops@b.test", "ops@c.test"]
    assert mail.payloads[0]["From"] == "青龙 bot <bot+1@qq.com>"
    assert send(settings, "alone", "") == ""
    assert mail.payloads[-1]["Subject"] == "alone"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"SMTP_SERVICE": "QQex"}, ("SMTP_SSL", "smtp.exmail.qq.com", 465)),
        ({"SMTP_SERVICE": "Outlook 365"}, ("SMTP", "smtp.office365.com", 587)),
        ({"SMTP_SERVER": "own.test", "SMTP_SSL": "true"}, ("SMTP_SSL", "own.test", 465)),
        ({"SMTP_SERVER": "gmail.com"}, ("SMTP", "gmail.com", 25)),
    ],
)
def test_mail_goes_to_the_stated_server(send, stand_ins, monkeypatch, settings, expected):
    tried = []

    def connect(client, host, port):
        tried.append((type(client).__name__, host, port))
        raise ConnectionRefusedError

    monkeypatch.setattr(smtplib.SMTP, "connect", connect)
    assert "Mail did not accept" in send(MAIL | settings)
    assert tried == [expected]


def test_telegram_goes_through_its_own_proxy(send, monkeypatch):
    seen = []

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            seen.append((self.path, self.headers["Proxy-Authorization"]))
            self.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n{"ok": true}')

    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        own = f"http://127.0.0.1:{proxy.server_port}"
        monkeypatch.setenv("http_proxy", own)  # It has no login, so it must not win.
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        settings = {"TG_API_HOST": own, "TG_PROXY_AUTH": "u:p/#", "TG_PROXY_HOST": "127.0.0.1"}
        assert send(TELEGRAM_KEYS | settings | {"TG_PROXY_PORT": str(proxy.server_port)}) == ""
    assert seen == [(f"{own}/bot{KEY}/sendMessage", "Basic dTpwLyM=")]


def test_an_answer_that_repeats_a_long_message_is_read_whole(send, wire):
    wire.answer = {"ok": True, "result": {"text": "签" * 4000}}
    assert send(TELEGRAM_KEYS, content="签" * 4000) == ""


def test_a_channels_text_stays_text(wire):
    draft = Draft("<i>", '<at user_id="all"> [CQ:at,qq=all]')
    for url in (
        "qinglong://pushPlus?PUSH_PLUS_TOKEN=k",
        "qinglong://wxPusherSpt?WXPUSHER_SPT_LIST=k",
        "qinglong://lark?FSKEY=k",
    ):
        services.submit(url, draft)
        assert "<at" not in str(body_of(wire.requests[-1]))
    services.submit("qinglong://goCqHttpBot?GOBOT_URL=own.test&GOBOT_QQ=user_id=1", draft)
    assert body_of(wire.requests[-1])["auto_escape"] is True


@pytest.mark.parametrize(
    "url", ["qinglong://other", "qinglong://pushMe", "qinglong://pushMe?PUSHME_KEY=k&URL=own.test"]
)
def test_a_channels_url_that_could_not_work_is_refused(wire, url):
    with pytest.raises(Invalid):
        services.identify(url)
    assert services.submit(url, Draft("t", "b")).fault is Fault.MISCONFIGURED
    assert wire.requests == []


def test_the_manual_and_the_destinations_agree_with_the_table():
    page = (Path(__file__).parents[3] / "docs/reference/push-settings.md").read_text()
    assert [name for name in table.VARIABLES if f"`{name}`" not in page] == []
    for key, names in push_destinations.BY_KEY.items():
        (service,) = (each for each in table.SERVICES if key in each.required)
        assert set(names) <= service.variables.keys()
