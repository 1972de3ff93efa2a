"""The services that notices go to. Apprise is imported on use, since it takes over 25 MiB."""

import threading

from ql3.model.errors import Invalid

SEND_TIMEOUT = 40.0
"""In seconds, for a whole message. Apprise limits only each single wait, and not every kind."""


def identify(url: str) -> tuple[str, str]:
    """Return a URL's scheme, and the name of its service."""
    from apprise import Apprise

    service = Apprise.instantiate(url)
    if service is None:
        raise Invalid(
            "url is not an Apprise URL; "
            "write one like ntfys://ntfy.example.org/topic or tgram://TOKEN/CHAT"
        )
    scheme, _, _ = url.partition(":")
    return scheme.lower(), str(service.service_name)


def send(url: str, title: str, body: str, *, trouble: bool = False) -> bool:
    """Send a message, and return whether the service took it in time."""
    from apprise import Apprise, NotifyFormat, NotifyType

    taken = threading.Event()

    def notify() -> None:
        delivered = Apprise(url).notify(
            body=body,
            title=title,
            notify_type=NotifyType.FAILURE if trouble else NotifyType.INFO,
            # Apprise escapes a body declared as text for services that read HTML or Markdown.
            body_format=NotifyFormat.TEXT,
        )
        if delivered:
            taken.set()

    # A call that hangs cannot be interrupted, but its thread can be left behind.
    sender = threading.Thread(target=notify, daemon=True)
    sender.start()
    sender.join(SEND_TIMEOUT)
    return taken.is_set()
