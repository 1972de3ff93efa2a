"""The daemon's idle memory rests on what it does not import."""

import subprocess
import sys

LARGE_MODULES = {"click", "inspect", "shutil", "socket", "subprocess", "urllib.parse"}

LIST_MODULES = """
import sys
from ql3.daemon import memory
memory.import_libraries()
import ql3.daemon.startup, ql3.daemon.backfiller, ql3.runner.sandbox.seccomp
print(*sys.modules)
"""


def test_daemon_does_without_large_modules_even_with_backfills_and_the_sandbox():
    listing = subprocess.check_output([sys.executable, "-c", LIST_MODULES], text=True)

    assert LARGE_MODULES.intersection(listing.split()) == set()
