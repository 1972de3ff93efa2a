"""The client for `--server`: the same operations, over HTTP. The server may be another release."""

import http.client
import re
import ssl
import time
from http import HTTPStatus
from urllib.parse import SplitResult, urlsplit

import msgspec

from ql3.client.base import Client
from ql3.deployment.settings import Settings
from ql3.model.access.tokens import Token
from ql3.model.compatibility import decode_leniently, without_defaults
from ql3.model.errors import HTTP_STATUS, Invalid, Ql3Error, Unavailable, Unsupported
from ql3.model.json_text import to_json
from ql3.model.messages import Message
from ql3.operations.operation import Operation, R, Request, Result, WriteRequest

_PAUSES_SECONDS = (0, 0.2, 0.5, 1, 2, 4)
"""The pause before each try."""
_TIMEOUT_SECONDS = 600


class _Refusal(msgspec.Struct):
    """The body of an answer that reports an error. Release 0.1.0 sends no parameters."""

    code: str
    message: str
    parameters: dict[str, object] = {}


class RemoteClient(Client):
    """Calls a server's HTTP API with a token."""

    def __init__(self, settings: Settings) -> None:
        if not settings.token:
            raise Invalid(
                "--server needs a token in QL3_TOKEN or --token; "
                "`ql3 token add` on the server makes one"
            )
        self.project_id = settings.project
        self._server = settings.server
        token = Token.parse(settings.token.strip()).text()
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        try:
            url = urlsplit(settings.server)
            self._connection = _connection(url, settings)
        except (ValueError, http.client.InvalidURL):
            raise Invalid("--server must read like https://example.org:5700") from None
        self._base_path = url.path.rstrip("/")

    def _send(self, operation: Operation[R, Result], request: R) -> Result:
        """Post a request, and again while its outcome is unknown. A write takes effect once."""
        body = _encode(request)
        for tries_before, pause in enumerate(_PAUSES_SECONDS):
            time.sleep(pause)
            try:
                return self._post(operation, body)
            except ssl.SSLCertVerificationError as error:
                self._connection.close()
                raise Invalid(
                    "{server}: {cause}; name its authority with --tls-ca",
                    server=self._server,
                    cause=error.verify_message,
                ) from None
            except (OSError, http.client.HTTPException, Unavailable) as error:
                self._connection.close()
                cause = _cause(error)
                # With nothing sent yet, there is no outcome to wait for.
                if tries_before == 0 and _failed_to_connect(error):
                    raise Unavailable(
                        "{server}: {cause}", server=self._server, cause=cause
                    ) from None
        if isinstance(request, WriteRequest):
            raise Unavailable(
                "{server}: {cause}; the change may have been made, so look before you repeat it",
                server=self._server,
                cause=cause,
            )
        raise Unavailable("{server}: {cause}", server=self._server, cause=cause)

    def _post(self, operation: Operation[R, Result], body: bytes) -> Result:
        """Make one try, and return its result or raise the server's error."""
        self._connection.request("POST", self._base_path + operation.path, body, self._headers)
        response = self._connection.getresponse()
        answer = response.read()
        try:
            if response.status == HTTPStatus.OK:
                return _decode_result(operation, answer)
            refusal = msgspec.json.decode(answer, type=_Refusal)
        except msgspec.DecodeError:
            raise _foreign_answer(response.status) from None
        raise _error_of(refusal, response.status)

    def close(self) -> None:
        """Close the connection."""
        self._connection.close()


def _connection(url: SplitResult, settings: Settings) -> http.client.HTTPConnection:
    """Return an unopened connection to the server. Raise ValueError if the URL is unfit."""
    is_printable_ascii = re.fullmatch("[!-~]*", url.path)
    if url.scheme not in ("http", "https") or not url.hostname or not is_printable_ascii:
        raise ValueError(url)
    if url.scheme == "http":
        port = url.port or http.client.HTTP_PORT
        return http.client.HTTPConnection(url.hostname, port, timeout=_TIMEOUT_SECONDS)
    port = url.port or http.client.HTTPS_PORT
    return http.client.HTTPSConnection(
        url.hostname, port, timeout=_TIMEOUT_SECONDS, context=_tls_context(settings)
    )


def _tls_context(settings: Settings) -> ssl.SSLContext:
    """Load the authority to trust, and the client's certificate if it has one."""
    try:
        context = ssl.create_default_context(cafile=settings.tls_ca or None)
        if settings.tls_cert:
            context.load_cert_chain(settings.tls_cert, settings.tls_key or None)
    except OSError as error:
        raise Invalid(
            "--tls-ca, --tls-cert and --tls-key must be PEM files: {cause}", cause=str(error)
        ) from None
    return context


def _encode(request: Request) -> bytes:
    """Return a request's body, which an older server takes unless it asks for something new."""
    fields = without_defaults(request)
    # Without a Project the API would take the token's, which need not be the default one.
    fields["projectId"] = request.project_id
    try:
        return to_json(fields)
    except UnicodeEncodeError:
        raise Invalid("the request holds text that is not valid UTF-8") from None


def _decode_result(operation: Operation[R, Result], answer: bytes) -> Result:
    """Read a result. If that fails after a write, say that the write took effect all the same."""
    try:
        return decode_leniently(answer, operation.result_type)
    except Unsupported as error:
        if not issubclass(operation.request_type, WriteRequest):
            raise
        raise Unsupported(
            "the server accepted the request, but {problem}", problem=error.message
        ) from None


def _error_of(refusal: _Refusal, status: int) -> Ql3Error:
    """Rebuild the server's error, in the class of its code or else the widest of its status."""
    candidates = [kind for kind, kind_status in HTTP_STATUS.items() if kind_status == status]
    widest = candidates[-1] if candidates else Ql3Error
    kind = {candidate.code: candidate for candidate in candidates}.get(refusal.code, widest)
    # The text is finished, so its braces must not be taken for places to fill.
    template = refusal.message
    if refusal.parameters:
        template = template.replace("{", "{{").replace("}", "}}")
    return kind(Message(template, **refusal.parameters), code=refusal.code)


def _foreign_answer(status: int) -> Ql3Error:
    """Return the error for an answer that is not ql3's. A proxy's 5xx is worth another try."""
    message = Message(
        "answered {status}, and not as this ql3 would; check --server and its version",
        status=status,
    )
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return Unavailable(message)
    return Ql3Error(message)


def _failed_to_connect(error: Exception) -> bool:
    """Return whether the server refused the connection or the TLS handshake outright."""
    is_refusal = isinstance(error, ConnectionRefusedError | ssl.SSLError)
    return is_refusal and not isinstance(error, ssl.SSLEOFError)


def _cause(error: Exception) -> str:
    """Say why a try failed."""
    if isinstance(error, Ql3Error):
        return error.message
    cause = str(error) or type(error).__name__
    if isinstance(error, ConnectionResetError | ssl.SSLEOFError):
        return Message(
            "{cause} (a server that wants https or a client certificate hangs up like this)",
            cause=cause,
        )
    return cause
