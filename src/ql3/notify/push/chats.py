"""The robots of Telegram, DingTalk, Lark and Synology Chat."""

import hmac
import json
import re
import time
from base64 import b64encode
from urllib.parse import quote, urlsplit

from ql3.model.errors import Invalid
from ql3.model.units import SECOND
from ql3.notify.drafts import Draft
from ql3.notify.push.declarations import (
    Http,
    Request,
    Service,
    answers_with,
    as_form,
    as_json,
    at_most,
    joined,
    with_query,
)
from ql3.notify.push.settings import Settings, is_http_address
from ql3.notify.rules import utf8_json_bytes, utf16_units


def _telegram(settings: Settings, draft: Draft) -> list[Request]:
    server = settings.server("TG_API_HOST", "https://api.telegram.org")
    fields = {
        "chat_id": settings["TG_USER_ID"],
        "text": joined(draft),
        "disable_web_page_preview": True,
    }
    address = f"{server}/bot{settings.quoted('TG_BOT_TOKEN')}/sendMessage"
    return [Request(address, as_json(fields), proxy=_telegram_proxy(settings))]


def _telegram_proxy(settings: Settings) -> str | None:
    host = settings["TG_PROXY_HOST"].removeprefix("http://")
    port = settings["TG_PROXY_PORT"]
    if not host:
        return None
    if settings["TG_PROXY_AUTH"] and "@" not in host:
        host = f"{quote(settings['TG_PROXY_AUTH'], safe=':%')}@{host}"
    proxy = f"http://{host}:{port}" if port else f"http://{host}"
    if "/" in host or not re.search(r":\d+$", proxy) or not is_http_address(proxy):
        raise Invalid("TG_PROXY_HOST and TG_PROXY_PORT must be an HTTP proxy's host and port")
    return proxy


TELEGRAM = Service(
    name="Telegram",
    kind="telegramBot",
    required={"TG_BOT_TOKEN": "telegramBotToken", "TG_USER_ID": "telegramBotUserId"},
    optional={
        "TG_API_HOST": "telegramBotApiHost",
        "TG_PROXY_HOST": "telegramBotProxyHost",
        "TG_PROXY_PORT": "telegramBotProxyPort",
        "TG_PROXY_AUTH": "telegramBotProxyAuth",
    },
    transport=Http(_telegram, answers_with(ok=True), at_most(4096, utf16_units)),
)


def _dingtalk(settings: Settings, draft: Draft) -> list[Request]:
    query = {"access_token": settings.key("DD_BOT_TOKEN")}
    if secret := settings["DD_BOT_SECRET"]:
        timestamp = str(int(time.time() * SECOND))
        signature = hmac.digest(secret.encode(), f"{timestamp}\n{secret}".encode(), "sha256")
        query |= {"timestamp": timestamp, "sign": b64encode(signature).decode()}
    fields = {"msgtype": "text", "text": {"content": joined(draft)}}
    return [Request(with_query("https://oapi.dingtalk.com/robot/send", query), as_json(fields))]


DINGTALK = Service(
    name="DingTalk",
    kind="dingtalkBot",
    required={"DD_BOT_TOKEN": "dingtalkBotToken"},
    optional={"DD_BOT_SECRET": "dingtalkBotSecret"},
    transport=Http(_dingtalk, answers_with(errcode=0), at_most(19_000, utf8_json_bytes)),
)


def _lark(settings: Settings, draft: Draft) -> list[Request]:
    fields: dict[str, object] = {"msg_type": "text", "content": {"text": joined(draft)}}
    if settings["FSSECRET"]:
        timestamp = str(int(time.time()))
        # Lark puts the time into the key, and signs an empty message.
        signature = hmac.digest(f"{timestamp}\n{settings['FSSECRET']}".encode(), b"", "sha256")
        fields |= {"timestamp": timestamp, "sign": b64encode(signature).decode()}
    address = settings.address_or_key("FSKEY", "https://open.feishu.cn/open-apis/bot/v2/hook")
    return [Request(address, as_json(fields))]


LARK = Service(
    name="Lark (Feishu)",
    kind="lark",
    required={"FSKEY": "larkKey"},
    optional={"FSSECRET": "larkSecret"},
    transport=Http(_lark, answers_with(code=0, StatusCode=0), at_most(19_000, utf8_json_bytes)),
)


def _synology_chat(settings: Settings, draft: Draft) -> list[Request]:
    # The panel has the whole address in one setting. Scripts have it in two halves.
    if not settings["CHAT_TOKEN"] and not re.search("token=.", settings["CHAT_URL"]):
        raise Invalid("set {names} too", names="CHAT_TOKEN")
    address = settings.address("CHAT_URL")
    if not urlsplit(address).path:  # The token would become a part of the host's name.
        raise Invalid("CHAT_URL must be the webhook's address up to token=")
    payload = json.dumps({"text": joined(draft, "\n")})
    return [Request(address + settings["CHAT_TOKEN"], as_form({"payload": payload}))]


SYNOLOGY_CHAT = Service(
    name="Synology Chat",
    kind="chat",
    required={"CHAT_URL": "synologyChatUrl"},
    optional={"CHAT_TOKEN": "chatToken"},
    transport=Http(_synology_chat, answers_with(success=True)),
)
