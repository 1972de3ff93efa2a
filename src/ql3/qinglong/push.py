"""What `notify.py` and `sendNotify.js` run: a message as JSON on standard input goes where the push variables say."""

import json
import os
import sys

from ql3.notify import services
from ql3.qinglong.v2 import channels


def main() -> None:
    title, content, overrides = json.loads(sys.stdin.buffer.read())
    variables = {**os.environ, **{name: str(value) for name, value in overrides.items()}}
    urls = list(channels.urls(variables))
    if variables.get("WEBHOOK_URL") and not any(url.startswith(("json", "form")) for url in urls):
        print(
            "notify: WEBHOOK_URL is not used: $title and $content must be whole values in the body",
            file=sys.stderr,
        )
    for url in urls:
        if not services.send(url, title, content):
            print(f"notify: {url.partition(':')[0]} did not accept the message", file=sys.stderr)


if __name__ == "__main__":
    main()
