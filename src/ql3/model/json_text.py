"""JSON as ql3 writes it."""

import msgspec

from ql3.model.messages import Message


def to_json(value: object) -> bytes:
    """Encode a request or a result. A Message becomes its English text."""
    return _ENCODER.encode(value)


def _english(value: object) -> str:
    if isinstance(value, Message):
        return str(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


_ENCODER = msgspec.json.Encoder(enc_hook=_english)
