"""The services that notices go to. Apprise is imported on use, since it takes over 25 MiB."""

from ql3.model.errors import Invalid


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
    """Send a message, and return whether the service took it."""
    from apprise import Apprise, NotifyFormat, NotifyType

    delivered = Apprise(url).notify(
        body=body,
        title=title,
        notify_type=NotifyType.FAILURE if trouble else NotifyType.INFO,
        # Declaring the body as text has Apprise escape it for services that read HTML or Markdown.
        body_format=NotifyFormat.TEXT,
    )
    return bool(delivered)
