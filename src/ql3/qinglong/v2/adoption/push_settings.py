"""Adopting the panel's notification, and telling what becomes of the scripts' push settings."""

from collections.abc import Mapping

from ql3.deployment.folder import CONFIG
from ql3.model.adoption import Source
from ql3.model.errors import Invalid
from ql3.model.fields import check_size
from ql3.model.messages import Message
from ql3.notify import services
from ql3.notify.push import table, urls
from ql3.notify.push.settings import Settings
from ql3.operations.health.channels import MAX_URL_SIZE
from ql3.qinglong.v2.columns import Columns
from ql3.runner.local import shell_assignments

_PANEL_DEFAULTS = {"gotifyPriority": 1}
"""Those that differ from the scripts' defaults."""
_FORMER_NAMES = {"synologyChatUrl": "chatUrl"}
"""What earlier releases of 2.x called a setting."""


def add_notes(source: Source, files: Mapping[str, str]) -> None:
    """Note which services the Variables and `config.sh` send to, and which get nothing."""
    config = _read_config(files)
    values = {name: config.values[name] for name in config.exported if name in config.values}
    # Variables come after config.sh, and so win.
    for variable in source.variables:
        if enabled := [entry.value for entry in variable.entries if entry.enabled]:
            values[variable.name] = "&".join(enabled)
    unread = table.VARIABLES & (config.exported & config.unread.keys()) - values.keys()

    unchecked = [service for service in table.SERVICES if unread & service.variables.keys()]
    for service in unchecked:
        for name in service.required:
            values.pop(name, None)
    chosen, warnings = table.choose(Settings(values))
    if chosen:
        names = ", ".join(service.name for service in chosen)
        source.notes.append(Message("Scripts' push settings send to: {names}.", names=names))
    source.notes += warnings
    own_modules = [name for name in ("notify.py", "sendNotify.js") if name in files]
    if warnings and own_modules:
        note = Message(
            "That holds for ql3's push modules. Your {names} may still send as in 2.x.",
            names=", ".join(own_modules),
        )
        source.notes.append(note)
    if unread:
        note = Message(
            "config.sh computes {names}, so only a Run's log can tell if that push is sent.",
            names=", ".join(sorted(unread)),
        )
        source.notes.append(note)


def _read_config(files: Mapping[str, str]) -> shell_assignments.Assignments:
    path = files.get(f"{CONFIG}/config.sh")
    if not path:
        return shell_assignments.Assignments()
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return shell_assignments.read(file.read(), {})


def add_channel(source: Source, notification: Columns) -> None:
    """Carry the panel's notification over as a channel, and note whether that was possible."""
    kind = notification.get("type")
    if not kind or kind == "closed":
        return
    try:
        source.channel_url = channel_url(notification)
    except Invalid as error:
        note = Message(
            "The panel's notification ({kind}) becomes no channel, so nothing is sent to it: "
            "{reason}. Add one with `ql3 notify add`.",
            kind=kind,
            reason=error.message,
        )
    else:
        note = Message("The panel's notification ({kind}) becomes a channel.", kind=kind)
    source.notes.append(note)


def channel_url(notification: Columns) -> str:
    """Return the URL of a channel that sends where the panel did."""
    service = table.of_kind(str(notification.get("type")))
    if not service:
        raise Invalid("ql3 does not know this service")
    former = {name: notification.get(earlier) for name, earlier in _FORMER_NAMES.items()}
    given = {**_PANEL_DEFAULTS, **former, **notification}
    values = {
        name: str(given[setting])
        for name, setting in service.variables.items()
        if setting and given.get(setting) is not None
    }
    url = urls.of_settings(service, Settings(values))
    # A URL that adding the channel refuses would fail the whole adoption.
    check_size("url", url, MAX_URL_SIZE)
    services.identify(url)
    return url
