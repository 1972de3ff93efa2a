"""Fail a cluster's PostgreSQL over again and again, under load, and account for every due time.

Each round kills the primary while a write waits for its answer, promotes the standby, and rejoins
the old primary with pg_rewind. It needs PostgreSQL's server, and the packages that the tests need.
"""

import argparse
import sys
import tempfile
import time
from contextlib import closing
from http import HTTPStatus
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.cluster import NO_PORT, Cluster, Load
from support.failover import Pair, fail_over

from ql3.operations.health import status


def admitted_runs(cluster):
    """Return the identity of every Run."""
    return set(cluster.rows("SELECT run_id, trigger_id, scheduled_for_ms FROM runs"))


def fail_over_once(pair, cluster, number):
    """Fail over during a write, and return the seconds in which nothing was committed."""
    status_code, replay, outage = fail_over(pair, cluster, f"unanswered-{number}")
    assert status_code == HTTPStatus.SERVICE_UNAVAILABLE, replay
    assert replay["status"] == "existing", replay
    print(
        f"round {number + 1}: no commits for {outage:.1f} s; "
        "the unanswered write replayed as existing"
    )
    return outage


def run(pair, cluster, options):
    """Run the rounds, check what they left, and print a summary."""
    pair.start()
    nodes = cluster.create().start(("a",), ("b",), ("c", *NO_PORT))
    load = Load(cluster, options.tasks, options.every)
    started = time.monotonic()
    committed = set()
    outages = []
    for number in range(options.rounds):
        load.passes()
        load.busy(nodes[number % len(nodes)])
        committed |= admitted_runs(cluster)
        outages.append(fail_over_once(pair, cluster, number))

    outcomes = load.account()
    assert committed <= admitted_runs(cluster), "a committed Run is gone"
    assert set(outcomes) <= {"succeeded", "missed", "backlog"}, outcomes
    assert all(node.poll() is None for node in nodes), "a node has ended"
    assert not cluster.call(status.verify).problems

    seconds = time.monotonic() - started
    print(
        f"{options.rounds} failovers in {seconds:.0f} s, "
        f"with {len(nodes)} nodes and {options.tasks} Tasks"
    )
    print(
        "from the kill until commits resume: "
        f"median {median(outages):.1f} s, most {max(outages):.1f} s"
    )
    counts = [f"{count:,} {outcome}" for outcome, count in outcomes.most_common()]
    print(f"{outcomes.total():,} due times: {', '.join(counts)}")
    print("no committed Run was lost, and no job ran twice")


def main():
    """Run the rounds on a throw-away cluster."""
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
        run(pair, cluster, options)


if __name__ == "__main__":
    main()
