"""JSON as ql3 writes it."""

from collections.abc import Mapping, Sequence

import msgspec

from ql3.model.errors import Ql3Error
from ql3.model.messages import Message


def to_json(value: object) -> bytes:
    """Encode a request or a result. A Message becomes its English text."""
    return _ENCODER.encode(value)


def error_to_json(error: Ql3Error) -> dict[str, object]:
    """Return an error's `code`, `message` and `parameters`, as values that `to_json` takes."""
    return {
        "code": error.code,
        "message": _json_safe(error.message),
        "parameters": _json_safe(error.message.parameters),
    }


def _json_safe(value: object) -> object:
    """Keep what JSON can hold, and turn anything else, a Message included, into its text."""
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_json_safe(item) for item in value]
    if isinstance(value, dict):
        return {_json_safe(str(key)): _json_safe(item) for key, item in value.items()}
    # A file name or an argument may hold bytes that are not UTF-8.
    return str(value).encode(errors="replace").decode()


def _plain(value: object) -> object:
    """Return what stands for a Message, or for a packed list or mapping."""
    if isinstance(value, Message):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence):
        return list(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


_ENCODER = msgspec.json.Encoder(enc_hook=_plain)
