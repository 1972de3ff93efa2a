"""The services that pass a message on to QQ."""

import re
from urllib.parse import parse_qsl

from ql3.model.errors import Invalid
from ql3.notify.drafts import Draft
from ql3.notify.push.declarations import (
    Http,
    Request,
    Service,
    answers_with,
    as_form,
    as_json,
    joined,
    with_query,
)
from ql3.notify.push.settings import Settings

_CHAT_TYPES = {"user": 1, "group": 2}


def _go_cqhttp(settings: Settings, draft: Draft) -> list[Request]:
    recipient = dict(parse_qsl(settings["GOBOT_QQ"]))
    if not recipient:
        raise Invalid("{name} must read user_id=NUMBER or group_id=NUMBER", name="GOBOT_QQ")
    query = settings.fields(access_token="GOBOT_TOKEN") | recipient
    fields: dict[str, object] = {"message": joined(draft, "\n")}
    if settings.caller == "channel":
        fields["auto_escape"] = True  # Else [CQ:…] in a log could call people or attach files.
    return [Request(with_query(settings.address("GOBOT_URL"), query), as_json(fields))]


GO_CQHTTP = Service(
    name="go-cqhttp",
    kind="goCqHttpBot",
    required={"GOBOT_URL": "goCqHttpBotUrl", "GOBOT_QQ": "goCqHttpBotQq"},
    optional={"GOBOT_TOKEN": "goCqHttpBotToken"},
    transport=Http(_go_cqhttp, answers_with(retcode=0, status="ok")),
)


def _chronocat(settings: Settings, draft: Draft) -> list[Request]:
    chats = re.findall("(user|group)_id=([0-9]+)", settings["CHRONOCAT_QQ"])
    if not chats:
        raise Invalid("{name} must read user_id=NUMBER or group_id=NUMBER", name="CHRONOCAT_QQ")
    address = f"{settings.server('CHRONOCAT_URL')}/api/message/send"
    headers = {"Authorization": f"Bearer {settings['CHRONOCAT_TOKEN']}"}
    elements = [{"elementType": 1, "textElement": {"content": joined(draft)}}]
    peers = [{"chatType": _CHAT_TYPES[kind], "peerUin": number} for kind, number in chats]
    return [
        Request(address, as_json({"peer": peer, "elements": elements}), headers) for peer in peers
    ]


CHRONOCAT = Service(
    name="Chronocat",
    kind="chronocat",
    required={
        "CHRONOCAT_URL": "chronocatURL",
        "CHRONOCAT_QQ": "chronocatQQ",
        "CHRONOCAT_TOKEN": "chronocatToken",
    },
    optional={},
    transport=Http(_chronocat),
)


def _qmsg(settings: Settings, draft: Draft) -> list[Request]:
    address = f"https://qmsg.zendee.cn/{settings.quoted('QMSG_TYPE')}/{settings.quoted('QMSG_KEY')}"
    text = joined(draft._replace(body=draft.body.replace("----", "-")))
    return [Request(address, as_form({"msg": text}))]


QMSG = Service(
    name="Qmsg",
    kind="qmsg",
    required={"QMSG_KEY": None, "QMSG_TYPE": None},
    optional={},
    transport=Http(_qmsg, answers_with(code=0)),
)
