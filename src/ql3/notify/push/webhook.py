"""A request of the user's own design, with `$title` and `$content` in its address or body.

A template's structure is read before the message is put in, so no message can change it.
"""

import json
import re
from collections.abc import Callable, Iterator
from urllib.parse import quote, urlsplit

from ql3.model.errors import Invalid
from ql3.notify.drafts import Draft
from ql3.notify.push.declarations import (
    Body,
    Http,
    Request,
    Service,
    as_form,
    as_json,
    body_or_title,
)
from ql3.notify.push.settings import Settings

_PLACEHOLDER = re.compile(r"\$(title|content)")
_NAME = re.compile(r"[\w.-]+")

_Fill = Callable[[str], str]


def _webhook(settings: Settings, draft: Draft) -> list[Request]:
    address = settings.address("WEBHOOK_URL")
    used = _PLACEHOLDER.findall(f"{address} {settings['WEBHOOK_BODY']}")
    if not used:
        raise Invalid("WEBHOOK_URL or WEBHOOK_BODY must hold $title or $content")
    if "$" in (urlsplit(address).hostname or ""):
        raise Invalid("a message must not choose the host in WEBHOOK_URL")
    method = settings["WEBHOOK_METHOD"].upper() or "POST"
    if not re.fullmatch("[A-Z]+", method):
        raise Invalid("WEBHOOK_METHOD must be a method such as GET, POST or PUT")

    content = draft.body if "title" in used else body_or_title(draft)
    values = {"title": draft.title, "content": content}
    url = _PLACEHOLDER.sub(lambda match: quote(values[match[1]], safe=""), address)
    try:
        body = _body(settings, lambda text: _PLACEHOLDER.sub(lambda match: values[match[1]], text))
    except RecursionError:
        raise Invalid("WEBHOOK_BODY is nested too deeply") from None
    headers = _headers(settings)
    if body and body.content_type.startswith("multipart/"):
        headers.pop("content-type", None)  # Only the body's own type has the boundary.
    return [Request(url, body, headers, method)]


def _headers(settings: Settings) -> dict[str, str]:
    pairs = list(_pairs(settings["WEBHOOK_HEADERS"]))
    if len(pairs) != len(settings.listed("WEBHOOK_HEADERS", "\n")):
        raise Invalid("each line of WEBHOOK_HEADERS must read name: value")
    headers: dict[str, str] = {}
    for written, value in pairs:
        name = written.lower()
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def _pairs(text: str) -> Iterator[tuple[str, str]]:
    """Yield the lines that read `name: value`."""
    for line in text.split("\n"):
        name, colon, value = line.partition(":")
        if colon and _NAME.fullmatch(name.strip()):
            yield name.strip(), value.strip()


def _body(settings: Settings, fill: _Fill) -> Body | None:
    template = settings["WEBHOOK_BODY"]
    content_type = settings["WEBHOOK_CONTENT_TYPE"].lower()
    if not template:
        return None
    document = _parsed(template)
    is_document = isinstance(document, dict | list)
    if content_type.startswith("text/plain"):
        content = (
            as_json(_filled(document, fill)).content if is_document else fill(template).encode()
        )
        return Body("text/plain; charset=utf-8", content)
    if "json" in content_type:
        return as_json(_filled(document, fill) if is_document else _fields(template, fill))
    form = {name: _form_values(value) for name, value in _fields(template, fill).items()}
    return _as_multipart(form) if content_type.startswith("multipart/") else as_form(form)


def _fields(template: str, fill: _Fill) -> dict[str, object]:
    """Return the fields of a body that has one on each line. A value may be JSON."""
    pairs = dict(_pairs(template))
    fields = {name: _parsed(value) for name, value in pairs.items()}
    has_broken_json = any(isinstance(value, str) and value[:2] == '{"' for value in fields.values())
    loses_message = _PLACEHOLDER.search(template) and not any(
        map(_PLACEHOLDER.search, pairs.values())
    )
    if not fields or has_broken_json or loses_message:
        raise Invalid("each line of WEBHOOK_BODY must read name: value, with text or valid JSON")
    return {name: _filled(value, fill) for name, value in fields.items()}


def _parsed(text: str) -> object:
    """Return what a text stands for in JSON, or else the text."""
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text


def _filled(value: object, fill: _Fill) -> object:
    if isinstance(value, dict):
        return {name: _filled(member, fill) for name, member in value.items()}
    if isinstance(value, list):
        return [_filled(item, fill) for item in value]
    return fill(value) if isinstance(value, str) else value


def _form_values(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [item if isinstance(item, str) else json.dumps(item) for item in items]


def _as_multipart(form: dict[str, list[str]]) -> Body:
    from urllib3 import encode_multipart_formdata  # Few need it, and it is slow to load.

    fields = [(name, value) for name, values in form.items() for value in values]
    content, content_type = encode_multipart_formdata(fields)
    return Body(content_type, content)


WEBHOOK = Service(
    name="Custom webhook",
    kind="webhook",
    required={"WEBHOOK_URL": "webhookUrl"},
    optional={
        "WEBHOOK_METHOD": "webhookMethod",
        "WEBHOOK_HEADERS": "webhookHeaders",
        "WEBHOOK_CONTENT_TYPE": "webhookContentType",
        "WEBHOOK_BODY": "webhookBody",
    },
    transport=Http(_webhook),
)
