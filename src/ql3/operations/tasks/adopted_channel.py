"""Mends the channel that release 0.1.0 made of a panel's notification.

That release wrote an Apprise URL without the panel's private host, proxy, login or recipients, and
kept no record of it. So the channel is known by its URL, which also shows that it is unedited.
"""

from typing import NamedTuple
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from ql3.model.errors import Conflict
from ql3.model.messages import Message
from ql3.notify.push import is_push_url
from ql3.operations.health import channels
from ql3.operations.operation import Call
from ql3.store.channels import Channel


class Finding(NamedTuple):
    """What becomes of the channel."""

    can_mend: bool
    notes: list[Message]


def examine(call: Call, url: str) -> Finding:
    """Decide on the channel of a source whose notification now gives `url`."""
    former = _made_by_0_1(call, url)
    if channels.with_url(call, url):
        if not former:
            return Finding(can_mend=False, notes=[])
        note = Message(
            "The channel {name} may send to the public server, and another one has the panel's "
            "settings. Remove it with `ql3 notify remove {name}`.",
            name=former.name,
        )
    elif former:
        note = Message(
            "The channel {name} gets the panel's settings in full, with any private server.",
            name=former.name,
        )
        return Finding(can_mend=True, notes=[note])
    else:
        note = Message(
            "The panel's notification is not adopted again: its channel was edited or removed "
            "here, or cannot be recognized. One that ql3 0.1.0 made may send to the public "
            "server. Check `ql3 notify list`."
        )
    return Finding(can_mend=False, notes=[note])


def mend(call: Call, url: str) -> None:
    """Give the channel its right URL. Its name and whom it hears stay."""
    former = _made_by_0_1(call, url)
    if not former:
        raise Conflict("the panel's channel was changed meanwhile; run this adoption again")
    channels.edit.function(call, channels.EditChannel(name=former.name, url=url))


def _made_by_0_1(call: Call, url: str) -> Channel | None:
    """Return the unedited channel that 0.1.0 made of the settings which now give `url`."""
    former = _former_push_url(url) if is_push_url(url) else _former_mail_url(url)
    return channels.with_url(call, former) if former else None


def _former_push_url(url: str) -> str | None:
    """Return 0.1.0's URL for a service. A webhook's had its host right, and is left alone."""
    from ql3.notify.push import urls  # Only a later adoption needs the table of services.

    service, settings = urls.read(url)

    def quoted(name: str) -> str:
        return quote(settings[name].rpartition("/hook/")[2], safe="")

    match service.kind:
        case "pushMe":
            return f"pushme://{quoted('PUSHME_KEY')}"
        case "lark":
            return f"feishu://{quoted('FSKEY')}"
        case "weWorkBot":
            return f"wecombot://{quoted('QYWX_KEY')}"
        case "pushPlus":
            return f"pushplus://{quoted('PUSH_PLUS_TOKEN')}"
        case "serverChan":
            return f"schan://{quoted('PUSH_KEY')}"
        case "telegramBot":
            return f"tgram://{settings['TG_BOT_TOKEN']}/{quoted('TG_USER_ID')}"
        case "dingtalkBot":
            login = f"{quoted('DD_BOT_SECRET')}@" if settings["DD_BOT_SECRET"] else ""
            return f"dingtalk://{login}{quoted('DD_BOT_TOKEN')}"
        case "bark":
            return _on_server("bark", settings.address_or_key("BARK_PUSH", "https://api.day.app"))
        case "gotify":
            return f"{_on_server('gotify', settings['GOTIFY_URL'])}/{quoted('GOTIFY_TOKEN')}"
        case "pushDeer":
            server = settings["DEER_URL"].removesuffix("/message/push") or "api2.pushdeer.com"
            return f"{_on_server('pushdeer', server)}/{quoted('DEER_KEY')}"
        case "ntfy":
            server = _on_server("ntfy", settings["NTFY_URL"] or "ntfy.sh")
            query = urlencode({"mode": "private", **settings.fields(token="NTFY_TOKEN")})
            return f"{server}/{quoted('NTFY_TOPIC')}?{query}"
    return None


def _on_server(scheme: str, address: str) -> str:
    """Return an address under one of Apprise's schemes, which end in `s` for HTTPS."""
    ending = "" if address.startswith("http://") else "s"
    return f"{scheme}{ending}://{address.rpartition('://')[2].rstrip('/')}"


def _former_mail_url(url: str) -> str | None:
    """Return 0.1.0's URL for mail, which left the server to Apprise's guess."""
    parts = urlsplit(url)
    sender = dict(parse_qsl(parts.query)).get("user")
    if not sender or not parts.password:
        return None
    domain = sender.partition("@")[2]
    return f"mailtos://_:{parts.password}@{domain}?{urlencode({'user': sender, 'from': sender})}"
