"""The services that pass a message on to WeChat."""

import html
import re
from collections.abc import Callable

from ql3.model.errors import Invalid
from ql3.notify.drafts import Draft
from ql3.notify.push.declarations import (
    Answer,
    Http,
    Request,
    Service,
    answers_with,
    as_form,
    as_json,
    at_most,
    body_or_title,
    joined,
)
from ql3.notify.push.settings import Settings
from ql3.notify.rules import utf8_bytes

_WXPUSHER = "https://wxpusher.zjiecode.com/api/send/message"
_WXPUSHER_SENT = "1000"
_MAX_WXPUSHER_SUMMARY = 100
_MAX_SIMPLE_PUSH_TOKENS = 10
_MAX_WE_PLUS_TEXT = 800


def _escape_html(_: Settings, text: str) -> str:
    return html.escape(text, quote=False)


def _with_breaks(settings: Settings, text: str) -> str:
    """Return a text with its line ends in HTML. `notify.py` leaves that to the script."""
    return text if settings.caller == "python" else re.sub(r"\r?\n", "<br>", text)


def _serverchan(settings: Settings, draft: Draft) -> list[Request]:
    key = settings.quoted("PUSH_KEY")
    if numbered := re.match(r"sctp([0-9]+)t", key, re.IGNORECASE):
        address = f"https://{numbered[1]}.push.ft07.com/send/{key}.send"
    else:
        address = f"https://sctapi.ftqq.com/{key}.send"
    # Its Markdown ends a line only at an empty one.
    fields = {"text": draft.title or "…", "desp": draft.body.replace("\n", "\n\n")}
    return [Request(address, as_form(fields))]


SERVERCHAN = Service(
    name="ServerChan",
    kind="serverChan",
    required={"PUSH_KEY": "serverChanKey"},
    optional={},
    transport=Http(_serverchan, answers_with(code=0, errno=0), at_most(30_000, utf8_bytes)),
)


def _pushplus(settings: Settings, draft: Draft) -> list[Request]:
    template = _pushplus_template(settings)
    body = body_or_title(draft)
    fields = {
        "token": settings["PUSH_PLUS_TOKEN"],
        "title": draft.title,
        "content": _with_breaks(settings, body) if template == "html" else body,
        "template": template,
        "channel": settings["PUSH_PLUS_CHANNEL"] or "wechat",
    }
    fields |= settings.fields(
        topic="PUSH_PLUS_USER",
        to="PUSH_PLUS_TO",
        webhook="PUSH_PLUS_WEBHOOK",
        callbackUrl="PUSH_PLUS_CALLBACKURL",
    )
    return [Request("https://www.pushplus.plus/send", as_json(fields))]


def _pushplus_template(settings: Settings) -> str:
    return settings["PUSH_PLUS_TEMPLATE"] or "html"


def _escape_for_pushplus(settings: Settings, text: str) -> str:
    is_markup = _pushplus_template(settings) in ("html", "markdown")
    return _escape_html(settings, text) if is_markup else text


PUSHPLUS = Service(
    name="PushPlus",
    kind="pushPlus",
    required={"PUSH_PLUS_TOKEN": "pushPlusToken"},
    optional={
        "PUSH_PLUS_USER": "pushPlusUser",
        "PUSH_PLUS_TO": "pushplusTo",
        "PUSH_PLUS_TEMPLATE": "pushPlusTemplate",
        "PUSH_PLUS_CHANNEL": "pushplusChannel",
        "PUSH_PLUS_WEBHOOK": "pushplusWebhook",
        "PUSH_PLUS_CALLBACKURL": "pushplusCallbackUrl",
    },
    transport=Http(_pushplus, answers_with(code=200), at_most(20_000), _escape_for_pushplus),
)


def _we_plus_bot(settings: Settings, draft: Draft) -> list[Request]:
    body = body_or_title(draft)
    is_page = len(body) > _MAX_WE_PLUS_TEXT
    if is_page and settings.caller == "channel":
        body = _escape_html(settings, body)
    fields = {
        "token": settings["WE_PLUS_BOT_TOKEN"],
        "title": draft.title,
        "content": _with_breaks(settings, body) if is_page else body,
        "template": "html" if is_page else "txt",
        "receiver": settings["WE_PLUS_BOT_RECEIVER"],
        "version": settings["WE_PLUS_BOT_VERSION"] or "pro",
    }
    return [Request("https://www.weplusbot.com/send", as_json(fields))]


WE_PLUS_BOT = Service(
    name="WePlusBot",
    kind="wePlusBot",
    required={"WE_PLUS_BOT_TOKEN": "wePlusBotToken"},
    optional={
        "WE_PLUS_BOT_RECEIVER": "wePlusBotReceiver",
        "WE_PLUS_BOT_VERSION": "wePlusBotVersion",
    },
    transport=Http(_we_plus_bot, answers_with(code=200)),
)


