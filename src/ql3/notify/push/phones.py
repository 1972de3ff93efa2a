"""The services that push to an app of their own."""

from base64 import b64encode
from urllib.parse import urlsplit

from ql3.notify.drafts import Draft
from ql3.notify.push.declarations import (
    Answer,
    Body,
    Http,
    Request,
    Service,
    answers_with,
    as_form,
    as_json,
    at_most,
    body_or_title,
    with_query,
)
from ql3.notify.push.settings import Settings
from ql3.notify.rules import utf8_bytes, utf8_json_bytes


def _bark(settings: Settings, draft: Draft) -> list[Request]:
    options = settings.fields(
        icon="BARK_ICON",
        sound="BARK_SOUND",
        group="BARK_GROUP",
        level="BARK_LEVEL",
        url="BARK_URL",
        isArchive="BARK_ARCHIVE",
    )
    fields = {"title": draft.title, "body": body_or_title(draft), **options}
    address = settings.address_or_key("BARK_PUSH", "https://api.day.app")
    return [Request(address, as_json({**fields, **settings.extra_fields}))]


BARK = Service(
    name="Bark",
    kind="bark",
    required={"BARK_PUSH": "barkPush"},
    optional={
        "BARK_ICON": "barkIcon",
        "BARK_SOUND": "barkSound",
        "BARK_GROUP": "barkGroup",
        "BARK_LEVEL": "barkLevel",
        "BARK_URL": "barkUrl",
        "BARK_ARCHIVE": "barkArchive",
    },
    # Apple takes 4,096 bytes of JSON, of which the options need their share.
    transport=Http(_bark, answers_with(code=200), at_most(3000, utf8_json_bytes)),
)


def _gotify(settings: Settings, draft: Draft) -> list[Request]:
    address = f"{settings.server('GOTIFY_URL')}/message"
    fields = {
        "title": draft.title,
        "message": body_or_title(draft),
        "priority": settings["GOTIFY_PRIORITY"] or "0",
    }
    return [Request(with_query(address, {"token": settings["GOTIFY_TOKEN"]}), as_form(fields))]


def _has_id(answer: Answer) -> bool:
    return "id" in answer.fields


GOTIFY = Service(
    name="Gotify",
    kind="gotify",
    required={"GOTIFY_URL": "gotifyUrl", "GOTIFY_TOKEN": "gotifyToken"},
    optional={"GOTIFY_PRIORITY": "gotifyPriority"},
    transport=Http(_gotify, _has_id),
)


def _ntfy(settings: Settings, draft: Draft) -> list[Request]:
    headers = {"Priority": settings["NTFY_PRIORITY"] or "3"}
    if draft.title:
        headers["Title"] = _encoded_word(draft.title)
    if settings["NTFY_ACTIONS"]:
        headers["Actions"] = _encoded_word(settings["NTFY_ACTIONS"])
    if settings["NTFY_TOKEN"]:
        headers["Authorization"] = f"Bearer {settings['NTFY_TOKEN']}"
    elif settings["NTFY_USERNAME"] and settings["NTFY_PASSWORD"]:
        login = f"{settings['NTFY_USERNAME']}:{settings['NTFY_PASSWORD']}"
        headers["Authorization"] = f"Basic {_base64(login)}"
    address = f"{settings.server('NTFY_URL', 'https://ntfy.sh')}/{settings.quoted('NTFY_TOPIC')}"
    body = Body("text/plain; charset=utf-8", body_or_title(draft).encode())
    return [Request(address, body, headers)]


def _base64(text: str) -> str:
    return b64encode(text.encode()).decode()


def _encoded_word(text: str) -> str:
    """Return a text as RFC 2047 puts it into a header."""
    return f"=?utf-8?B?{_base64(text)}?="


NTFY = Service(
    name="ntfy",
    kind="ntfy",
    required={"NTFY_TOPIC": "ntfyTopic"},
    optional={
        "NTFY_URL": "ntfyUrl",
        "NTFY_PRIORITY": "ntfyPriority",
        "NTFY_TOKEN": "ntfyToken",
        "NTFY_USERNAME": "ntfyUsername",
        "NTFY_PASSWORD": "ntfyPassword",
        "NTFY_ACTIONS": "ntfyActions",
    },
    # From 4,096 bytes on, a message becomes an attachment, which many servers refuse.
    transport=Http(_ntfy, _has_id, at_most(4095, utf8_bytes)),
)


def _pushdeer(settings: Settings, draft: Draft) -> list[Request]:
    fields = {
        "pushkey": settings.key("DEER_KEY"),
        "text": draft.title or draft.body,
        "desp": draft.body if draft.title else "",
        "type": "markdown",
    }
    address = settings.address("DEER_URL", "https://api2.pushdeer.com/message/push")
    if not urlsplit(address).path.strip("/"):
        address = f"{address.rstrip('/')}/message/push"
    return [Request(address, as_form(fields))]


def _reached_a_device(answer: Answer) -> bool:
    content = answer.fields.get("content")
    return isinstance(content, dict) and bool(content.get("result"))


PUSHDEER = Service(
    name="PushDeer",
    kind="pushDeer",
    required={"DEER_KEY": "pushDeerKey"},
    optional={"DEER_URL": "pushDeerUrl"},
    transport=Http(_pushdeer, _reached_a_device),
)


def _pushme(settings: Settings, draft: Draft) -> list[Request]:
    fields = {"push_key": settings.key("PUSHME_KEY"), "title": draft.title, "content": draft.body}
    address = settings.address("PUSHME_URL", "https://push.i-i.me/")
    return [Request(address, as_json({**fields, **settings.extra_fields}))]


PUSHME = Service(
    name="PushMe",
    kind="pushMe",
    required={"PUSHME_KEY": "pushMeKey"},
    optional={"PUSHME_URL": "pushMeUrl"},
    transport=Http(_pushme, lambda answer: answer.text.strip() == "success"),
)


def _igot(settings: Settings, draft: Draft) -> list[Request]:
    fields = {"title": draft.title, "content": body_or_title(draft), **settings.extra_fields}
    address = f"https://push.hellyw.com/{settings.quoted('IGOT_PUSH_KEY').lower()}"
    return [Request(address, as_form(fields))]


IGOT = Service(
    name="iGot",
    kind="iGot",
    required={"IGOT_PUSH_KEY": "iGotPushKey"},
    optional={},
    transport=Http(_igot, answers_with(ret=0)),
)
