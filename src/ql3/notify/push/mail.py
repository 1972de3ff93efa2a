"""Mail, by a server's address as `notify.py` has it, or a provider's name as the others do."""

import re
from typing import Literal, NamedTuple
from urllib.parse import quote, urlencode

from ql3.model.errors import Invalid
from ql3.notify.push.declarations import Service, ThroughApprise
from ql3.notify.push.settings import Settings

_TLS_PORT = 465
_STARTTLS_PORT = 587
_PLAIN_PORT = 25
_MAX_PORT = 65535
_ADDRESS = re.compile(r"""[^\s@<>,;:"]+@[\w.-]+""")
_SERVER = re.compile(r"(?P<host>[\w.-]+)(?::(?P<port>[0-9]{1,5}))?")

_SERVER_BY_PROVIDERS = {
    "126": "smtp.126.com:465",
    "163": "smtp.163.com:465",
    "aliyun aliyun.com": "smtp.aliyun.com:465",
    "aliyunqiye": "smtp.qiye.aliyun.com:465",
    "qiye.aliyun": "smtp.mxhichina.com:465",
    "qq qq.com": "smtp.qq.com:465",
    "qqex qqenterprise exmail.qq.com": "smtp.exmail.qq.com:465",
    "feishu feishumail": "smtp.feishu.cn:465",
    "gmail googlemail gmail.com": "smtp.gmail.com:465",
    "hotmail outlook hotmail.com outlook.com": "smtp-mail.outlook.com:587",
    "outlook365": "smtp.office365.com:587",
    "icloud me mac me.com mac.com": "smtp.mail.me.com:587",
    "yahoo yahoo.com": "smtp.mail.yahoo.com:465",
    "yandex yandex.ru": "smtp.yandex.ru:465",
    "mail.ru": "smtp.mail.ru:465",
    "zoho": "smtp.zoho.com:465",
    "fastmail": "smtp.fastmail.com:465",
    "gmx": "mail.gmx.com:587",
    "aol": "smtp.aol.com:587",
    "naver": "smtp.naver.com:587",
    "proton protonmail": "smtp.protonmail.ch:587",
}
"""By the names that Nodemailer takes for each, in lower case and without blanks."""


class _Server(NamedTuple):
    host: str
    port: int
    mode: Literal["ssl", "starttls", "insecure"]


def _url(settings: Settings) -> str:
    """Return Apprise's URL. It states the server in full, so that Apprise guesses nothing."""
    server = _server(settings)
    (sender,) = _checked("SMTP_EMAIL", [settings["SMTP_EMAIL"]])
    recipients = [
        address
        for name in ("SMTP_EMAIL_TO", "SMTP_TO")
        for address in _checked(name, settings.listed(name, ";；,"))
    ]
    query = {
        "smtp": server.host,
        "mode": server.mode,
        "user": sender,
        "from": sender,
        "to": ",".join(dict.fromkeys(recipients or [sender])),
        **settings.fields(name="SMTP_NAME"),
    }
    scheme = "mailto" if server.mode == "insecure" else "mailtos"
    password = quote(settings["SMTP_PASSWORD"], safe="")
    location = f"_:{password}@{server.host}:{server.port}"
    return f"{scheme}://{location}?{urlencode(query, quote_via=quote)}"


def _checked(name: str, addresses: list[str]) -> list[str]:
    """Return the bare form of addresses that may be written as `Name <address>`."""
    # Apprise drops a recipient whom its own test refuses. It is slow to load.
    from apprise.utils.parse import is_email

    bare = [address.removesuffix(">").rpartition("<")[2] for address in addresses]
    if not all(map(_ADDRESS.fullmatch, bare)) or not all(map(is_email, bare)):
        raise Invalid("{name} holds something that is not a mail address", name=name)
    return bare


def _server(settings: Settings) -> _Server:
    if settings["SMTP_SERVER"]:
        return _parse(settings["SMTP_SERVER"], wants_tls=settings["SMTP_SSL"].lower() == "true")
    if not settings["SMTP_SERVICE"]:
        raise Invalid("set SMTP_SERVER or SMTP_SERVICE too")
    provider = re.sub("[^a-z0-9.-]", "", settings["SMTP_SERVICE"].lower())
    for providers, server in _SERVER_BY_PROVIDERS.items():
        if provider in providers.split():
            return _parse(server, wants_tls=False)
    raise Invalid("ql3 does not know the provider in SMTP_SERVICE; set SMTP_SERVER to HOST:PORT")


def _parse(server: str, *, wants_tls: bool) -> _Server:
    """Read HOST[:PORT]. The two ports that are made for encryption always get it."""
    match = _SERVER.fullmatch(server)
    if not match or not 0 < int(match["port"] or _PLAIN_PORT) <= _MAX_PORT:
        raise Invalid("SMTP_SERVER must read HOST or HOST:PORT")
    port = int(match["port"] or (_TLS_PORT if wants_tls else _PLAIN_PORT))
    if port == _STARTTLS_PORT:
        return _Server(match["host"], port, "starttls")
    return _Server(match["host"], port, "ssl" if wants_tls or port == _TLS_PORT else "insecure")


MAIL = Service(
    name="Mail",
    kind="email",
    required={"SMTP_EMAIL": "emailUser", "SMTP_PASSWORD": "emailPass"},
    optional={
        "SMTP_SERVER": None,
        "SMTP_SSL": None,
        "SMTP_SERVICE": "emailService",
        "SMTP_NAME": None,
        "SMTP_EMAIL_TO": "emailTo",
        "SMTP_TO": None,
    },
    transport=ThroughApprise(_url),
)