def _wxpusher(settings: Settings, draft: Draft) -> list[Request]:
    topics = settings.listed("WXPUSHER_TOPIC_IDS", ";")
    users = settings.listed("WXPUSHER_UIDS", ";")
    if not topics and not users:
        raise Invalid("set WXPUSHER_TOPIC_IDS or WXPUSHER_UIDS too")
    if not all(re.fullmatch("[0-9]{1,18}", topic) for topic in topics):
        raise Invalid("WXPUSHER_TOPIC_IDS must hold numbers, with ; between them")
    fields = _wxpusher_page(settings, draft) | {
        "appToken": settings["WXPUSHER_APP_TOKEN"],
        "topicIds": [int(topic) for topic in topics],
        "uids": users,
        "verifyPayType": 0,
    }
    return [Request(_WXPUSHER, as_json(fields))]


def _wxpusher_page(settings: Settings, draft: Draft) -> dict[str, object]:
    title = _escape_html(settings, draft.title) if settings.caller == "channel" else draft.title
    return {
        "content": f"<h1>{title}</h1><br/><div style='white-space: pre-wrap;'>{draft.body}</div>",
        "summary": draft.title[:_MAX_WXPUSHER_SUMMARY],
        "contentType": 2,  # HTML
    }


def _wxpusher_codes(answer: Answer) -> set[str]:
    """Return the codes that an answer has for its recipients, or else its own."""
    listed = answer.fields.get("data")
    entries = listed if isinstance(listed, list) and listed else [answer.fields]
    return {str(entry.get("code")) for entry in entries if isinstance(entry, dict)}


def _through_wxpusher(requests: Callable[[Settings, Draft], list[Request]]) -> Http:
    return Http(
        requests,
        is_accepted=lambda answer: _WXPUSHER_SENT in _wxpusher_codes(answer),
        fits=at_most(39_000),
        escape=_escape_html,
        is_partial=lambda answer: _wxpusher_codes(answer) != {_WXPUSHER_SENT},
    )


WXPUSHER = Service(
    name="WxPusher",
    kind="wxPusherBot",
    required={"WXPUSHER_APP_TOKEN": "wxPusherBotAppToken"},
    optional={"WXPUSHER_TOPIC_IDS": "wxPusherBotTopicIds", "WXPUSHER_UIDS": "wxPusherBotUids"},
    transport=_through_wxpusher(_wxpusher),
)


def _wxpusher_simple(settings: Settings, draft: Draft) -> list[Request]:
    tokens = settings.listed("WXPUSHER_SPT_LIST", ",")
    if not 1 <= len(tokens) <= _MAX_SIMPLE_PUSH_TOKENS:
        raise Invalid("WXPUSHER_SPT_LIST must hold 1 to 10 tokens, with commas between them")
    fields = _wxpusher_page(settings, draft)
    fields |= {"spt": tokens[0]} if len(tokens) == 1 else {"sptList": tokens}
    return [Request(f"{_WXPUSHER}/simple-push", as_json(fields))]


WXPUSHER_SIMPLE = Service(
    name="WxPusher SPT",
    kind="wxPusherSpt",
    required={"WXPUSHER_SPT_LIST": "wxPusherSptList"},
    optional={},
    transport=_through_wxpusher(_wxpusher_simple),
)


def _aibotk(settings: Settings, draft: Draft) -> list[Request]:
    kind = settings["AIBOTK_TYPE"]
    if kind not in ("room", "contact"):
        raise Invalid("AIBOTK_TYPE must be room or contact")
    text = joined(draft, "\n")
    fields = {
        "apiKey": settings["AIBOTK_KEY"],
        "roomName" if kind == "room" else "name": settings["AIBOTK_NAME"],
        "message": {"type": 1, "content": f"【青龙快讯】\n\n{text}"},
    }
    return [Request(f"https://api-bot.aibotk.com/openapi/v1/chat/{kind}", as_json(fields))]


AIBOTK = Service(
    name="Aibotk",
    kind="aibotk",
    required={"AIBOTK_KEY": "aibotkKey", "AIBOTK_TYPE": "aibotkType", "AIBOTK_NAME": "aibotkName"},
    optional={},
    transport=Http(_aibotk, answers_with(code=0)),
)


def _openilink(settings: Settings, draft: Draft) -> list[Request]:
    server = settings.server("OPENILINK_HUB_URL", "https://hub.openilink.com")
    fields = {"type": "text", "content": joined(draft)}
    fields |= settings.fields(context_token="OPENILINK_CONTEXT_TOKEN")
    headers = {"Authorization": f"Bearer {settings['OPENILINK_APP_TOKEN']}"}
    return [Request(f"{server}/bot/v1/message/send", as_json(fields), headers)]


OPENILINK = Service(
    name="OpeniLink",
    kind="openiLink",
    required={"OPENILINK_APP_TOKEN": "openiLinkAppToken"},
    optional={
        "OPENILINK_HUB_URL": "openiLinkHubUrl",
        "OPENILINK_CONTEXT_TOKEN": "openiLinkContextToken",
    },
    transport=Http(_openilink, answers_with(ok=True)),
)
