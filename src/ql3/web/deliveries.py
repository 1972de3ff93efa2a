"""Reads the values that a webhook's sender offers. Only a Task with parameters minds a bad body."""

import re
from urllib.parse import parse_qsl

import msgspec
from starlette.requests import Request

from ql3.model.errors import TooLarge
from ql3.operations.runs.start_parameters import BODY_LIMIT, Delivery
from ql3.web.backend import read_body

_MAX_FIELDS = 1000
_FIELD_NAME = re.compile(r'[^\r\n"{<]+')
"""Broken JSON, XML and a multipart body may hold an equals sign too, and are no forms."""


async def read(request: Request) -> Delivery:
    """Return the values in a request's query, and in a body that is a JSON object or a form."""
    try:
        delivery = _of_body(await read_body(request, BODY_LIMIT))
    except TooLarge:
        delivery = Delivery(fault="too_large")
    except (ValueError, msgspec.DecodeError):
        delivery = Delivery(fault="unreadable")
    delivery.named |= request.query_params
    return delivery


def _of_body(body: bytes) -> Delivery:
    """Read a body by its content, since `curl -d` calls JSON a form."""
    fields = _json_object(body)
    if fields is None:
        return Delivery(payload=_form(body))
    nested = _json_object(bytes(fields.get("parameters", b""))) or {}
    if fields.keys() == {"parameters"} and nested:
        return Delivery(named=_texts(nested))
    # Beside other keys, `parameters` may be a third party's, with names of its own.
    fields |= nested
    scalars = {name: raw for name, raw in fields.items() if not _is_container(raw)}
    return Delivery(payload=_texts(scalars))


def _json_object(body: bytes) -> dict[str, msgspec.Raw] | None:
    try:
        return msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def _is_container(raw: msgspec.Raw) -> bool:
    return bytes(raw).startswith((b"{", b"["))


def _texts(fields: dict[str, msgspec.Raw]) -> dict[str, str]:
    """Return each string's text, and any other value as it is written. Null sets nothing."""
    texts = {}
    for name, raw in fields.items():
        written = bytes(raw)
        if written.startswith(b'"'):
            texts[name] = msgspec.json.decode(written, type=str)
        elif written != b"null":
            texts[name] = written.decode()
    return texts


def _form(body: bytes) -> dict[str, str]:
    """Return a form's fields, or raise `ValueError` if the body is no form."""
    pairs = parse_qsl(
        body.decode().strip(),
        keep_blank_values=True,
        strict_parsing=True,
        errors="strict",
        max_num_fields=_MAX_FIELDS,
    )
    if not all(_FIELD_NAME.fullmatch(name) for name, _ in pairs):
        raise ValueError("not a form")
    return dict(pairs)
