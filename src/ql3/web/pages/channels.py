"""Notification channels: their list, and one channel with its recent deliveries."""

from starlette.responses import Response

from ql3.operations.health import channels
from ql3.operations.health.channel_views import ChannelView
from ql3.operations.health.channels import ChannelSaved
from ql3.web.pages.actions import done
from ql3.web.visit import Visit, route

_PATH = "/settings/channels"


@route(_PATH)
def channels_page(visit: Visit) -> Response:
    """List the channels, or show the one that the address names."""
    return _page(visit)


@route(_PATH, "POST")
def save_channel(visit: Visit) -> Response:
    """Add a channel, or change the one that the address names."""
    saved = _edit(visit) if "name" in visit.query else _add(visit)
    if saved.secret:
        return _page(visit, saved=saved)
    return done(visit, visit.back(_PATH), saved)


@route(f"{_PATH}/test", "POST")
def test_channel(visit: Visit) -> Response:
    """Send a test message, and say what came of it."""
    (result,) = visit.call(channels.test, name=visit.field("name"))
    if result.delivered:
        return visit.redirect(visit.back(), visit.say("The test message was sent."))
    reason = visit.say.message(result.reason or "")
    message = visit.say("The test message was not delivered. {reason}", reason=reason)
    return visit.redirect(visit.back(), message, tone="bad")


def _add(visit: Visit) -> ChannelSaved:
    fields = _options(visit)
    fields["name"] = visit.field("name").strip() or None
    fields["url"] = visit.field("url")
    fields["onlyNew"] = True
    return visit.submit(channels.add, fields)


def _edit(visit: Visit) -> ChannelSaved:
    """Send only what the visitor changed, so that another's edit meanwhile is not undone."""
    fields = {
        name: value
        for name, value in _options(visit).items()
        if visit.field(name) != visit.field(f"{name}Before")
    }
    fields["name"] = visit.query["name"]
    if visit.field("url").strip():
        fields["url"] = visit.field("url")
    if visit.field("newSecret"):
        fields["newSecret"] = True
    return visit.submit(channels.edit, fields)


def _options(visit: Visit) -> dict[str, object]:
    """Return the fields that both forms have, under their JSON keys."""
    return {
        "labels": visit.labels("labels"),
        "namedOnly": bool(visit.field("namedOnly")),
        "language": visit.field("language"),
    }


def _page(visit: Visit, saved: ChannelSaved | None = None) -> Response:
    """Draw the list or one channel, under a secret that was just made."""
    if "name" in visit.query:
        channel = visit.call(channels.show, name=visit.query["name"])
        values = _stored_values(channel)
        return visit.page("channel.html", channel=channel, values=values, saved=saved)
    listed = visit.call(channels.list_channels)
    values = {"language": visit.say.code}
    return visit.page("channels.html", channels=listed, values=values, saved=saved)


def _stored_values(channel: ChannelView) -> dict[str, str]:
    """Return a channel's options as a browser sends them, and again as the values before."""
    values = {
        "labels": "\n".join(f"{key}={value}" for key, value in channel.labels.items()),
        "namedOnly": "on" if channel.named_only else "",
        "language": channel.language,
    }
    return values | {f"{name}Before": text for name, text in values.items()}
