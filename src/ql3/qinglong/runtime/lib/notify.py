"""`from notify import send`, as 2.x scripts expect it."""

import json
import os
import subprocess


def send(title: object, content: object, ignore_default_config: bool = False, **overrides: object) -> None:
    environment = {name: value for name, value in os.environ.items() if len(value) <= 32_768}
    message = json.dumps([title, content, overrides], default=str).encode()
    command = [os.environ["QL3_PYTHON"], "-I", "-m", "ql3.qinglong.push"]
    subprocess.run(command, input=message, env={} if ignore_default_config else environment, check=False)
