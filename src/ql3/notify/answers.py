"""Reads a service's answer, or the error that came instead, as a receipt.

Services and libraries quote the URL in their texts. So a reason takes only numbers from them.
"""

import errno
import json
import math
import smtplib
import socket
import ssl
import time
from collections.abc import Iterator, Mapping
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from typing import Any

import requests

from ql3.model.messages import Message
from ql3.model.units import HOUR, MINUTE, SECOND
from ql3.notify.receipts import DELIVERED, Fault, Receipt

LONGEST_RETRY_AFTER_MS = 12 * HOUR

TIMED_OUT = Receipt(Message("The service did not answer in time."), Fault.UNAVAILABLE)
UNEXPLAINED = Receipt(
    Message("The message was not sent, and no reason was given."), Fault.UNAVAILABLE
)
PARTIAL = Receipt(
    Message("Only some of the recipients got the message. Check the others in the URL."),
    Fault.PARTIAL,
)

_REFUSED = Message("The service refused the message (code {code}).", code=0)
_TOO_LONG = Message("The service refused the message as too long (code {code}).", code=0)
_FILTERED = Message(
    "The robot's keyword, signature or IP address check refused the message (code {code}).", code=0
)
_FORBIDDEN = Message(
    "The service forbade the message (code {code}). Check the credentials, or its filters.", code=0
)
_CREDENTIALS = Message(
    "The service refused the credentials (code {code}). Check the channel's URL.", code=0
)
_RECIPIENT = Message(
    "The address or recipient is unknown or closed (code {code}). Check the channel's URL.", code=0
)
_MOVED = Message("The address has moved (code {code}). Give the channel the new URL.", code=0)
_TOO_FAST = Message("The service asks for fewer messages (code {code}).", code=0)
_DOWN = Message("The service is out of order (code {code}).", code=0)

_FAULT_OF_REASON = {
    _REFUSED: Fault.REFUSED,
    _TOO_LONG: Fault.REFUSED,
    _FILTERED: Fault.REFUSED,
    # A firewall in front of a service answers so to a log that looks like an attack.
    _FORBIDDEN: Fault.REFUSED,
    _CREDENTIALS: Fault.MISCONFIGURED,
    _RECIPIENT: Fault.MISCONFIGURED,
    _MOVED: Fault.MISCONFIGURED,
    _TOO_FAST: Fault.RATE_LIMITED,
    _DOWN: Fault.UNAVAILABLE,
}

_REASON_OF_STATUS = {
    401: _CREDENTIALS,
    403: _FORBIDDEN,
    404: _RECIPIENT,
    405: _RECIPIENT,
    407: _CREDENTIALS,
    408: _DOWN,
    410: _RECIPIENT,
    413: _TOO_LONG,
    414: _TOO_LONG,
    429: _TOO_FAST,
}

_REASON_OF_ERRCODE = {
    "WeCom Bot": {-1: _DOWN, 45002: _TOO_LONG, 45009: _TOO_FAST, 93000: _CREDENTIALS},
    "WeCom App": {
        -1: _DOWN,
        40001: _CREDENTIALS,
        40013: _CREDENTIALS,
        45002: _TOO_LONG,
        45009: _TOO_FAST,
        60020: _FILTERED,
        81013: _RECIPIENT,
    },
    "DingTalk": {
        -1: _DOWN,
        90030: _TOO_FAST,
        130101: _TOO_FAST,
        300001: _CREDENTIALS,
        300005: _CREDENTIALS,
        310000: _FILTERED,
        400101: _CREDENTIALS,
        400102: _RECIPIENT,
        400106: _RECIPIENT,
        410100: _TOO_FAST,
        460101: _TOO_LONG,
        660026: _TOO_FAST,
    },
}
"""The services that answer everything with HTTP 200, and say the rest in `errcode`."""

_REASON_OF_WORDS = {
    "Telegram": {
        "Forbidden: ": _RECIPIENT,
        "chat not found": _RECIPIENT,
        "message is too long": _TOO_LONG,
    },
    "ntfy": {"40301": _CREDENTIALS},
    "Slack": {
        "action_prohibited": _CREDENTIALS,
        "account_inactive": _CREDENTIALS,
        "invalid_auth": _CREDENTIALS,
        "invalid_token": _CREDENTIALS,
        "missing_scope": _CREDENTIALS,
        "token_revoked": _CREDENTIALS,
        "channel_not_found": _RECIPIENT,
        "is_archived": _RECIPIENT,
        "not_in_channel": _RECIPIENT,
        "user_not_found": _RECIPIENT,
        "msg_too_long": _TOO_LONG,
        "rate_limited": _TOO_FAST,
        "ratelimited": _TOO_FAST,
        "fatal_error": _DOWN,
        "internal_error": _DOWN,
        "service_unavailable": _DOWN,
    },
}
"""What a service's error says where its status does not."""

_SMTP_CREDENTIALS = (530, 534, 535, 538)
_SMTP_TOO_LONG = 552


def of_status(status: int, retry_after: str | None = None) -> Receipt:
    """Return the receipt for an HTTP status, and the header `Retry-After` that came with it."""
    if 200 <= status < 300:
        return DELIVERED
    if status < 400:
        return _receipt(_MOVED, status)
    reason = _REASON_OF_STATUS.get(status, _REFUSED if status < 500 else _DOWN)
    return _receipt(reason, status)._replace(retry_after_ms=_wait_ms(retry_after))


def of_response(service: str, response: requests.Response) -> Receipt:
    """Return the receipt for the answer of the service that Apprise calls so."""
    if response.request.method == "GET" and any(map(_dropped_the_body, response.history)):
        return _receipt(_MOVED, HTTPStatus.MOVED_PERMANENTLY.value)
    return of_reply(service, response.status_code, response.headers, response.text)


