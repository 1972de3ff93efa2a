"""WeCom's group robots and apps."""

import html
from typing import NamedTuple

from ql3.model.errors import Invalid
from ql3.notify.drafts import Draft
from ql3.notify.plain_text import ZERO_WIDTH_SPACE
from ql3.notify.push.declarations import (
    Http,
    Request,
    Service,
    answers_with,
    as_json,
    at_most,
    body_or_title,
    joined,
    with_query,
)
from ql3.notify.push.settings import Settings
from ql3.notify.rules import utf8_bytes

_PUBLIC_SERVER = "https://qyapi.weixin.qq.com"
_TEXT_STYLE = "1"
_CARD_STYLE = "0"
_CARD_LINK = "https://github.com/whyour/qinglong"
"""A card must have a link, and this is the one that 2.x gives it."""

_fits_text = at_most(2048, utf8_bytes)
_fits_card = at_most(512)


class _App(NamedTuple):
    """The parts of QYWX_AM."""

    corporation: str
    secret: str
    recipients: str
    agent: str
    style: str
    """Text, a card, or else the id of an article's picture."""


def _robot(settings: Settings, draft: Draft) -> list[Request]:
    address = f"{settings.server('QYWX_ORIGIN', _PUBLIC_SERVER)}/cgi-bin/webhook/send"
    query = {"key": settings.key("QYWX_KEY")}
    return [Request(with_query(address, query), as_json(_text(draft)))]


def _text(draft: Draft) -> dict[str, object]:
    return {"msgtype": "text", "text": {"content": joined(draft)}}


ROBOT = Service(
    name="WeCom Bot",
    kind="weWorkBot",
    required={"QYWX_KEY": "weWorkBotKey"},
    optional={"QYWX_ORIGIN": "weWorkOrigin"},
    transport=Http(_robot, answers_with(errcode=0), _fits_text),
)


def for_account(qywx_am: str, body: str) -> str:
    """Return QYWX_AM with the recipients that `sendNotify.js` chooses for a message.

    A message that names an account, as `签到号 2`, is for the member in that place of the list.
    """
    parts = qywx_am.split(",")
    if len(parts) < 4:
        return qywx_am
    members = enumerate(parts[2].split("|"), start=1)
    named = [member for number, member in members if f"签到号 {number}" in body]
    if named:
        parts[2] = named[-1] or parts[2]
    return ",".join(parts)


def _read_app(settings: Settings) -> _App:
    parts = [part.strip() for part in settings["QYWX_AM"].split(",")]
    if len(parts) not in (4, 5) or not all(parts[:4]):
        raise Invalid("QYWX_AM must read corpid,corpsecret,touser,agentid and may add a style")
    corporation, secret, recipients, agent, *style = parts
    return _App(corporation, secret, recipients, agent, style="".join(style) or _TEXT_STYLE)


def _app(settings: Settings, draft: Draft) -> list[Request]:
    app = _read_app(settings)
    server = settings.server("QYWX_ORIGIN", _PUBLIC_SERVER)
    credentials = {"corpid": app.corporation, "corpsecret": app.secret}
    login = Request(with_query(f"{server}/cgi-bin/gettoken", credentials), None)
    envelope = {"touser": app.recipients, "agentid": app.agent, "safe": "0"}
    body = as_json(envelope | _styled(draft, app.style))
    return [Request(f"{server}/cgi-bin/message/send", body, login=login)]


def _styled(draft: Draft, style: str) -> dict[str, object]:
    if style == _TEXT_STYLE:
        return _text(draft)
    title = draft.title or "…"
    body = body_or_title(draft)
    if style == _CARD_STYLE:
        card = {"title": title, "description": body, "url": _CARD_LINK, "btntxt": "更多"}
        return {"msgtype": "textcard", "textcard": card}
    article = {
        "title": title,
        "thumb_media_id": style,
        "content": body.replace("\n", "<br/>"),
        "digest": body,
    }
    return {"msgtype": "mpnews", "mpnews": {"articles": [article]}}


def _fits_app(settings: Settings, draft: Draft) -> bool:
    fits = _fits_card if _read_app(settings).style == _CARD_STYLE else _fits_text
    return fits(settings, draft)


def _escape_for_app(settings: Settings, text: str) -> str:
    """Escape HTML. Even a text message may hold links, but it shows an entity as it is."""
    if _read_app(settings).style == _TEXT_STYLE:
        return text.replace("<a", f"<{ZERO_WIDTH_SPACE}a")
    return html.escape(text, quote=False)


APP = Service(
    name="WeCom App",
    kind="weWorkApp",
    required={"QYWX_AM": "weWorkAppKey"},
    optional={"QYWX_ORIGIN": "weWorkOrigin"},
    transport=Http(
        _app,
        answers_with(errcode=0),
        _fits_app,
        _escape_for_app,
        is_partial=lambda answer: bool(answer.fields.get("invaliduser")),
    ),
)
