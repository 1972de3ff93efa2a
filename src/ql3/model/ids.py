"""The ids that ql3 gives, rather than its users."""

import os

LOCAL_NODE = "local"
"""The one node of a SQLite deployment. Its name outlasts a change of host name."""


def new_id() -> str:
    """Return a version 4 UUID. Importing `uuid` for it would add 10 ms to every command."""
    digits = os.urandom(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"
