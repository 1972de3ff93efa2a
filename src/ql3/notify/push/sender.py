"""Sends the requests that a push service declares, and reads the answers."""

import time
from contextlib import closing

from ql3.model.messages import Message
from ql3.notify import answers, http_client, rules
from ql3.notify.drafts import Draft
from ql3.notify.push.declarations import Answer, Http, Request, Service, with_query
from ql3.notify.push.settings import Settings
from ql3.notify.receipts import Fault, Receipt

_CODE_FIELDS = ("errcode", "code", "retcode", "ret", "errno")
_MAX_CODE = 10**9
_MAX_REPLY_SIZE = 4 << 20
"""Telegram, ntfy and Gotify repeat the message in their answers, at up to six bytes a character."""
_NO_TOKEN = Receipt(Message("The service gave no access token."), Fault.MISCONFIGURED)


class Sender:
    """One service with its settings. It is used like one of Apprise's plug-ins."""

    def __init__(self, service: Service, settings: Settings) -> None:
        assert isinstance(service.transport, Http)
        self._http = service.transport
        self._settings = settings
        self.service_name = service.name
        self.rules = rules.of_service(service.name)

    def fits(self, draft: Draft) -> bool:
        """Tell whether the service takes a draft whole, in one message."""
        return self._http.fits(self._settings, self._prepared(draft))

    def send(self, draft: Draft, timeout: float) -> Receipt:
        """Send a draft as one message, and wait that many seconds at most."""
        deadline = time.monotonic() + timeout
        requests = self._http.requests(self._settings, self._prepared(draft))
        return answers.of_all([self._deliver(request, deadline) for request in requests])

    def _prepared(self, draft: Draft) -> Draft:
        """Return a script's message as it is, and a channel's without markup and mentions."""
        title = draft.title.encode(errors="replace").decode()
        body = draft.body.encode(errors="replace").decode()
        if self._settings.caller == "channel":
            title = rules.without_mentions(title, self.rules)
            body = self._http.escape(self._settings, rules.without_mentions(body, self.rules))
        return draft._replace(title=title, body=body if body.strip() else "")

    def _deliver(self, request: Request, deadline: float) -> Receipt:
        if request.login:
            receipt, answer = self._exchange(request.login, deadline)
            token = answer.fields.get("access_token")
            if not token:
                return _NO_TOKEN if receipt.delivered else receipt
            request = request._replace(url=with_query(request.url, {"access_token": str(token)}))
        receipt, answer = self._exchange(request, deadline)
        if not receipt.delivered:
            return receipt
        if not self._http.is_accepted(answer):
            return answers.of_refusal(_code(answer))
        return answers.PARTIAL if self._http.is_partial(answer) else receipt

    def _exchange(self, request: Request, deadline: float) -> tuple[Receipt, Answer]:
        nothing = Answer(text="", fields={})
        seconds = min(deadline - time.monotonic(), http_client.TIMEOUT)
        if seconds <= 0:
            return answers.TIMED_OUT, nothing
        headers = {"content-type": request.body.content_type} if request.body else {}
        # The library writes a header in Latin-1, so this puts UTF-8 on the wire.
        headers |= {name: text.encode().decode("latin-1") for name, text in request.headers.items()}
        content = request.body.content if request.body else b""
        client = http_client.Client(
            proxy=request.proxy, timeout=seconds, max_reply_size=_MAX_REPLY_SIZE
        )
        try:
            with closing(client):
                reply = client.request(request.method, request.url, headers, content)
        except Exception as error:
            return answers.of_error(error), nothing
        text = reply.body.decode(errors="replace")
        receipt = answers.of_reply(self.service_name, reply.status, reply.headers, text)
        return receipt, Answer(text, answers.json_object(text))


def _code(answer: Answer) -> int | None:
    """Return the number by which an answer tells its error. Its words may quote a key."""
    codes = (answer.fields.get(name) for name in _CODE_FIELDS)
    return next((code for code in codes if isinstance(code, int) and abs(code) < _MAX_CODE), None)
