"""Stand-ins for notification services, with their limits and their ways of refusing.

Apprise's real plug-ins talk to them. The fixture replaces the transport of `requests`, and lets a
socket connect to nothing but the mail stand-in, so no real service can be reached.
"""

import email
import email.policy
import html
import io
import json
import re
import socket
import socketserver
import threading
from base64 import b64decode
from urllib.parse import urlsplit

import pytest
import requests
import urllib3

SECRET = "s3cretT0ken"
POISON = "forbidden-word"
"""Every stand-in refuses a message that holds this, as a content filter would."""


def _utf16(text):
    return len(text.encode("utf-16-le")) // 2


class StandIn:
    """A service. `mood` is "up", "down" or "busy", and `shown` is what its reader has seen."""

    host = ""
    url = ""
    busy_for_seconds = 90

    def __init__(self):
        self.secret = SECRET
        self.mood = "up"
        self.shown = []
        self.payloads = []
        self.refused_for_size = 0
        self.room = None
        """If set, it goes down once it has shown this many messages."""

    def is_down(self):
        return self.mood == "down" or (self.room is not None and len(self.shown) >= self.room)

    def answer(self, request):
        """Return the status, the body and the headers of the response to a request."""
        self.payloads.append(json.loads(request.body))
        if self.is_down():
            return 502, f"<html>Bad Gateway for {request.url}</html>", {}
        if self.mood == "busy":
            return self.busy()
        if self.secret not in request.url + request.headers.get("Authorization", ""):
            return self.unauthorized()
        return self.take(self.payloads[-1], request)

    def busy(self):
        return 429, "rate_limited", {"Retry-After": str(self.busy_for_seconds)}

    def show(self, text, *, is_too_long, too_long, refused, taken):
        if is_too_long:
            self.refused_for_size += 1
            return too_long
        if POISON in text:
            return refused
        self.shown.append(text.replace("\r\n", "\n"))
        return taken


class Telegram(StandIn):
    """4,096 characters after its HTML is parsed. It knows few tags, and three named entities."""

    host = "api.telegram.org"
    url = f"tgram://123456:{SECRET}/1001"

    def error(self, status, description, **more):
        return status, {"ok": False, "error_code": status, "description": description, **more}, {}

    def busy(self):
        return self.error(429, "Too Many Requests", parameters={"retry_after": 90})

    def unauthorized(self):
        return self.error(401, "Unauthorized")

    def take(self, payload, request):
        if str(payload["chat_id"]) != "1001":
            return self.error(400, "Bad Request: chat not found")
        text = payload["text"]
        if "parse_mode" in payload:
            assert payload["parse_mode"] == "HTML"
            bare = re.sub(r"\A<b>([^<]*)</b>", r"\1", text)
            if re.search("<|&(?!lt;|gt;|amp;|quot;|#)", bare):
                return self.error(400, "Bad Request: can't parse entities")
            text = html.unescape(bare)
        return self.show(
            text,
            is_too_long=_utf16(text) > 4096,
            too_long=self.error(400, "Bad Request: message is too long"),
            refused=self.error(400, "Bad Request"),
            taken=(200, {"ok": True}, {}),
        )


class Discord(StandIn):
    """2,000 characters of Markdown. Only `wait=true` makes it tell of a message it did not save."""

    host = "discord.com"
    url = f"discord://4174216298/{SECRET}"

    def unauthorized(self):
        return 401, {"message": "Invalid Webhook Token", "code": 50027}, {}

    def take(self, payload, request):
        waits = "wait=true" in urlsplit(request.url).query
        content = payload["content"]
        return self.show(
            re.sub(r"\\([^\w\s]|_)", r"\1", content),
            is_too_long=_utf16(content) > 2000,
            too_long=(400, {"message": "Invalid Form Body", "code": 50035}, {}),
            refused=(400, {"code": 200000}, {}) if waits else (204, "", {}),
            taken=(200, {"id": "1"}, {}) if waits else (204, "", {}),
        )


class Slack(StandIn):
    """An incoming webhook. It cuts an attachment's text at 8,000 bytes, and does not say so."""

    host = "hooks.slack.com"
    url = f"slack://T1JJ3T3L2/A1BRTD4JD/{SECRET}"

    def unauthorized(self):
        return 403, "invalid_token", {}

    def take(self, payload, request):
        (attachment,) = payload["attachments"]
        kept = attachment["text"].encode()[:8000].decode(errors="ignore")
        return self.show(
            html.unescape(f"{attachment['title']}\n{kept}"),
            is_too_long=False,
            too_long=None,
            refused=(400, "invalid_payload", {}),
            taken=(200, "ok", {}),
        )


def _errcode(code, text):
    return 200, {"errcode": code, "errmsg": text}, {}


class WeCom(StandIn):
    """2,048 bytes. It answers everything with HTTP 200."""

    host = "qyapi.weixin.qq.com"
    url = f"wecombot://{SECRET}"
    busy_for_seconds = 60

    def busy(self):
        return _errcode(45009, "api freq out of limit")

    def unauthorized(self):
        return _errcode(93000, f"invalid webhook url, hint: [{SECRET}]")

    def take(self, payload, request):
        text = payload["text"]["content"]
        return self.show(
            text,
            is_too_long=len(text.encode()) > 2048,
            too_long=_errcode(40058, "text.content exceed max length"),
            refused=_errcode(40058, "invalid Request Parameter"),
            taken=_errcode(0, "ok"),
        )


