"""The panel's socket and address."""

import errno
import socket
import time
from ipaddress import ip_address
from urllib.parse import urlsplit

from ql3.deployment.settings import Settings
from ql3.model.errors import Invalid

_PATIENCE = 3.0
"""The panel process of a daemon that has just died may hold the port a moment longer."""


def bind(settings: Settings) -> socket.socket | None:
    """Listen, and fill in `public_url` with the real address if it is not set."""
    if settings.listen.lower() in ("", "none"):
        return None
    host, _, port = settings.listen.rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port) < 65_536):
        raise Invalid("listen must read like 127.0.0.1:5700, 0.0.0.0:5700 or none")
    if settings.public_url and not (
        settings.public_url.startswith(("http://", "https://")) and _host(settings.public_url)
    ):
        raise Invalid("public_url must read like https://example.org/ql3")
    _check_tls(settings)
    listener = _listen(host := host.strip("[]") or "127.0.0.1", int(port))
    if (
        settings.profile == "cluster"
        and not settings.tls_cert
        and not ip_address(listener.getsockname()[0]).is_loopback
    ):
        listener.close()
        raise Invalid("off loopback a cluster's node needs TLS; give --tls-cert and --tls-key")
    shown = "localhost" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    own = f"{'https' if settings.tls_cert else 'http'}://{shown}:{listener.getsockname()[1]}"
    settings.public_url = settings.public_url.rstrip("/") or own
    return listener


def _host(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


def _listen(host: str, port: int) -> socket.socket:
    give_up_at = time.monotonic() + _PATIENCE
    while True:
        try:
            return socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=512
            )
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > give_up_at:
                reason = "it is in use" if error.errno == errno.EADDRINUSE else error.strerror
                raise Invalid(
                    f"cannot listen on {host}:{port}: {reason}; choose another with --listen"
                ) from None
            time.sleep(0.05)


def _check_tls(settings: Settings) -> None:
    """Now, rather than when the first browser starts the panel process."""
    if (settings.tls_key or settings.tls_ca) and not settings.tls_cert:
        raise Invalid("tls_key and tls_ca need tls_cert")
    if settings.tls_cert:
        import ssl

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(settings.tls_cert, settings.tls_key or None, password="")
            if settings.tls_ca:
                context.load_verify_locations(settings.tls_ca)
        except OSError as error:
            raise Invalid(
                f"tls_cert, tls_key and tls_ca must be matching, unencrypted PEM files: {error}"
            ) from None


def link(url: str, token: str) -> str:
    return f"{url}/login?link={token}"
