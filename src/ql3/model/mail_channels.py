"""The channels that stand for a crontab's `MAILTO`: one for each address, and named after it."""

import re
from urllib.parse import quote, unquote

_PREFIX = "mail-"


def names_for(mailto: str) -> list[str]:
    """Return the channels for the addresses in a value of `MAILTO`. No two addresses share one."""
    addresses = sorted(set(re.findall(r"[^,\s]+", mailto)))
    # A name cannot hold a percent sign or a tilde, so a colon does the escaping.
    escaped = (quote(address, safe="@").replace("~", "%7E") for address in addresses)
    return [_PREFIX + address.replace("%", ":") for address in escaped]


def url_to_fill_in(name: str) -> str:
    """Return the URL of such a channel, with capitals for what is to be filled in."""
    address = unquote(name.removeprefix(_PREFIX).replace(":", "%"))
    # Cron's mailer knew where a bare account's mail goes. A mail server does not.
    recipient = quote(address, safe="@") if "@" in address else "ADDRESS"
    return f"mailtos://USER:PASSWORD@DOMAIN?smtp=SERVER&to={recipient}"
