"""The routes under `/system`: notifications, and the few settings that clients read."""

from typing import Annotated

from msgspec import Meta, field

from ql3.model.errors import Damaged
from ql3.model.masks import masks_of_values
from ql3.model.units import DAY
from ql3.operations.operation import Call
from ql3.qinglong.v2.open_api.bodies import Query
from ql3.qinglong.v2.open_api.dates import row_dates
from ql3.qinglong.v2.open_api.route import Declined, Reply, Row, route
from ql3.runner.masking import Masker
from ql3.scripts.zone import zone_of
from ql3.store import notices, variables

VERSION = "2.21.0"
"""The release whose API this is. Clients choose their requests by it."""

_MAX_SENT_TITLE = 250
_MAX_SENT_TEXT = 16_000


class Notification(Query, kw_only=True):
    """A message for the channels that hear its sender."""

    title: Annotated[str, Meta(max_length=10_000)]
    content: Annotated[str, Meta(max_length=1_000_000)]
    own_service: object = field(name="notificationInfo", default=None)
    """Is never used, since the request would leave from outside the script's sandbox."""


@route("PUT /system/notify", "secret.use")
def notify(call: Call, body: Notification) -> Reply:
    """Queue a message for the channels that hear its sender, with its secrets masked."""
    secrets = _secrets(call)
    title = _masked(body.title, secrets)[:_MAX_SENT_TITLE]
    text = _masked(body.content, secrets)[:_MAX_SENT_TEXT]
    credential = call.rights.credential
    task_id = credential.name if credential.kind == "job" else None
    if not notices.pass_on(call.db, call.project_id, [(title, text or title or "-")], task_id):
        raise Declined(
            "通知发送失败，请检查系统设置/通知配置: no channel would get this message; "
            "add one with `ql3 notify add URL`"
        )
    if body.own_service:
        note = "nothing was sent to notificationInfo, only to the channels; use push settings"
        return Reply(fields={"message": f"通知发送成功: {note}"})
    return Reply(fields={"message": "通知发送成功"})


def _secrets(call: Call) -> list[bytes]:
    """Return the texts to mask, from every Variable of the Project.

    Those that the caller can reach are not enough: a job also holds what `--secret` gave it.
    """
    secrets = []
    for name in variables.names(call.db, call.project_id):
        try:
            variable = variables.get(call.db, call.keyring, call.project_id, name)
        except Damaged:
            continue
        if variable.masked:
            texts = masks_of_values(entry.value for entry in variable.entries)
            secrets += [text.encode() for text in texts]
    return secrets


def _masked(text: str, secrets: list[bytes]) -> str:
    return Masker(secrets).feed(text.encode(), last=True).decode()


@route("GET /system/config", "project.read")
def config(call: Call, query: Query) -> Row:
    """Return the settings that have a counterpart in 2.x."""
    return {
        "id": 1,
        "ip": None,
        "type": "systemConfig",
        "info": {
            "timezone": zone_of(call),
            "lang": "zh",
            "logRemoveFrequency": call.deployment.settings.keep_logs // DAY,
        },
        **row_dates(created_ms=0, updated_ms=0),
    }
