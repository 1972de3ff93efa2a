"""Weighs the daemon under a small Backfill and under a huge one. peers.py times a Backfill.

Usage: python benchmarks/backfill.py
"""

import tempfile
from pathlib import Path

from contenders import Ql3
from harness import allow_bytecode, anonymous_mib, until
from peer_measures import running

_RUNS_AWAITED = 10


def weigh(count):
    """Print the daemon's memory after the first Runs of a Backfill of so many due times."""
    with tempfile.TemporaryDirectory() as folder:
        marks = Path(folder, "marks")
        marks.touch()
        ql3 = Ql3(folder)
        ql3.load_backfill(count, f"sleep 0.1; echo >> {marks}")
        with running(ql3) as [daemon]:
            ql3.set_off()
            until(lambda: marks.stat().st_size >= _RUNS_AWAITED)
            print(f"{count:,} due times: {anonymous_mib([daemon]):.1f} MiB")


def main():
    """Weigh both."""
    allow_bytecode()
    for count in (10, 1_000_000):
        weigh(count)


if __name__ == "__main__":
    main()
