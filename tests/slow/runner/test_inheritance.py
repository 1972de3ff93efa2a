"""A job gets its zone, its output and its masks, and nothing from whoever started ql3."""

import json
import os
import shutil
import subprocess
import sys
from datetime import datetime

import pytest
from support.jobs import bench_fixture, needs_root, one_database  # noqa: F401
from support.qinglong import needs_node
from support.site import BIN

from ql3.deployment import script_files
from ql3.model import zones
from ql3.model.masks import masks_of_values
from ql3.runner.local import environment
from ql3.runner.masking import Masker

STARTER = """
import ctypes, os, resource, signal, sys
os.umask(0)
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1):
    signal.signal(number, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2, signal.SIGALRM])
os.dup2(os.open(os.devnull, os.O_RDONLY), 77)
resource.setrlimit(resource.RLIMIT_CPU, (500, 900))
resource.setrlimit(resource.RLIMIT_NOFILE, (2000, 2000))
os.execve(sys.argv[1], sys.argv[1:], os.environ | {"LANG": "xx_XX.GBK"})
"""
REPORT = """
umask; ulimit -St; ulimit -Sn; echo $LANG; test -e /proc/$PPID/fd/77 || echo closed
grep -E '^Sig(Blk|Ign)' /proc/self/status | cut -f2
"""
STANDARD_SIGNALS = (1 << 31) - 1

OFFSETS_IN_PYTHON = """
import json, os, sys, time
for zone, variables, instant, expected in json.load(sys.stdin):
    os.environ.pop("TZDIR", None)
    os.environ.update(variables)
    time.tzset()
    if time.localtime(instant).tm_gmtoff != expected:
        print(zone, variables)
"""
INSTANTS = [1_800_000_000, 1_815_000_000]
"""One in January and one in July."""

PRINTERS = {
    "bash": ["bash", "-c", 'printf "%q\\n" "$V"; declare -p V; set -x; : "$V"'],
    "python": [
        sys.executable,
        "-c",
        "import os; v = os.environ['V']; print([v, v + '\"', v.encode()], ascii(v))",
    ],
    "node": ["node", "-e", "const v = process.env.V; console.log([v], encodeURIComponent(v))"],
}


def test_a_job_inherits_no_umask_signal_descriptor_or_soft_limit(site):
    site.ql3("init")
    site.ql3("task", "add", "job", "--", REPORT)
    command = [sys.executable, "-c", STARTER, BIN / "ql3", "task", "run", "job", "--wait"]
    result = subprocess.run(command, env=site.environment, capture_output=True, text=True)

    *state, blocked, ignored = result.stdout.split()
    assert state == ["0022", "900", "2000", "C.UTF-8", "closed"]
    assert (int(blocked, 16), int(ignored, 16) & STANDARD_SIGNALS) == (0, 0)
    made = [*(site.root / "logs").rglob("*"), site.root / "supervisor.log"]
    assert [path for path in made if path.stat().st_mode & 0o077] == []


def test_jobs_can_reach_new_scripts_whatever_umask_ql3_has(tmp_path):
    umask = os.umask(0o077)
    try:
        script_files.write(str(tmp_path), "tools/a.sh", b"")
    finally:
        os.umask(umask)
    assert [path.stat().st_mode & 0o055 for path in tmp_path.rglob("*")] == [0o055, 0o055]


@needs_root
@one_database
def test_another_account_can_open_its_output_by_name(world, bench):
    world.deployment.settings.job_user = "nobody"
    world.add("job", command="echo a > /dev/stderr && echo b > /dev/stdout")
    assert (bench.run("job").state, bench.log(1)) == ("succeeded", "a\nb\n")


@one_database
def test_python_prints_to_the_log_at_once(world, bench):
    script = "import os; print('step one'); os.kill(os.getpid(), 15)"
    world.add("job", command=[sys.executable, "-c", script])
    assert (bench.run("job").exit_code, bench.log(1)) == (143, "step one\n")


def offsets(zone):
    times = [datetime.fromtimestamp(instant, zones.rules(zone)) for instant in INSTANTS]
    return [int(time.utcoffset().total_seconds()) for time in times]


@pytest.mark.parametrize("packaged", [True, False], ids=["packaged files", "POSIX rules"])
def test_the_c_library_reads_every_zone_on_a_host_without_zone_files(monkeypatch, packaged):
    monkeypatch.setattr(environment, "_can_use_packaged_zones", lambda: packaged)
    fixed = [
        zones.canonical(f"{sign}{hours:02}{minutes:02}")
        for sign in "+-"
        for hours in range(24)
        for minutes in (0, 1, 30, 45)
    ]
    cases = [
        (zone, environment.zone_variables(zone, instant, "/no/such/folder"), instant, offset)
        for zone in {*zones.names().values(), *fixed}
        for instant, offset in zip(INSTANTS, offsets(zone), strict=True)
    ]
    command = [sys.executable, "-c", OFFSETS_IN_PYTHON]
    assert subprocess.check_output(command, input=json.dumps(cases), text=True) == ""


def test_a_host_without_the_old_names_gets_the_new_one(tmp_path):
    (tmp_path / "Asia").mkdir()
    (tmp_path / "Asia/Kolkata").touch()
    assert environment.zone_variables("Asia/Calcutta", 0, str(tmp_path)) == {"TZ": "Asia/Kolkata"}


@needs_node
@pytest.mark.parametrize("zone", ["Australia/Sydney", "+08:00", "+05:30", "-13:00"])
def test_node_reads_names_and_offsets(zone):
    script = f"{INSTANTS}.map(at => new Date(at * 1000).getTimezoneOffset() * -60).join(' ')"
    command = [shutil.which("node"), "-p", script]
    printed = subprocess.check_output(command, env=environment.zone_variables(zone, 0))
    assert list(map(int, printed.split())) == offsets(zone)


@pytest.mark.parametrize("printer", ["bash", "python", pytest.param("node", marks=needs_node)])
@pytest.mark.parametrize(
    ("middle", "locale"),
    [("'", "C.UTF-8"), ("'\" $(\\~", "C.UTF-8"), ("'\"`\x1b\t密é", "C.UTF-8"), ("密é", "C")],
)
def test_a_value_is_masked_as_programs_quote_it(printer, middle, locale):
    value = f"Zq{middle}Zq1"
    given = {"V": value, "LC_ALL": locale, "PATH": os.environ["PATH"]}
    printed = subprocess.check_output(PRINTERS[printer], env=given, stderr=subprocess.STDOUT)
    masked = Masker(text.encode() for text in masks_of_values([value])).mask(printed)
    assert b"***" in masked
    assert b"Zq" not in masked
