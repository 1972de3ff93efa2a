"""2.x's ways to name a notification service, as Apprise URLs."""

import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, unquote, urlencode, urlsplit

# The panel's settings for each kind of channel, and the variables that scripts use for the same.
_PANEL = {
    "bark": {"barkPush": "BARK_PUSH"},
    "dingtalkBot": {"dingtalkBotToken": "DD_BOT_TOKEN", "dingtalkBotSecret": "DD_BOT_SECRET"},
    "email": {"emailUser": "SMTP_EMAIL", "emailPass": "SMTP_PASSWORD"},
    "gotify": {"gotifyUrl": "GOTIFY_URL", "gotifyToken": "GOTIFY_TOKEN"},
    "lark": {"larkKey": "FSKEY"},
    "ntfy": {"ntfyUrl": "NTFY_URL", "ntfyTopic": "NTFY_TOPIC", "ntfyToken": "NTFY_TOKEN"},
    "pushDeer": {"pushDeerKey": "DEER_KEY", "pushDeerUrl": "DEER_URL"},
    "pushMe": {"pushMeKey": "PUSHME_KEY"},
    "pushPlus": {"pushPlusToken": "PUSH_PLUS_TOKEN"},
    "serverChan": {"serverChanKey": "PUSH_KEY"},
    "telegramBot": {"telegramBotToken": "TG_BOT_TOKEN", "telegramBotUserId": "TG_USER_ID"},
    "weWorkBot": {"weWorkBotKey": "QYWX_KEY"},
    "webhook": {
        "webhookUrl": "WEBHOOK_URL",
        "webhookMethod": "WEBHOOK_METHOD",
        "webhookBody": "WEBHOOK_BODY",
        "webhookHeaders": "WEBHOOK_HEADERS",
        "webhookContentType": "WEBHOOK_CONTENT_TYPE",
    },
}
_BY_KEY = {
    "PUSH_KEY": "schan",
    "QYWX_KEY": "wecombot",
    "FSKEY": "feishu",
    "PUSH_PLUS_TOKEN": "pushplus",
    "PUSHME_KEY": "pushme",
}
_IGNORED = re.compile(
    r"QYWX_AM|TG_API_HOST|(AIBOTK|CHRONOCAT|GOBOT|IGOT|OPENILINK|QMSG|WE_PLUS_BOT|WXPUSHER)_\w+|CHAT_URL"
)


def ignored(names: Iterable[str]) -> list[str]:
    """The push variables among these that 2.x honoured and we do not."""
    return list(filter(_IGNORED.fullmatch, names))


def of_panel(settings: Mapping[str, object]) -> str | None:
    from apprise import Apprise

    names = _PANEL.get(str(settings.get("type")), {})
    found = urls({variable: str(settings.get(name) or "") for name, variable in names.items()})
    return next((url for url in found if Apprise.instantiate(url)), None)


def urls(variables: Mapping[str, str]) -> Iterator[str]:
    """One for each service whose variables are set."""

    def get(name: str) -> str:
        return variables.get(name, "").strip()

    def part(name: str) -> str:
        return quote(get(name), safe="")

    for name, scheme in _BY_KEY.items():
        if key := get(name).rpartition("/hook/")[2]:  # FSKEY may be the whole address.
            yield f"{scheme}://{quote(key, safe='')}"
    if bark := get("BARK_PUSH"):
        yield _at("bark", bark if "://" in bark else f"https://api.day.app/{bark}")
    if get("DEER_KEY"):
        yield f"{_at('pushdeer', get('DEER_URL').removesuffix('/message/push') or 'https://api2.pushdeer.com')}/{part('DEER_KEY')}"
    if get("TG_BOT_TOKEN") and get("TG_USER_ID"):
        yield f"tgram://{get('TG_BOT_TOKEN')}/{part('TG_USER_ID')}"
    if get("DD_BOT_TOKEN"):
        yield f"dingtalk://{part('DD_BOT_SECRET')}{'@' * bool(get('DD_BOT_SECRET'))}{part('DD_BOT_TOKEN')}"
    if get("GOTIFY_URL") and get("GOTIFY_TOKEN"):
        yield f"{_at('gotify', get('GOTIFY_URL'))}/{part('GOTIFY_TOKEN')}"
    if get("NTFY_TOPIC"):
        query = urlencode(
            {"mode": "private", **({"token": get("NTFY_TOKEN")} if get("NTFY_TOKEN") else {})}
        )
        yield f"{_at('ntfy', get('NTFY_URL') or 'https://ntfy.sh')}/{part('NTFY_TOPIC')}?{query}"
    if "@" in get("SMTP_EMAIL") and get("SMTP_PASSWORD"):
        host, _, port = get("SMTP_SERVER").partition(":")
        server = (
            {"smtp": host, "mode": "ssl" if get("SMTP_SSL") == "true" else "starttls"}
            if host
            else {}
        )
        query, domain = (
            urlencode({"user": get("SMTP_EMAIL"), **server}),
            get("SMTP_EMAIL").partition("@")[2],
        )
        yield f"mailtos://_:{part('SMTP_PASSWORD')}@{domain}{':' * bool(port)}{port}?{query}&from={part('SMTP_EMAIL')}"
    if get("WEBHOOK_URL") and (
        hook := _webhook(
            *(
                get(f"WEBHOOK_{name}")
                for name in ("URL", "METHOD", "BODY", "HEADERS", "CONTENT_TYPE")
            )
        )
    ):
        yield hook


def _at(scheme: str, url: str) -> str:
    return f"{scheme}{'s' * (not url.startswith('http://'))}://{url.split('://')[-1].rstrip('/')}"


def _pairs(lines: str) -> dict[str, str]:
    parts = (line.partition(":") for line in lines.split("\n"))
    return {key.strip(): value.strip() for key, colon, value in parts if colon and key.strip()}


def _webhook(url: str, method: str, body: str, headers: str, content_type: str) -> str | None:
    """Apprise can rename its fields and add constant ones, but cannot put a title inside other text."""
    fields = _pairs(body)
    ours = {"$title": "title", "$content": "message"}
    if (
        "$" in url
        or any("$" in value and value not in ours for value in fields.values())
        or "$content" not in fields.values()
    ):
        return None
    query = {"method": method.upper() or "POST", ":version": "", ":type": "", ":title": ""}
    query |= {
        f":{ours.get(value, key)}": key if value in ours else value for key, value in fields.items()
    }
    query = {
        key: value for key, value in query.items() if key != f":{value}"
    }  # Renaming to the same name drops it.
    query |= {
        f"+{key}": value for key, value in _pairs(headers).items() if re.fullmatch(r"[\w-]+", key)
    }
    try:
        own = urlsplit(url)
    except ValueError:
        return None
    query |= {
        f"-{key}": unquote(value)
        for key, _, value in (pair.partition("=") for pair in own.query.split("&") if pair)
    }
    address = _at(
        "json" if "json" in content_type else "form", url.partition("?")[0]
    ) + "/" * own.path.endswith("/")
    return f"{address}?{urlencode(query, quote_via=quote, safe=':+')}"
