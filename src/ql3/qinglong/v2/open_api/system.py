"""`system`: notifications, and the few settings that clients read."""

from contextlib import suppress
from typing import Annotated

from msgspec import Meta

from ql3.model.errors import Damaged
from ql3.model.units import DAY
from ql3.model.variables import masks
from ql3.operations.operation import Call
from ql3.qinglong.v2.open_api.route import Declined, Query, Reply, Row, route, times
from ql3.runner.masking import Masker
from ql3.scripts.zone import zone_of
from ql3.store import notices, variables

VERSION = "2.21.0"
"""The release whose API this is. Clients choose their requests by it."""


class Message(Query, kw_only=True):
    title: Annotated[str, Meta(max_length=10_000)]
    content: Annotated[str, Meta(max_length=1_000_000)]


@route("PUT /system/notify", "secret.use")
def notify(call: Call, body: Message) -> Reply:
    if not notices.channels(call.db, call.project_id):
        raise Declined(
            "通知发送失败，请检查系统设置/通知配置: add a channel with `ql3 notify add URL`"
        )
    secrets = []
    for name in variables.names(
        call.db, call.project_id
    ):  # All: a job also holds what `--secret` gave it.
        with suppress(Damaged):
            secrets += [
                each.encode()
                for each in masks(variables.get(call.db, call.keyring, *call.key(name)).entries)
            ]
    title, text = (
        Masker(secrets).feed(each.encode(), last=True).decode()
        for each in (body.title, body.content)
    )
    notices.pass_on(call.db, call.project_id, [(title[:250], text[:16_000] or title[:250] or "-")])
    return Reply(fields={"message": "通知发送成功"})


@route("GET /system/config", "project.read")
def config(call: Call, query: Query) -> Row:
    info = {
        "timezone": zone_of(call),
        "lang": "zh",
        "logRemoveFrequency": call.deployment.settings.keep_logs // DAY,
    }
    return {"id": 1, "ip": None, "type": "systemConfig", "info": info, **times(0, 0)}
