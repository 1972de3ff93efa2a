"""The terms in which a push service is declared."""

import json
from collections.abc import Callable, Mapping
from typing import NamedTuple
from urllib.parse import urlencode

from ql3.notify.drafts import Draft
from ql3.notify.push.settings import Settings
from ql3.notify.rules import Count

FORM = "application/x-www-form-urlencoded"
JSON = "application/json"


class Body(NamedTuple):
    """What a request carries."""

    content_type: str
    content: bytes


class Request(NamedTuple):
    """One HTTP request."""

    url: str
    body: Body | None
    headers: Mapping[str, str] = {}
    method: str = "POST"
    proxy: str | None = None
    login: "Request | None" = None
    """Is sent first. The `access_token` of its answer goes into this request's query."""


class Answer(NamedTuple):
    """What came with a good HTTP status."""

    text: str
    fields: Mapping[str, object]
    """Empty unless the text is a JSON object."""


class Http(NamedTuple):
    """How ql3 itself sends to a service."""

    requests: Callable[[Settings, Draft], list[Request]]
    """Returns one for each recipient. It raises Invalid if the settings cannot be used."""
    is_accepted: Callable[[Answer], bool] = lambda _: True
    fits: Callable[[Settings, Draft], bool] = lambda _settings, _draft: True
    escape: Callable[[Settings, str], str] = lambda _, text: text
    """Keeps a channel's text from being read as markup. A script's markup is meant as such."""
    is_partial: Callable[[Answer], bool] = lambda _: False
    """Whether an answer that accepts the message names recipients who will not get it."""


class ThroughApprise(NamedTuple):
    """How Apprise sends to a service."""

    url: Callable[[Settings], str]
    """It raises Invalid if the settings cannot be used."""


class Service(NamedTuple):
    """A service, with each of its variables and what the panel of 2.x calls that setting."""

    name: str
    """Where Apprise knows the service, its name there: `rules` and `answers` go by that."""
    kind: str
    """The `type` of the panel's notification."""
    required: Mapping[str, str | None]
    """Setting any of these asks for the service."""
    optional: Mapping[str, str | None]
    transport: Http | ThroughApprise

    @property
    def variables(self) -> dict[str, str | None]:
        """Return the required and the optional variables together."""
        return {**self.required, **self.optional}


def as_json(fields: object) -> Body:
    """Return a body of JSON."""
    return Body(JSON, json.dumps(fields, ensure_ascii=False).encode(errors="replace"))


def as_form(fields: Mapping[str, object]) -> Body:
    """Return a form's body, in which a list repeats its field."""
    return Body(FORM, urlencode(fields, doseq=True, errors="replace").encode())


def with_query(address: str, query: Mapping[str, str]) -> str:
    """Return an address with further parameters."""
    if not query:
        return address
    return f"{address}{'&' if '?' in address else '?'}{urlencode(query)}"


def joined(draft: Draft, joint: str = "\n\n") -> str:
    """Return the text for a service that knows no title."""
    return joint.join(filter(None, (draft.title, draft.body)))


def body_or_title(draft: Draft) -> str:
    """Return the body for a service that takes no message without one."""
    return draft.body or draft.title


def answers_with(**accepted: object) -> Callable[[Answer], bool]:
    """Return the test for an answer that has any one of these fields, with that value."""
    return lambda answer: any(answer.fields.get(name) == value for name, value in accepted.items())


def at_most(size: int, measure: Count = len) -> Callable[[Settings, Draft], bool]:
    """Return the test for a limit on title and body together."""
    return lambda _, draft: measure(joined(draft)) <= size
