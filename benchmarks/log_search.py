"""Measure `ql3 run search` beside `grep -r` on the same files, and `run list` on a long history.

Each line gives the wall time, the CPU time and the peak memory, as medians of three.
"""

import argparse
import random
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from commands import empty_deployment, report
from harness import allow_bytecode
from large_deployment import fill

from ql3.runner import logs

NEEDLE = "No space left"
SAMPLES = 3
_WORDS = [
    "copied",
    "file",
    "bytes",
    "INFO",
    "request",
    "done",
    "in",
    "ms",
    "user",
    "No",
    "签到成功",
]

LISTS = (
    "--since 1h",
    "--since 2d --state failed --state timed_out",
    "--until 5d_ago",
    "--task busy --since 62m",
    "--since 30d --state lost",
    "--state lost --state timed_out",
)


def output(size, *, coloured):
    """Return lines of about 70 bytes, as a job might print them."""
    chance = random.Random(0)
    form = "\x1b[32m{:06}\x1b[0m {}\n" if coloured else "{:06} {}\n"
    lines = (form.format(n, " ".join(chance.choices(_WORDS, k=11))) for n in range(4000))
    text = "".join(lines).encode()
    return (text * (size // len(text) + 1))[:size]


def give_logs(deployment, count, content):
    """Replace all logs: the newest Runs get `content`, and the oldest of them the needle too."""
    folder = deployment.root / "logs"
    shutil.rmtree(folder)
    folder.mkdir()
    with closing(deployment.connect()) as connection, connection:
        connection.execute(
            "DELETE FROM runs WHERE run_id <= (SELECT max(run_id) FROM runs) - ?", [count]
        )
        run_ids = [
            run_id for (run_id,) in connection.execute("SELECT run_id FROM runs ORDER BY run_id")
        ]
        for run_id in run_ids:
            writer = logs.Writer(logs.path_of(str(folder), run_id, 1), 16 << 20)
            writer.write(content + (NEEDLE.encode() if run_id == run_ids[0] else b""))
            writer.close()
            connection.execute(
                "UPDATE attempts SET log_bytes = ? WHERE run_id = ?", [writer.size, run_id]
            )


def measure_search(deployment, title, count, content):
    """Compare the search with grep. They write to a file, since grep stops early for /dev/null."""
    print(title)
    give_logs(deployment, count, content)
    grep = shutil.which("grep")
    found = str(deployment.folder / "found")
    for flags in ((), ("-i",)):
        ours = ("run", "search", *flags, NEEDLE)
        theirs = ("-rnF", *flags, NEEDLE, str(deployment.root / "logs"))
        for name, arguments, options in (("ql3", ours, {}), ("grep", theirs, {"program": grep})):
            usages = [
                deployment.measure(*arguments, output=found, **options) for _ in range(SAMPLES)
            ]
            report(" ".join([name, *flags]), usages)


def measure_lists(deployment):
    """Time the lists that have to look furthest."""
    print(f"run list, of {deployment.value('SELECT count(*) FROM runs'):,} Runs")
    for line in ("", *LISTS):
        words = [word.replace("_ago", " ago") for word in line.split()]
        report(
            line or "no filter", [deployment.measure("run", "list", *words) for _ in range(SAMPLES)]
        )


def main():
    """Fill a deployment, and measure."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=2000, help="There are ten Runs for each.")
    arguments = parser.parse_args()
    allow_bytecode()
    with tempfile.TemporaryDirectory() as folder:
        deployment = empty_deployment(Path(folder) / "search")
        fill(deployment, arguments.tasks, varied=False)
        measure_lists(deployment)
        measure_search(deployment, "20,000 logs of 1 KiB", 20_000, output(1024, coloured=False))
        large = 15 << 20
        measure_search(deployment, "1 GB, in logs of 15 MiB", 64, output(large, coloured=False))
        measure_search(deployment, "The same, coloured", 64, output(large, coloured=True))
        measure_search(deployment, "The same, each one line", 64, b"x" * large)


if __name__ == "__main__":
    main()
