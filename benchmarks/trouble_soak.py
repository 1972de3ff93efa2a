"""Put deployments through real trouble, and judge what `why` and `status` say about it.

The troubles are full disks, read-only folders, a frozen daemon, a locked database, downtime,
reboots, edits during retries, hanging and failing jobs, and tight retention. The judges go by
what the soak did and by what the jobs wrote outside the deployment. It all happens in namespaces
of its own, which takes root or unprivileged user namespaces.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import QL3, allow_bytecode, parse_with_measures
from troubles.judges import StatusJudge, WhyJudge
from troubles.machine import NEW_NAMESPACES
from troubles.story import LONG_TROUBLES, Story

EXAMPLES = 3


def enter_namespaces():
    """Start again as the first process of new namespaces, so that no mount or process stays."""
    if os.getpid() == 1:
        return
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    command = [*NEW_NAMESPACES, *as_root, sys.executable, *sys.argv]
    os.execvp(command[0], command)


def clock(instant):
    """Return a time of day as the daemon's log gives it."""
    return time.strftime("%H:%M:%S", time.gmtime(instant))


def report(title, judges):
    """Print the counts and the faults of one judge for each deployment, and return their number."""
    counts = sum((judge.counts for judge in judges.values()), Counter())
    examples = defaultdict(list)
    for name, judge in judges.items():
        for fault in judge.faults:
            examples[fault.kind].append(f"{name} {clock(fault.at)}: {fault.words}")
    total = sum(len(found) for found in examples.values())

    print(f"\n{title}: {total} faults")
    for name, count in sorted(counts.items()):
        print(f"  {name:36}{count:6}")
    for kind, found in examples.items():
        print(f"  FAULT {kind:30}{len(found):6}")
        for example in found[:EXAMPLES]:
            print(f"      {example}")
    return total


def judge(stories):
    """Print what happened and what the judges found, and tell whether they found nothing."""
    kinds = Counter(trouble.kind for story in stories for trouble in story.facts.troubles)
    jobs = sum(len(story.facts.jobs) for story in stories)
    print(f"{jobs:,} jobs; {kinds.total()} troubles: {dict(kinds)}")
    why_judges = {story.name: WhyJudge(story.facts) for story in stories}
    status_judges = {story.name: StatusJudge(story.facts) for story in stories}
    for story in stories:
        why_judges[story.name].check(story.questions)
        status_judges[story.name].check(story.statuses)
    return report("why", why_judges) + report("status", status_judges) == 0


def keep_evidence(story):
    """Write down a deployment's troubles, and copy it off its disk, which ends with the soak."""
    folder = story.machine.folder
    lines = [
        f"{clock(trouble.start)} to {clock(trouble.end)} {trouble.kind}\n"
        for trouble in story.facts.troubles
    ]
    (folder / "troubles").write_text("".join(lines))
    subprocess.run(["cp", "-a", story.machine.root, folder], check=True)


def parse_options():
    """Return the command line's options. A measure is a deployment, named by its long trouble."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--ql3", type=Path, default=QL3, help="the installed command to judge")
    parser.add_argument("--seconds", type=int, default=190, help="after which no trouble begins")
    parser.add_argument("--seed", type=int, default=0, help="for the sequence of troubles")
    return parse_with_measures(parser, LONG_TROUBLES)


def main():
    """Run the deployments side by side, and keep them if a judge finds a fault."""
    options = parse_options()
    enter_namespaces()
    allow_bytecode()
    folder = Path(tempfile.mkdtemp(prefix="ql3-troubles-"))
    started = time.monotonic()
    stories = [Story(name, folder, options) for name in options.measures]
    with ThreadPoolExecutor(len(stories)) as pool:
        list(pool.map(Story.play, stories))
    if not judge(stories):
        for story in stories:
            keep_evidence(story)
        sys.exit(f"FAILED; the deployments are kept in {folder}")
    for story in stories:
        subprocess.run(["umount", story.machine.disk], check=True)
    shutil.rmtree(folder)
    print(f"passed in {time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    main()
