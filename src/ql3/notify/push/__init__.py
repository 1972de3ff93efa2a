"""The services that QingLong's push settings name, and the requests that 2.x sends to them.

`table` lists them. Apprise sends the mail. For most other services it lacks a host, a proxy, a
signature or a field, and it follows redirects, so their requests are declared here.
"""

SCHEME = "qinglong://"


def is_push_url(url: str) -> bool:
    """Tell whether a channel's URL holds push settings, well formed or not."""
    return url.lower().startswith(SCHEME)
