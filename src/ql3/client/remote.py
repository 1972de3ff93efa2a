"""The client for `--server`: the same operations, over HTTP."""

import http.client
import re
import ssl
import time
from urllib.parse import urlsplit

import msgspec

from ql3.client.base import Client
from ql3.deployment.settings import Settings
from ql3.model import errors
from ql3.model.access.tokens import Token
from ql3.model.errors import Invalid, Ql3Error, Unavailable
from ql3.model.json_text import to_json
from ql3.operations.operation import Operation, R, Result, WriteRequest

_PAUSES = (0, 0.2, 0.5, 1, 2, 4)


class _Refusal(msgspec.Struct):
    code: str
    message: str


class RemoteClient(Client):
    def __init__(self, settings: Settings) -> None:
        if not settings.token:
            raise Invalid(
                "--server needs a token in QL3_TOKEN or --token; `ql3 token add` on the server makes one"
            )
        self.project_id, self._server = settings.project, settings.server
        token = Token.parse(settings.token.strip()).text()
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        try:
            url = urlsplit(settings.server)
            if (
                url.scheme not in ("http", "https")
                or not url.hostname
                or not re.fullmatch("[!-~]*", url.path)
            ):
                raise ValueError(url)
            self._connection = http.client.HTTPConnection(url.hostname, url.port or 80, timeout=600)
            if url.scheme == "https":
                self._connection = http.client.HTTPSConnection(
                    url.hostname, url.port or 443, timeout=600, context=_tls(settings)
                )
        except (ValueError, http.client.InvalidURL):
            raise Invalid("--server must read like https://example.org:5700") from None
        self._base = url.path.rstrip("/")

    def _send(self, operation: Operation[R, Result], request: R) -> Result:
        """When the outcome is unknown it sends the same request again, which a write answers with `existing`."""
        try:
            body = to_json(request)
        except UnicodeEncodeError:
            raise Invalid("the request holds text that is not valid UTF-8") from None
        trouble = ""
        for pause in _PAUSES:
            time.sleep(pause)
            try:
                self._connection.request("POST", self._base + operation.path, body, self._headers)
                response = self._connection.getresponse()
                return self._result(operation, response.status, response.read())
            except (OSError, http.client.HTTPException, Unavailable) as error:
                self._connection.close()
                if isinstance(error, ssl.SSLCertVerificationError):
                    raise Invalid(
                        f"{self._server}: {error.verify_message}; name its authority with --tls-ca"
                    ) from None
                # With nothing sent yet, there is no outcome to wait for.
                final = not trouble and isinstance(error, ConnectionRefusedError | ssl.SSLError)
                trouble = str(error) or type(error).__name__
                if final and not isinstance(error, ssl.SSLEOFError):
                    break
                if isinstance(error, ConnectionResetError | ssl.SSLEOFError):
                    trouble += (
                        " (a server that wants https or a client certificate hangs up like this)"
                    )
        else:
            if isinstance(request, WriteRequest):
                trouble += "; the change may have been made, so look before you repeat it"
        raise Unavailable(f"{self._server}: {trouble}")

    def _result(self, operation: Operation[R, Result], status: int, body: bytes) -> Result:
        try:
            if status == 200:
                return msgspec.json.decode(body, type=operation.result_type)
            refusal = msgspec.json.decode(body, type=_Refusal)
        except msgspec.DecodeError:
            kind = Unavailable if status >= 500 else Ql3Error
            raise kind(
                f"answered {status}, and not as this ql3 would; check --server and its version"
            ) from None
        fitting = [kind for kind, number in errors.HTTP_STATUS.items() if number == status] or [
            Ql3Error
        ]
        raise next((kind for kind in fitting if kind.code == refusal.code), fitting[-1])(
            refusal.message, refusal.code
        )

    def close(self) -> None:
        self._connection.close()


def _tls(settings: Settings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.tls_ca or None)
        if settings.tls_cert:
            context.load_cert_chain(settings.tls_cert, settings.tls_key or None)
    except OSError as error:
        raise Invalid(f"--tls-ca, --tls-cert and --tls-key must be PEM files: {error}") from None
    return context
