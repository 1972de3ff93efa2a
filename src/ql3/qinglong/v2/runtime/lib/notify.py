"""`from notify import send`, as 2.x scripts expect it."""

import json
import os
import subprocess
import sys


def send(
    title: object, content: object, ignore_default_config: bool = False, **overrides: object
) -> None:
    texts = [
        str(text or "").replace("\0", "").encode(errors="replace").decode()
        for text in (title, content)
    ]
    if not texts[1] or texts[0] in os.environ.get("SKIP_PUSH_TITLE", "").splitlines():
        return
    environment = {name: value for name, value in os.environ.items() if len(value) <= 32_768}
    message = json.dumps([*texts, overrides], default=str).encode()
    command = [os.environ["QL3_PYTHON"], "-I", "-m", "ql3.qinglong.push"]
    try:
        if (
            not ignore_default_config
        ):  # The supervisor masks these, and the daemon sends them when the job ends.
            with open(os.environ["QL3_MESSAGES"], "ab", buffering=0) as messages:
                messages.write("{}\0{}\0".format(*texts).encode())
        subprocess.run(
            command, input=message, env={} if ignore_default_config else environment, check=False
        )
    except OSError as error:
        print(f"notify: push variables were not used: {error}", file=sys.stderr)
