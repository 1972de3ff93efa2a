"""The values of push settings, and the ways to read them."""

import re
from collections.abc import Mapping
from typing import Literal
from urllib.parse import quote, urlsplit

from ql3.model.errors import Invalid

Caller = Literal["python", "node", "channel"]
"""Who sends. `notify.py`, `sendNotify.js` and the panel of 2.x differ in details."""


class Settings:
    """Values by their variables' names. One that is not set is empty.

    What cannot be used raises Invalid, which names the variable and never quotes its value.
    """

    def __init__(
        self,
        values: Mapping[str, str],
        caller: Caller = "channel",
        extra_fields: Mapping[str, object] | None = None,
    ) -> None:
        self._values = values
        self.caller = caller
        self.extra_fields = extra_fields or {}
        """What a script adds to one message, such as the `url` that a tap on it opens."""

    def __getitem__(self, name: str) -> str:
        return self._values.get(name, "").strip().encode(errors="replace").decode()

    def fields(self, **names: str) -> dict[str, str]:
        """Return a request's optional fields, given the variable of each."""
        return {field: self[name] for field, name in names.items() if self[name]}

    def listed(self, name: str, separators: str) -> list[str]:
        """Return the items of a list."""
        items = re.split(f"[{separators}]", self[name])
        return [item.strip() for item in items if item.strip()]

    def key(self, name: str) -> str:
        """Return a key or a topic. An address in its place must not go to the public server."""
        if re.search(r"[.:].*/|^https?//", self[name]):
            raise Invalid("{name} must not hold an address", name=name)
        return self[name]

    def quoted(self, name: str) -> str:
        """Return a key or a topic as one step of a URL's path."""
        return quote(self.key(name), safe=":")

    def address(self, name: str, default: str = "") -> str:
        """Return an address as it is written, with `https://` if it has no scheme."""
        address = self[name] or default
        if "://" not in address:
            address = f"https://{address}"
        if not is_http_address(address):
            raise Invalid("{name} is not an http or https address", name=name)
        return address

    def server(self, name: str, default: str = "") -> str:
        """Return an address to which a path can be added."""
        return self.address(name, default).rstrip("/")

    def address_or_key(self, name: str, public_server: str) -> str:
        """Return the address in a variable that may also hold just a key for the public server."""
        if "://" in self[name]:
            return self.address(name)
        if not re.fullmatch(r"[\w-]+/?", self[name]):
            raise Invalid("{name} seems to name a server; put https:// in front", name=name)
        return f"{public_server}/{quote(self[name])}"


def is_http_address(address: str) -> bool:
    """Tell whether a text is an address with a host, and a valid port if it has one."""
    try:
        parts = urlsplit(address)
        # A scheme that was mistyped, as in http:/own.example, would be taken for the host.
        has_host = parts.hostname not in (None, "http", "https") and parts.port != 0
    except ValueError:
        return False
    # Libraries disagree on where a host with a backslash or a blank ends.
    return has_host and parts.scheme in ("http", "https") and not re.search(r"[\\\s]", parts.netloc)
