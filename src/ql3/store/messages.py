"""Stores a Message beside its English text, so that the panel can still translate it later."""

from typing import Any

import msgspec

from ql3.model.messages import Message
from ql3.store.database import encode


def to_column(text: str | None) -> str | None:
    """Return a Message's template and parameters as JSON, or None for any other text."""
    return encode(_parts(text)) if isinstance(text, Message) else None


def from_columns(text: str | None, parts: str | None) -> str | None:
    """Return the Message that was stored, or the plain text if it was none."""
    return text if parts is None else _message(msgspec.json.decode(parts))


def _parts(message: Message) -> dict[str, Any]:
    parameters = {name: _parameter(value) for name, value in message.parameters.items()}
    return {"template": message.template, "parameters": parameters}


def _parameter(value: object) -> object:
    if isinstance(value, Message):
        return _parts(value)
    return value if isinstance(value, int | float) else str(value)


def _message(parts: dict[str, Any]) -> Message:
    parameters = {
        name: _message(value) if isinstance(value, dict) else value
        for name, value in parts["parameters"].items()
    }
    template = parts["template"]
    return Message(template, **parameters)
