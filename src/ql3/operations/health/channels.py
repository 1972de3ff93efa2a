"""Notification channels. A channel's URL is a secret: it is stored encrypted and never shown again."""

from ql3.model.access.credentials import Assurance
from ql3.model.errors import Conflict, NotFound
from ql3.model.fields import Record, check_size, check_slug
from ql3.notify import services
from ql3.operations.operation import Call, Request, WriteRequest, WriteResult, operation
from ql3.store import notices
from ql3.store.notices import Channel

MAX_CHANNELS = 32


class AddChannel(WriteRequest, kw_only=True):
    url: str
    """An Apprise URL."""
    name: str | None = None


class RemoveChannel(WriteRequest, kw_only=True):
    name: str


class TestChannels(Request, kw_only=True):
    name: str | None = None


class ChannelAdded(WriteResult, kw_only=True):
    name: str
    service: str


class Delivery(Record):
    name: str
    delivered: bool


def _chosen(call: Call, name: str | None) -> list[Channel]:
    found = [
        channel
        for channel in notices.channels(call.db, call.project_id)
        if name in (None, channel.name)
    ]
    if not found:
        raise NotFound(
            f"there is no channel{f' {name}' if name else ''}; add one with `ql3 notify add URL`"
        )
    return found


@operation("channel.add", "secret.manage", Assurance.DELEGATED)
def add(call: Call, request: AddChannel) -> ChannelAdded:
    """Add a channel, or replace the URL of the one with this name."""
    check_size("url", request.url, 4096)
    scheme, service = services.identify(request.url)
    call.db.lock("secrets")
    taken = {channel.name for channel in notices.channels(call.db, call.project_id)}
    free = (
        each
        for each in (scheme, *(f"{scheme}-{n}" for n in range(2, MAX_CHANNELS + 2)))
        if each not in taken
    )
    call.event.target = name = request.name or next(free)
    check_slug("name", name)
    if len(taken | {name}) > MAX_CHANNELS:
        raise Conflict(f"a Project takes at most {MAX_CHANNELS} channels; remove one first")
    notices.save_channel(
        call.db, call.keyring, Channel(call.project_id, name, service, 0, 0), request.url
    )
    return ChannelAdded(
        status="updated" if name in taken else "created", name=name, service=service
    )


@operation("channel.remove", "secret.manage", Assurance.DELEGATED)
def remove(call: Call, request: RemoveChannel) -> WriteResult:
    """Remove a channel, with the notices that wait for it."""
    notices.remove_channel(call.db, _chosen(call, request.name)[0])
    return WriteResult()


@operation("channel.list", "secret.use")
def list_channels(call: Call, request: Request) -> list[Channel]:
    """The Project's channels, without their URLs."""
    return notices.channels(call.db, call.project_id)


@operation("channel.test", "secret.manage")
def test(call: Call, request: TestChannels) -> list[Delivery]:
    """Send a test message now, to one channel or to all."""
    urls = {
        each.name: notices.channel_url(call.db, call.keyring, each)
        for each in _chosen(call, request.name)
    }
    body = f"Notifications of the Project {call.project_id} arrive here."
    return [Delivery(name, services.send(url, "ql3: test", body)) for name, url in urls.items()]