def of_reply(service: str, status: int, headers: Mapping[str, str], text: str) -> Receipt:
    """Return the receipt for the parts of a service's answer."""
    content = json_object(text)
    if status == HTTPStatus.OK and service in _REASON_OF_ERRCODE:
        return _of_errcode(service, content.get("errcode"))

    receipt = of_status(status, headers.get("Retry-After") or _stated_wait(content))
    if receipt.delivered and service == "Slack" and content.get("ok") is False:
        receipt = _receipt(_REFUSED, status)
    if receipt.fault is Fault.REFUSED:
        for words, reason in _REASON_OF_WORDS.get(service, {}).items():
            if words in text:
                return _receipt(reason, status)
    return receipt


def of_unread_refusal(response: requests.Response) -> Receipt:
    """Return the receipt for a good HTTP status, where the plug-in saw a failure in the body."""
    return _receipt(_REFUSED, response.status_code)


def of_refusal(code: int | None) -> Receipt:
    """Return the receipt for a good HTTP status with a body that is not the service's yes."""
    return _receipt(_REFUSED, HTTPStatus.OK.value if code is None else code)


def of_error(error: BaseException) -> Receipt:
    """Return the receipt for an error of `requests`, `smtplib` or a socket."""
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        code = min(code for code, _ in error.recipients.values())
        return _receipt(_RECIPIENT if code >= 500 else _DOWN, code)
    if isinstance(error, smtplib.SMTPResponseException):
        return _receipt(_reason_of_mail_error(error), error.smtp_code)
    if isinstance(error, smtplib.SMTPNotSupportedError):
        reason = Message("The mail server does not offer the encryption or login of the URL.")
        return Receipt(reason, Fault.MISCONFIGURED)
    for cause in _causes(error):
        if isinstance(cause, TimeoutError | requests.Timeout):
            return TIMED_OUT
        if network_reason := _reason_of_network_error(cause):
            return Receipt(network_reason, Fault.UNAVAILABLE)
    return Receipt(Message("The connection to the service failed."), Fault.UNAVAILABLE)


def of_all(receipts: list[Receipt]) -> Receipt:
    """Return one receipt for a message's several recipients. A failure that may pass decides."""
    failures = [receipt for receipt in receipts if not receipt.delivered]
    passing = [each for each in failures if each.fault in (Fault.UNAVAILABLE, Fault.RATE_LIMITED)]
    if passing:
        return max(passing, key=lambda receipt: receipt.retry_after_ms)
    if not failures:
        return DELIVERED
    reached_some = len(failures) < len(receipts) or PARTIAL in failures
    return PARTIAL if reached_some else failures[0]


def _receipt(reason: Message, code: int) -> Receipt:
    return Receipt(Message(reason.template, code=code), _FAULT_OF_REASON[reason])


def _dropped_the_body(redirect: requests.Response) -> bool:
    """Tell whether a message was lost to a redirect, such as one from HTTP to HTTPS.

    Other redirects than 301 are also how a service points to the result of what it has taken.
    """
    return redirect.status_code == HTTPStatus.MOVED_PERMANENTLY and redirect.request.method != "GET"


def json_object(text: str) -> dict[str, Any]:
    """Return the fields of an answer, or none if it is not a JSON object."""
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def _of_errcode(service: str, errcode: object) -> Receipt:
    try:
        code = int(str(errcode))
    except ValueError:
        reason = Message("Something else than the service answered, such as a proxy.")
        return Receipt(reason, Fault.UNAVAILABLE)
    if code == 0:
        return DELIVERED
    receipt = _receipt(_REASON_OF_ERRCODE[service].get(code, _REFUSED), code)
    if receipt.fault is Fault.RATE_LIMITED:
        return receipt._replace(retry_after_ms=MINUTE)  # They count messages by the minute.
    return receipt


def _stated_wait(content: dict[str, Any]) -> str | None:
    """Return the seconds to wait, which Discord and Telegram also put in the body."""
    parameters = content.get("parameters")
    seconds = (parameters if isinstance(parameters, dict) else content).get("retry_after")
    return None if seconds is None else str(seconds)


def _wait_ms(retry_after: str | None) -> int:
    """Read seconds, or a date. What is neither asks for no wait."""
    if not retry_after:
        return 0
    try:
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else float(retry_after)
        return max(0, min(math.ceil(seconds * SECOND), LONGEST_RETRY_AFTER_MS))
    except (ValueError, OverflowError):
        return 0


def _reason_of_mail_error(error: smtplib.SMTPResponseException) -> Message:
    code = error.smtp_code
    if code < 500:
        return _DOWN
    if code in _SMTP_CREDENTIALS or isinstance(error, smtplib.SMTPAuthenticationError):
        return _CREDENTIALS
    if code == _SMTP_TOO_LONG:
        return _TOO_LONG
    if isinstance(error, smtplib.SMTPDataError):
        return _REFUSED
    return _CREDENTIALS if isinstance(error, smtplib.SMTPSenderRefused) else _DOWN


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _reason_of_network_error(error: BaseException) -> Message | None:
    if isinstance(error, requests.exceptions.ProxyError):
        return Message("The proxy could not reach the service, or is down itself.")
    if isinstance(error, ssl.SSLCertVerificationError):
        return Message("The service's certificate is not trusted.")
    if isinstance(error, ssl.SSLError):
        return Message("No encrypted connection could be made. Check the scheme and the port.")
    if isinstance(error, socket.gaierror):
        return Message("The service's host name could not be resolved.")
    if isinstance(error, ConnectionRefusedError):
        return Message("The service's host refused the connection.")
    if isinstance(error, OSError) and error.errno in (errno.EHOSTUNREACH, errno.ENETUNREACH):
        return Message("The network has no route to the service.")
    return None
