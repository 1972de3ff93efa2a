"""The services that notices go to. Apprise is imported on use, since it takes over 25 MiB."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from ql3.model.errors import Invalid
from ql3.model.messages import Message
from ql3.notify import push, webhook_urls
from ql3.notify.drafts import Draft
from ql3.notify.receipts import Fault, Receipt

if TYPE_CHECKING:
    from ql3.notify.plugins import Plugin
    from ql3.notify.push.sender import Sender

SEND_TIMEOUT = 40.0
"""In seconds, for a whole message. Apprise limits only each single wait, and not every kind."""


def identify(url: str) -> tuple[str, str]:
    """Return a URL's scheme, and the name of its service."""
    if webhook_urls.is_webhook(url):
        webhook_urls.check(url)
        return "webhook", "Webhook"
    if push.is_push_url(url):
        from ql3.notify.push import urls

        service, _ = urls.read(url)
        return service.kind.lower(), service.name
    from ql3.notify import plugins

    if plugins.holds_several(url):
        raise Invalid("url holds several URLs; add a channel for each")
    loaded = _load(url)
    if not loaded and url.lower().startswith(("http://", "https://")):
        raise Invalid(
            "no service is known by this address; give its Apprise URL, "
            "or put webhook+ in front to have signed JSON events sent to it"
        )
    if not loaded:
        raise Invalid(
            "url is not an Apprise URL; "
            "write one like ntfys://ntfy.example.org/topic or tgram://TOKEN/CHAT"
        )
    scheme, _, _ = url.partition(":")
    return scheme.lower(), loaded[0].service_name


def fits(url: str, draft: Draft) -> bool:
    """Tell whether a URL's service takes a draft's body whole, in one message."""
    return all(plugin.fits(draft) for plugin in _load_for_measuring(url))


def burst(url: str) -> int:
    """Return how many messages a URL's service takes before a pause of 10 seconds."""
    return min((plugin.rules.burst for plugin in _load_for_measuring(url)), default=1)


def submit(url: str, draft: Draft) -> Receipt:
    """Send a draft as one message, and return what came of it."""
    from ql3.notify import answers

    loaded = _load(url)
    if not loaded:
        reason = Message("Apprise cannot read the URL. Give the channel a new one.")
        return Receipt(reason, Fault.MISCONFIGURED)
    return answers.of_all([plugin.send(draft, SEND_TIMEOUT / len(loaded)) for plugin in loaded])


def _load(url: str) -> Sequence["Plugin | Sender"]:
    if push.is_push_url(url):
        from ql3.notify.push import sender, urls

        try:
            return [sender.Sender(*urls.read(url))]
        except Invalid:
            return []
    from ql3.notify import plugins

    return plugins.load(url)


# A draft is measured many times while it is made to fit.
_load_for_measuring = lru_cache(maxsize=64)(_load)
