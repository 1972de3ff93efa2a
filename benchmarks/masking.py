"""What masking 23 MB against 1,000 cookies costs the supervisor, and the jobs beside it.

The job is `cat`, under the local runner and a real supervisor. CPU time is the supervisor's and the
job's, and includes the supervisor's start and the preparation of the secrets.
"""

import argparse
import os
import random
import select
import statistics
import string
import tempfile
import time
from contextlib import closing
from itertools import count
from pathlib import Path

from msgspec.structs import replace
from sandbox import TRUE, WARM_UP_SECONDS

from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.runner.local.runner import LocalRunner
from ql3.runner.process_settings import ProcessSettings

SIZE = 23_000_000
COOKIES = 1000
TIMEOUT_MS = 20
_DISTINCT_LINES = 20_000

chance = random.Random(0)
_run_ids = count(1)


def token(length):
    """Return random letters and digits."""
    return "".join(chance.choices(string.ascii_letters + string.digits, k=length))


def number(digits):
    """Return random digits."""
    return chance.randrange(10 ** (digits - 1), 10**digits)


KINDS = {
    "JD": lambda: f"pt_key=AAJ{token(72)};pt_pin=jd_{token(13)};",
    "long": lambda: f"pt_key=AAJ{chance.randbytes(500).hex()};pt_pin=user{number(5)};",
    "browser": lambda: f"sid={token(32)}; token={token(60)}; uid={number(9)}; lang=zh-CN",
    "phone": lambda: f"13{number(9)}#{token(8)}",
}


def repeated(make_text):
    """Return `SIZE` bytes, drawn at random from many texts."""
    texts = [make_text().encode() for _ in range(_DISTINCT_LINES)]
    needed = round(1.1 * SIZE / statistics.mean(map(len, texts)))
    return b"".join(chance.choices(texts, k=needed))[:SIZE]


def last_field(cookie):
    """Return a short part of a cookie that is masked, such as its user's name."""
    return cookie.removesuffix("; lang=zh-CN").replace("#", "=").rstrip(";").split("=")[-1]


def outputs(make_cookie, cookies):
    """Return a function for each kind of output."""

    def own():
        return chance.choice(cookies)

    return {
        "log": lambda: repeated(lambda: f"12:00:00 INFO request {number(6)} 签到成功 in 5 ms\n"),
        "binary": lambda: chance.randbytes(SIZE),
        "digits": lambda: repeated(lambda: str(number(60))),
        "alike": lambda: repeated(lambda: f"{make_cookie()}\n"),
        "each-line": lambda: repeated(lambda: f"12:00:00 INFO {number(6)} signs in as {own()}\n"),
        "only-cookies": lambda: repeated(own),
        "only-starts": lambda: repeated(lambda: f"{own()[: chance.randrange(7, 20)]}\n"),
        "only-fields": lambda: repeated(lambda: f"{last_field(own())}\n"),
    }


def start(runner, argv, **fields):
    """Start a job, and return its Attempt."""
    attempt = (next(_run_ids), 1)
    runner.reserve(attempt)
    runner.start([replace(TRUE, attempt=attempt, argv=argv, sandbox=None, **fields)])
    return attempt


def ending_of(runner, attempt):
    """Wait for a job's end."""
    while not (events := runner.collect([attempt])):
        select.select(runner.readers, runner.writers, [], 1)
    return events[0].ending


def cpu_seconds(deployment, path, cookies):
    """Return the CPU time of a supervisor whose only job prints a file."""
    with closing(LocalRunner(deployment)) as runner:
        ending = ending_of(runner, start(runner, ["cat", str(path)], secrets=cookies))
    assert ending.state == "succeeded", ending
    _, _, usage = os.wait3(0)
    return usage.ru_utime + usage.ru_stime


def print_delays(deployment, path, cookies, *, floods):
    """Print how late other jobs start and time out while some print a file over and over."""
    starts, timeouts = [], []
    with closing(LocalRunner(deployment)) as runner:
        runner.warm_up()
        time.sleep(WARM_UP_SECONDS)
        flood = ["sh", "-c", 'while cat "$0"; do :; done', str(path)]
        flooding = [start(runner, flood, secrets=cookies) for _ in range(floods)]
        for _ in range(100):
            settings = ProcessSettings(timeout_ms=TIMEOUT_MS)
            ending = ending_of(runner, start(runner, ["sleep", "9"], process=settings))
            starts.append(ending.start_offset_ms)
            timeouts.append(ending.end_offset_ms - ending.start_offset_ms - TIMEOUT_MS)
        for attempt in flooding:
            runner.stop(attempt)
            ending_of(runner, attempt)
    os.wait()
    for name, delays in (("start", starts), ("timeout", timeouts)):
        print(f"beside {floods}: {name} {statistics.median(delays)} ms late, {max(delays)} at most")


def main():
    """Measure each kind of output against each kind of cookie."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cookies", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--outputs", nargs="+", choices=outputs(None, None))
    parser.add_argument("--beside", nargs="+", type=int, help="Time other jobs beside so many.")
    arguments = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed product has its bytecode.
    with tempfile.TemporaryDirectory() as folder:
        deployment = Deployment(Settings.load({"root": f"{folder}/root"}, {}))
        deployment.make_folders()
        path = Path(folder, "output")
        for kind in arguments.cookies:
            cookies = [KINDS[kind]() for _ in range(COOKIES)]
            makers = outputs(KINDS[kind], cookies)
            for name in arguments.outputs or makers:
                path.write_bytes(makers[name]())
                print(f"{kind}, {name}: {cpu_seconds(deployment, path, cookies):.2f} s of CPU")
                for floods in arguments.beside or ():
                    print_delays(deployment, path, cookies, floods=floods)


if __name__ == "__main__":
    main()
