"""Run a program, and print its exit code, wall seconds, CPU seconds and peak MiB.

Usage: python -IS meter.py OUTPUT_FILE PROGRAM [ARGUMENT...]

A child starts with its parent's peak memory, so this small process stands in between.
"""

import os
import sys
import time

STANDARD_OUTPUT = 1


def main(output, program, *arguments):
    """Run the program with its standard output in a file."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    redirection = (os.POSIX_SPAWN_OPEN, STANDARD_OUTPUT, output, flags, 0o600)
    started = time.perf_counter()
    pid = os.posix_spawn(program, [program, *arguments], os.environ, file_actions=[redirection])
    _, status, usage = os.wait4(pid, 0)
    wall_seconds = time.perf_counter() - started
    cpu_seconds = usage.ru_utime + usage.ru_stime
    print(os.waitstatus_to_exitcode(status), wall_seconds, cpu_seconds, usage.ru_maxrss / 1024)


if __name__ == "__main__":
    main(*sys.argv[1:])
