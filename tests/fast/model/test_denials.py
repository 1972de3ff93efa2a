"""Reading a denied path from what programs print."""

import pytest

from ql3.model.runs.denials import Denial, last_denial


@pytest.mark.parametrize(
    ("log", "path", "writes"),
    [
        (
            "    open(p)\nPermissionError: [Errno 13] Permission denied: '/srv/a b'",
            "/srv/a b",
            False,
        ),
        (
            "    open(p, 'w')\nPermissionError: [Errno 13] Permission denied: '/srv/a'",
            "/srv/a",
            True,
        ),
        (
            "    os.rename(a, b)\nPermissionError: Permission denied: 'a' -> '/srv/b'",
            "/srv/b",
            True,
        ),
        ("python3: can't open file '/srv/x.py': [Errno 13] Permission denied", "/srv/x.py", False),
        ("    sl = _multiprocessing.SemLock(\n[Errno 13] Permission denied", "/dev/shm", True),
        ("Error: EACCES: permission denied, open '/srv/a'\n at readFileSync", "/srv/a", False),
        ("Error: EACCES: permission denied, open '/srv/a'\n at writeFileSync", "/srv/a", True),
        ("/bin/sh: 1: cannot create /srv/out: Permission denied", "/srv/out", True),
        ("/bin/sh: 1: /opt/tool: Permission denied", "/opt/tool", False),
        ("./x.sh: line 3: /srv/a b: Permission denied", "/srv/a b", False),
        ("cat: /srv/../etc/write: Permission denied\r\n", "/etc/write", False),
        ("mkdir: cannot create directory ‘/srv/新’: Permission denied", "/srv/新", True),
        ("head: cannot open '/srv/a' for reading: Permission denied", "/srv/a", False),
        ("Fatal: open /srv/repo/config: permission denied", "/srv/repo/config", False),
        ("/opt/tool: Permission denied", "/opt/tool", False),
        ("tar: /srv/a b: Cannot open: Permission denied", "/srv/a b", False),
        ("tar (child): /srv/a.tgz: Cannot open: Permission denied", "/srv/a.tgz", False),
        ("cat: in.txt: Permission denied", "in.txt", False),
        ("/bin/sh: 1: cannot create out: Permission denied", "out", True),
        ("cat: /a: Permission denied\ncat: ../b: Permission denied\nbye", "../b", False),
    ],
)
def test_the_last_denied_path_is_found(log, path, writes):
    assert last_denial(log) == Denial(path=path, writes=writes)


@pytest.mark.parametrize(
    "log",
    [
        "",
        "git@example.org: Permission denied (publickey).",
        "ping: socket: Permission denied",
        "cat: /srv/\x1b[2J: Permission denied",
        f"cat: /{'a' * 1000}: Permission denied",
    ],
)
def test_other_words_name_no_path(log):
    assert last_denial(log) is None