class DingTalk(StandIn):
    """20,000 bytes for the whole request. It answers everything with HTTP 200."""

    host = "oapi.dingtalk.com"
    url = f"dingtalk://{SECRET}"
    busy_for_seconds = 60

    def busy(self):
        return _errcode(130101, "send too fast, exceed 20 times per minute")

    def unauthorized(self):
        return _errcode(300001, "token is not exist")

    def take(self, payload, request):
        return self.show(
            payload["text"]["content"],
            is_too_long=len(request.body.encode()) > 20_000,
            too_long=_errcode(460101, "message too long, exceed 20000 bytes"),
            refused=_errcode(310000, "keywords not in content"),
            taken=_errcode(0, "ok"),
        )


class Ntfy(StandIn):
    """A server without attachments: a message under 4,096 bytes, in a request of twice that."""

    host = "ntfy.example.org"
    url = f"ntfys://{host}/alerts?mode=private&token=tk_{SECRET}"

    def unauthorized(self):
        return 401, {"code": 40101, "http": 401, "error": "unauthorized"}, {}

    def take(self, payload, request):
        return self.show(
            f"{payload.get('title', '')}\n{payload['message']}",
            is_too_long=len(payload["message"].encode()) >= 4096 or len(request.body) > 8192,
            too_long=(413, {"code": 41303, "http": 413, "error": "JSON body too large"}, {}),
            refused=(400, {"code": 40000, "http": 400, "error": "invalid request"}, {}),
            taken=(200, {"id": "1"}, {}),
        )


class Mail(StandIn):
    """An SMTP server on the loopback interface. It takes lines of 1,000 bytes, as RFC 5321 says."""

    def __init__(self):
        super().__init__()
        self.server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _MailSession)
        self.server.mail = self
        self.address = self.server.server_address
        self.url = (
            f"mailto://ql3:{SECRET}@127.0.0.1:{self.address[1]}"
            "?smtp=127.0.0.1&mode=insecure&from=ql3@example.org&to=ops@example.org"
        )

    def reply(self, command):
        """Return the reply to any command but DATA."""
        verb, _, argument = command.partition(" ")
        match verb.upper():
            case "EHLO":
                return "250-stand-in\r\n250 AUTH PLAIN"
            case "AUTH":
                password = b64decode(argument.split()[1]).decode().split("\0")[2]
                return "235 ok" if password == self.secret else f"535 5.7.8 not {password}"
            case "MAIL" if self.mood == "busy":
                return "451 4.7.1 try again later"
            case "RCPT" if "ops@" not in argument:
                return "550 5.1.1 no such user"
            case "QUIT":
                return "221 bye"
        return "250 ok"

    def receive(self, lines):
        """Return the reply to a message."""
        data = b"".join(line.removeprefix(b".") for line in lines)
        message = email.message_from_bytes(data, policy=email.policy.default)
        self.payloads.append(message)
        return self.show(
            f"{message['Subject']}\n{message.get_content().rstrip()}",
            is_too_long=max(map(len, lines)) > 1000,
            too_long="500 line too long",
            refused="554 5.7.1 message content rejected",
            taken="250 queued",
        )


class _MailSession(socketserver.StreamRequestHandler):
    """One connection to the mail stand-in."""

    def say(self, reply):
        self.wfile.write(f"{reply}\r\n".encode())

    def handle(self):
        mail = self.server.mail
        if mail.is_down():
            self.say("421 service not available")
            return
        self.say("220 stand-in")
        for line in self.rfile:
            command = line.decode().strip()
            if command.upper() == "DATA":
                self.say("354 go on")
                self.say(mail.receive(list(iter(self.rfile.readline, b".\r\n"))))
            else:
                self.say(mail.reply(command))


KINDS = {
    "telegram": Telegram,
    "discord": Discord,
    "slack": Slack,
    "wecom": WeCom,
    "dingtalk": DingTalk,
    "ntfy": Ntfy,
    "mail": Mail,
}


class StandIns(dict):
    """The stand-ins by name, and the addresses that were kept from being reached."""

    def __init__(self):
        super().__init__({name: kind() for name, kind in KINDS.items()})
        self.strays = []

    def refuse(self, address):
        self.strays.append(address)
        raise PermissionError(f"{address} is not a stand-in")

    def transport(self, adapter, request):
        """Answer a request as `HTTPAdapter.send` would."""
        host = urlsplit(request.url).hostname
        service = next((service for service in self.values() if service.host == host), None)
        if service is None:
            self.refuse(host)
        status, body, headers = service.answer(request)
        text = body if isinstance(body, str) else json.dumps(body)
        raw = urllib3.HTTPResponse(
            io.BytesIO(text.encode()), headers, status, preload_content=False
        )
        return adapter.build_response(request, raw)


@pytest.fixture(name="stand_ins")
def stand_ins_fixture(monkeypatch):
    """Put the stand-ins in the place of the network. A try at any other address fails the test."""
    stand_ins = StandIns()
    mail = stand_ins["mail"]

    def only_mail(function, address_of):
        def guarded(*arguments, **keywords):
            if (address := address_of(arguments)) != mail.address:
                stand_ins.refuse(address)
            return function(*arguments, **keywords)

        return guarded

    def send(adapter, request, **_):
        return stand_ins.transport(adapter, request)

    connect = only_mail(socket.socket.connect, lambda arguments: arguments[1])
    look_up = only_mail(socket.getaddrinfo, lambda arguments: arguments[:2])
    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", send)
    monkeypatch.setattr(socket.socket, "connect", connect)
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr(socket, "getfqdn", lambda *_: "ql3.example.org")
    with mail.server:
        threading.Thread(target=mail.server.serve_forever, args=(0.01,)).start()
        yield stand_ins
        mail.server.shutdown()
    assert stand_ins.strays == []
