"""Fails a cluster's PostgreSQL over again and again, under load, and accounts for every due time.

Each round kills the primary while a write waits for its answer, promotes the standby, and rejoins the old primary
with pg_rewind. It needs PostgreSQL's server, and the packages that the tests need.
"""

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.cluster import NO_PORT, Cluster, Load
from support.failover import Pair, fail_over

from ql3.operations.health import status

ADMITTED = "SELECT run_id, trigger_id, scheduled_for_ms FROM runs"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--tasks", type=int, default=40)
    parser.add_argument(
        "--every", type=int, default=2, choices=[1, 2, 3, 5, 10], help="seconds between due times"
    )
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Pair()) as pair,
        closing(Cluster(folder, pair.url)) as cluster,
    ):
        pair.start()
        nodes = cluster.create().start(("a",), ("b",), ("c", *NO_PORT))
        load, began = Load(cluster, options.tasks, options.every), time.monotonic()
        committed, outages = set(), []
        for number in range(options.rounds):
            load.passes()
            load.busy(nodes[number % 3])
            committed.update(cluster.rows(ADMITTED))
            status_code, replay, outage = fail_over(pair, cluster, f"unanswered-{number}")
            assert (status_code, replay["status"]) == (503, "existing"), replay
            outages.append(outage)
            print(
                f"round {number + 1}: no commits for {outage:.1f} s; the unanswered write replayed as existing"
            )
        fates = load.account()
        assert committed <= set(cluster.rows(ADMITTED)), "a committed Run is gone"
        assert set(fates) <= {"succeeded", "missed", "backlog"}, fates
        assert (
            all(node.poll() is None for node in nodes) and not cluster.call(status.verify).problems
        )
        print(
            f"{options.rounds} failovers in {time.monotonic() - began:.0f} s, with 3 nodes and {options.tasks} Tasks"
        )
        print(
            f"from the kill until commits resume: median {statistics.median(outages):.1f} s, most {max(outages):.1f} s"
        )
        print(
            f"{fates.total():,} due times:",
            ", ".join(f"{count:,} {fate}" for fate, count in fates.most_common()),
        )
        print("no committed Run was lost, and no job ran twice")


if __name__ == "__main__":
    main()
