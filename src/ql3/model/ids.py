"""Random ids, for mutations and audit events."""

import os


def new_id() -> str:
    """A version 4 UUID. Importing `uuid` for it would add 10 ms to every command."""
    text = os.urandom(16).hex()
    return f"{text[:8]}-{text[8:12]}-4{text[13:16]}-a{text[17:20]}-{text[20:]}"
