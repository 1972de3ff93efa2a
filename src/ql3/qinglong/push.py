"""What `notify.py` and `sendNotify.js` run, to send a message where the push settings say.

They start it as `python -m ql3.qinglong.push`, with `[title, content, options]` as JSON on
standard input, to which `sendNotify.js` adds `"node"`. The push settings are the environment's.
An option in capitals replaces one of them, and another may be a further field of the message.

It is the job's own child, in the job's sandbox, so the settings give a script no further reach.

A job that is running during an upgrade starts the new release's module. So its name, its input and
its environment must stay as they are.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from ql3.model.messages import Message
from ql3.model.units import SECOND
from ql3.notify import services
from ql3.notify.drafts import Draft
from ql3.notify.push import table, wecom
from ql3.notify.push.declarations import Service, ThroughApprise, body_or_title
from ql3.notify.push.sender import Sender
from ql3.notify.push.settings import Caller, Settings
from ql3.notify.receipts import Fault, Receipt
from ql3.notify.splitting import Part, split

_LONGEST_WAIT_MS = 15 * SECOND
"""The script waits too, so a service that asks for more is given up."""
_PYTHON_FIELDS = ("date", "type")
"""All that `notify.py` passes on. Other names in `push_config` may hold a script's own secrets."""


def main() -> None:
    """Send the message to every service, and name each failure on standard error."""
    title, content, options, *rest = json.loads(sys.stdin.buffer.read())
    draft = Draft(title, content)
    settings = _settings(options, "node" if rest == ["node"] else "python", draft)
    if table.is_on(settings["CONSOLE"]):
        sys.stdout.buffer.write(f"{title}\n\n{content}\n".encode())
    chosen, warnings = table.choose(settings)
    with ThreadPoolExecutor(len(chosen) or 1) as pool:
        failures = pool.map(partial(_send, settings=settings, draft=draft), chosen)
    for warning in filter(None, [*warnings, *failures]):
        print(f"notify: {warning}", file=sys.stderr)


def _settings(options: dict[str, object], caller: Caller, draft: Draft) -> Settings:
    values = dict(os.environ)
    extra_fields = {}
    for name, value in options.items():
        if name.isupper():
            values[name] = "" if value is None or value is False else str(value)
        elif name in _PYTHON_FIELDS or (caller == "node" and name.isidentifier()):
            extra_fields[name] = value
    if caller == "node":
        values["QYWX_AM"] = wecom.for_account(values.get("QYWX_AM", ""), draft.body)
    return Settings(values, caller, extra_fields)


def _send(service: Service, settings: Settings, draft: Draft) -> str | None:
    """Send a message in as many parts as its service needs. Return what went wrong, if anything."""
    if isinstance(service.transport, ThroughApprise):
        url = service.transport.url(settings)
        # Without a body, the title would take its place and leave a mail with no subject.
        with_body = draft._replace(body=body_or_title(draft))
        parts = split(with_body, partial(services.fits, url))
        return _send_parts(service.name, parts, partial(services.submit, url))
    sender = Sender(service, settings)
    parts = split(draft, sender.fits)
    return _send_parts(service.name, parts, partial(sender.send, timeout=services.SEND_TIMEOUT))


def _send_parts(name: str, parts: list[Part], submit: Callable[[Draft], Receipt]) -> str | None:
    failure = None
    for number, part in enumerate(parts, start=1):
        receipt = submit(part.draft)
        if receipt.fault is Fault.RATE_LIMITED and 0 < receipt.retry_after_ms <= _LONGEST_WAIT_MS:
            time.sleep(receipt.retry_after_ms / SECOND)
            receipt = submit(part.draft)
        if receipt.fault is Fault.PARTIAL:
            failure = f"{name}: {_reason(receipt)}"
        elif not receipt.delivered:
            if number == 1:
                return Message(
                    "{service} did not accept the message. {reason}",
                    service=name,
                    reason=_reason(receipt),
                )
            return Message(
                "{service} did not accept the message from part {number} of {count} on. {reason}",
                service=name,
                number=number,
                count=len(parts),
                reason=_reason(receipt),
            )
    return failure


def _reason(receipt: Receipt) -> str:
    """Return why a message failed, without the advice that is meant for a channel's URL."""
    if receipt.fault not in (Fault.MISCONFIGURED, Fault.PARTIAL):
        return receipt.reason
    first_sentence, _, _ = receipt.reason.partition(".")
    return Message("{reason} Check its push settings.", reason=f"{first_sentence}.")


if __name__ == "__main__":
    main()
