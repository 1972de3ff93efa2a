"""Every push service of 2.x, and which of them some settings ask for."""

from typing import NamedTuple

from ql3.model.errors import Invalid
from ql3.model.messages import Message
from ql3.notify.drafts import Draft
from ql3.notify.push import chats, mail, phones, qq, webhook, wechat, wecom
from ql3.notify.push.declarations import Service, ThroughApprise
from ql3.notify.push.settings import Settings

SERVICES = (
    phones.BARK,
    phones.GOTIFY,
    phones.IGOT,
    phones.NTFY,
    phones.PUSHDEER,
    phones.PUSHME,
    chats.DINGTALK,
    chats.LARK,
    chats.SYNOLOGY_CHAT,
    chats.TELEGRAM,
    wecom.APP,
    wecom.ROBOT,
    wechat.AIBOTK,
    wechat.OPENILINK,
    wechat.PUSHPLUS,
    wechat.SERVERCHAN,
    wechat.WE_PLUS_BOT,
    wechat.WXPUSHER,
    wechat.WXPUSHER_SIMPLE,
    qq.CHRONOCAT,
    qq.GO_CQHTTP,
    qq.QMSG,
    mail.MAIL,
    webhook.WEBHOOK,
)

VARIABLES = frozenset(name for service in SERVICES for name in service.variables)

_USED_ONLY_WITH = {
    "NTFY_USERNAME": "NTFY_PASSWORD",
    "NTFY_PASSWORD": "NTFY_USERNAME",
    "TG_PROXY_PORT": "TG_PROXY_HOST",
    "TG_PROXY_AUTH": "TG_PROXY_HOST",
}
"""Halves of a login or a proxy. 2.x sends without one that is incomplete, and people rely on it."""


class Choice(NamedTuple):
    """What some settings come to."""

    services: list[Service]
    """Those that can be sent to."""
    warnings: list[Message]
    """One for each thing that the settings ask for in vain."""


def choose(settings: Settings) -> Choice:
    """Return the services that some settings ask for, and why any of them gets nothing."""
    choice = Choice(services=[], warnings=[])
    for service in SERVICES:
        if not any(settings[name] for name in service.required):
            continue
        try:
            check(service, settings)
        except Invalid as error:
            choice.warnings.append(_nothing_sent(service, error.message))
        else:
            choice.services.append(service)
            choice.warnings.extend(_unused_halves(service, settings))
    if is_on(settings["HITOKOTO"]):
        choice.warnings.append(Message("HITOKOTO is not used: ql3 adds no quotation to a message."))
    return choice


def _unused_halves(service: Service, settings: Settings) -> list[Message]:
    return [
        Message("{name} is not used, since {other} is not set.", name=name, other=other)
        for name, other in _USED_ONLY_WITH.items()
        if name in service.optional and settings[name] and not settings[other]
    ]


def check(service: Service, settings: Settings) -> None:
    """Refuse settings with which nothing can be sent to a service."""
    missing = [name for name in service.required if not settings[name]]
    if missing:
        raise Invalid("set {names} too", names=", ".join(missing))
    if isinstance(service.transport, ThroughApprise):
        service.transport.url(settings)
    else:
        service.transport.requests(settings, Draft("title", "body"))


def _nothing_sent(service: Service, reason: str) -> Message:
    """Return the warning for a service that is asked for and gets nothing."""
    return Message("Nothing is sent to {service}: {reason}.", service=service.name, reason=reason)


def of_kind(kind: str) -> Service | None:
    """Return the service that the panel of 2.x calls so."""
    return next((each for each in SERVICES if each.kind.lower() == kind.lower()), None)


def is_on(value: str) -> bool:
    """Tell whether a setting that is a switch is on."""
    return value.lower() not in ("", "false")
