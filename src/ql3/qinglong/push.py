"""What `notify.py` and `sendNotify.js` run: a message as JSON on standard input goes to every channel that applies."""

import json
import os
import sys

from ql3.notify import services
from ql3.qinglong import channels


def main() -> None:
    title, content, overrides = json.loads(sys.stdin.buffer.read())
    title, content = (str(text).replace("\0", "").encode(errors="replace").decode() for text in (title, content))
    if not content or title in os.environ.get("SKIP_PUSH_TITLE", "").split("\n"):
        return
    if path := os.environ.get("QL3_MESSAGES"):  # The keeper masks these, and the daemon sends them when the job ends.
        with open(path, "ab", buffering=0) as messages:
            messages.write(f"{title}\0{content}\0".encode())
    for url in channels.urls({**os.environ, **{name: str(value) for name, value in overrides.items()}}):
        if not services.send(url, title, content):
            print(f"notify: {url.partition(':')[0]} did not accept the message", file=sys.stderr)


if __name__ == "__main__":
    main()
