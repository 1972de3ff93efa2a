"""The services that notices go to, through Apprise. It is imported on use, since it takes over 25 MiB."""

from ql3.model.errors import Invalid


def identify(url: str) -> tuple[str, str]:
    """A URL's scheme, and the name of its service."""
    from apprise import Apprise

    service = Apprise.instantiate(url)
    if service is None:
        raise Invalid(
            "url is not an Apprise URL; write one like ntfys://ntfy.example.org/topic or tgram://TOKEN/CHAT"
        )
    return url.partition(":")[0].lower(), str(service.service_name)


def send(url: str, title: str, body: str, *, trouble: bool = False) -> bool:
    from apprise import Apprise, NotifyFormat, NotifyType

    # Declaring the body as text has Apprise escape it for services that read HTML or Markdown.
    return bool(
        Apprise(url).notify(
            body,
            title,
            NotifyType.FAILURE if trouble else NotifyType.INFO,
            body_format=NotifyFormat.TEXT,
        )
    )
