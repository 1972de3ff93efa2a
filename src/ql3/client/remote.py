"""The client for `--server`: the same operations, over HTTP. The server may be another release."""

import http.client
import math
import re
import ssl
import time
from http import HTTPStatus
from urllib.parse import SplitResult, urlsplit

import msgspec

from ql3.client import readers
from ql3.client.base import Client, OutcomeUnknown
from ql3.deployment.settings import Settings
from ql3.model import hints
from ql3.model.access.tokens import Token
from ql3.model.compatibility import decode_leniently, without_defaults
from ql3.model.errors import HTTP_STATUS, Busy, Invalid, Ql3Error, Unavailable, Unsupported
from ql3.model.json_text import to_json
from ql3.model.messages import Message
from ql3.operations import packed_requests
from ql3.operations.operation import Operation, R, Request, Result, WriteRequest

_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 2
_SHORTEST_WAIT_SECONDS = 0.05


class _Refusal(msgspec.Struct):
    """The body of an answer that reports an error. Release 0.1.0 sends no parameters."""

    code: str
    message: str
    parameters: dict[str, object] = {}


class RemoteClient(Client):
    """Calls a server's HTTP API with a token."""

    def __init__(
        self, settings: Settings, *, retry_seconds: float = 8, answer_seconds: float = 600
    ) -> None:
        """A try waits `answer_seconds`, and tries go on for `retry_seconds` once one has failed."""
        if not settings.token:
            # That command is for the server's own machine.
            with hints.aimed_at(hints.Target(settings.project)):
                raise Invalid(
                    "--server needs a token in QL3_TOKEN or --token; "
                    "`ql3 token add` on the server makes one"
                )
        self.project_id = settings.project
        self._server = readers.without_password(settings.server)
        self._retry_seconds = retry_seconds
        self._answer_seconds = answer_seconds
        self._has_reached_server = False
        token = Token.parse(settings.token.strip()).text()
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        if target := hints.current():
            self._headers[hints.HEADER] = hints.to_header(target)
        try:
            url = urlsplit(settings.server)
            self._connection = _connection(url, settings)
        except (ValueError, http.client.InvalidURL):
            raise Invalid("--server must read like https://example.org:5700") from None
        self._base_path = url.path.rstrip("/")

    def _send(self, operation: Operation[R, Result], request: R) -> Result:
        """Post a request, and again while its outcome is unknown. A write takes effect once."""
        body = _encode(request)
        may_have_arrived = False
        retry_until = math.inf
        # The second try follows at once: most often the server had closed an idle connection.
        pause = 0.0
        while True:
            is_connected = False
            try:
                self._connect()
                is_connected = True
                return self._post(operation, body)
            except ssl.SSLCertVerificationError as error:
                self._connection.close()
                if may_have_arrived:
                    raise self._failure(request, error, may_have_arrived=True) from None
                raise Invalid(
                    "{server}: {cause}; name its authority with --tls-ca",
                    server=self._server,
                    cause=error.verify_message,
                ) from None
            except (OSError, http.client.HTTPException, Unavailable) as error:
                self._connection.close()
                # A server that has answered before may be restarting. Any other is not there.
                if _failed_to_connect(error) and not (self._has_reached_server or may_have_arrived):
                    raise self._failure(request, error, may_have_arrived=False) from None
                is_busy = isinstance(error, Unavailable) and error.code == Busy.code
                may_have_arrived |= is_connected and not is_busy
                now = time.monotonic()
                retry_until = min(retry_until, now + self._retry_seconds)
                if (pause and now >= retry_until) or self._seconds_to_deadline() <= 0:
                    raise self._failure(request, error, may_have_arrived=may_have_arrived) from None
            time.sleep(max(0, min(pause, retry_until - now, self._seconds_to_deadline())))
            pause = min(_LONGEST_PAUSE_SECONDS, 2 * pause or _FIRST_PAUSE_SECONDS)

    def _seconds_to_deadline(self) -> float:
        return math.inf if self.deadline is None else self.deadline - time.monotonic()

    def _connect(self) -> None:
        """Open the connection unless it is open, and set how long this try may wait."""
        if self._connection.sock is None:
            self._connection.timeout = self._seconds_to_wait()
            self._connection.connect()
        self._connection.sock.settimeout(self._seconds_to_wait())

    def _seconds_to_wait(self) -> float:
        seconds = min(self._answer_seconds, self._seconds_to_deadline())
        return max(_SHORTEST_WAIT_SECONDS, seconds)

    def _failure(
        self, request: Request, error: Exception, *, may_have_arrived: bool
    ) -> Unavailable:
        """Return the error for giving up on a request. It keeps any code that the server sent."""
        code = error.code if isinstance(error, Ql3Error) else None
        cause = _cause(error)
        if not (may_have_arrived and isinstance(request, WriteRequest)):
            return Unavailable("{server}: {cause}", code=code, server=self._server, cause=cause)
        failure = OutcomeUnknown(
            "{server}: {cause}; the change may have been made, so look before you repeat it",
            code=code,
            server=self._server,
            cause=cause,
        )
        failure.mutation_id = request.mutation_id
        return failure

    def _post(self, operation: Operation[R, Result], body: bytes) -> Result:
        """Make one try, and return its result or raise the server's error."""
        self._connection.request("POST", self._base_path + operation.path, body, self._headers)
        response = self._connection.getresponse()
        answer = response.read()
        self._has_reached_server = True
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
        return http.client.HTTPConnection(url.hostname, port)
    port = url.port or http.client.HTTPS_PORT
    return http.client.HTTPSConnection(url.hostname, port, context=_tls_context(settings))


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
    fields = without_defaults(packed_requests.unpacked(request))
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
        if not operation.is_write:
            raise
        raise Unsupported(
            "the server accepted the request, but {problem}", problem=error.message
        ) from None


def _error_of(refusal: _Refusal, status: int) -> Ql3Error:
    """Rebuild the server's error, in the class of its code or else the widest of its status."""
    candidates = [kind for kind, kind_status in HTTP_STATUS.items() if kind_status == status]
    widest = candidates[-1] if candidates else Ql3Error
    kind = {candidate.code: candidate for candidate in candidates}.get(refusal.code, widest)
    return kind(Message.finished(refusal.message, refusal.parameters), code=refusal.code)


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
