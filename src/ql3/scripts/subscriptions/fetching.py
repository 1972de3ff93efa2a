"""Fetching a subscription's files. Nothing is checked out, so no link, hook or filter of a repository ever exists."""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from hashlib import sha256
from typing import NamedTuple

from ql3.deployment import memory_files
from ql3.deployment.script_files import MAX_SIZE
from ql3.model.errors import Invalid, Ql3Error
from ql3.model.units import format_size
from ql3.scripts.subscriptions.line import PullCommand, Secrets

MAX_FILES = 10_000
MAX_TOTAL = 512 << 20
_PATIENCE = 60
# printf is built into the shell, so neither value is ever on a command line.
_HELPER = """!answer() { printf 'username=%s\\npassword=%s\\n' "$QL3_GIT_NAME" "$QL3_GIT_PASSWORD"; }; answer"""


class Fetched(NamedTuple):
    origin: str
    files: dict[str, str]
    """Where each is held meanwhile, by its path among the scripts."""


def fetch(
    line: PullCommand, secrets: Secrets, folder: str, wanted: Callable[[str], bool], scratch: str
) -> Fetched:
    if line.single_file:
        return _download(line, secrets, folder, scratch)
    with tempfile.TemporaryDirectory(dir=scratch) as clone:
        _clone(line, secrets, clone, f"{os.path.dirname(scratch)}/known_hosts")
        return Fetched(
            _git(clone, "rev-parse", "HEAD").decode().strip(),
            _extract(clone, folder, wanted, scratch),
        )


def _proxy(line: PullCommand, secrets: Secrets) -> str:
    return (
        line.proxy.replace("://", f"://{secrets.proxy_login}@", 1)
        if secrets.proxy_login
        else line.proxy
    )


def _download(line: PullCommand, secrets: Secrets, name: str, scratch: str) -> Fetched:
    import requests

    url, content = line.url + f"?{secrets.query}" * bool(secrets.query), bytearray()
    # requests sends a login as Latin-1, and servers read UTF-8.
    user, password = (
        (each or "").encode().decode("latin-1") for each in (secrets.username, secrets.password)
    )
    login = (user, password) if user or password else None
    proxies = dict.fromkeys(("http", "https"), _proxy(line, secrets)) if line.proxy else None
    try:
        with requests.get(url, auth=login, proxies=proxies, timeout=_PATIENCE, stream=True) as got:
            if got.status_code != 200:
                raise Ql3Error(
                    f"{line.url} answered {got.status_code}; check the address and the credentials"
                )
            for chunk in got.iter_content(1 << 16):
                content += chunk
                if len(content) > MAX_SIZE:
                    raise Invalid(f"{line.url} is over {format_size(MAX_SIZE)}")
    except (requests.RequestException, ValueError) as error:
        # The outer errors quote the request, and so its query. A redirect's may be signed too.
        cause: BaseException = error
        while cause.__context__:
            cause = cause.__context__
        raise Ql3Error(
            f"{line.url} cannot be fetched: {re.sub(r'[?][^ ]+|//[^ ]+@', '…', str(cause))}"
        ) from None
    if not content.strip():
        raise Invalid(f"{line.url} is empty")
    if re.match(rb"(\xef\xbb\xbf)?\s*<(!doctype\s+)?html", content, re.I):
        raise Invalid(f"{line.url} is a web page; give the address of the raw file")
    with open(held := f"{scratch}/file", "wb") as file:
        file.write(content)
    return Fetched(f"sha256:{sha256(content).hexdigest()}", {name: held})


def _clone(line: PullCommand, secrets: Secrets, clone: str, known_hosts: str) -> None:
    config = {
        "http.sslVerify": "true",
        "http.lowSpeedLimit": "1",
        "http.lowSpeedTime": str(_PATIENCE),
    }
    environment = {name: value for name, value in os.environ.items() if name != "GIT_SSL_NO_VERIFY"}
    if line.proxy and not line.url.startswith("http"):
        print("The proxy is not used: it serves only http and https addresses.")
    elif line.proxy:
        config["http.proxy"] = _proxy(line, secrets)
    if secrets.username or secrets.password:  # For this host alone, wherever it redirects to.
        config |= {"credential.helper": "", f"credential.{line.host()}.helper": _HELPER}
        environment |= {
            "QL3_GIT_NAME": secrets.username or "git",
            "QL3_GIT_PASSWORD": secrets.password or "",
        }
    ssh = [
        "ssh",
        "-oBatchMode=yes",
        "-oStrictHostKeyChecking=accept-new",
        f'-oUserKnownHostsFile="{known_hosts}"',
    ]
    if secrets.ssh_key:  # In memory, so that no crash leaves it on a disk.
        os.fchmod(key := memory_files.create("key"), 0o600)
        os.write(key, secrets.ssh_key.replace("\r\n", "\n").strip().encode() + b"\n")
        ssh += ["-oIdentitiesOnly=yes", "-i", f"/proc/{os.getpid()}/fd/{key}"]
    for index, (name, value) in enumerate(config.items()):
        environment |= {f"GIT_CONFIG_KEY_{index}": name, f"GIT_CONFIG_VALUE_{index}": value}
    environment |= {
        "GIT_CONFIG_COUNT": str(len(config)),
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_SSH_COMMAND": shlex.join(ssh),
    }
    url, branch = (
        "file://" * line.url.startswith("/") + line.url,
        [f"--branch={line.branch}"] * bool(line.branch),
    )
    command = [
        "git",
        "clone",
        "--quiet",
        "--bare",
        "--depth=1",
        "--template=",
        *branch,
        "--",
        url,
        clone,
    ]
    try:
        failed = subprocess.run(command, env=environment, check=False).returncode
    except FileNotFoundError:
        raise Ql3Error("git is not on the jobs' PATH; install it") from None
    if failed:
        raise Ql3Error(
            f"{line.url} cannot be cloned; check the address, the branch and the credentials"
        )


def _git(clone: str, *arguments: str) -> bytes:
    done = subprocess.run(["git", "--git-dir", clone, *arguments], capture_output=True, check=False)
    if done.returncode:
        raise Invalid("the repository has no commit on that branch; name one that has")
    return done.stdout


def _extract(
    clone: str, folder: str, wanted: Callable[[str], bool], scratch: str
) -> dict[str, str]:
    blobs: dict[str, tuple[bytes, int]] = {}
    for entry in _git(clone, "ls-tree", "-r", "-l", "-z", "HEAD").split(b"\0")[:-1]:
        facts, _, raw_path = entry.partition(b"\t")
        (mode, _, blob, size), path = facts.split(), raw_path.decode(errors="surrogateescape")
        if not wanted(path):
            continue
        if not mode.startswith(b"100"):
            print(f"Left out {path!a}: it is a link or a submodule.")
        elif (
            not path.isprintable()
            or len(raw_path) > 900
            or re.search(r"(^|/)(\.{0,2}|\.git|\.ql3[^/]*)(/|$)", path)
        ):
            print(f"Left out {path!a}: no script can have that name.")
        elif int(size) > MAX_SIZE:
            print(f"Left out {path}: it is over {format_size(MAX_SIZE)}.")
        else:
            blobs[f"{folder}/{path}"] = blob, int(size)
    if len(blobs) > MAX_FILES or sum(size for _, size in blobs.values()) > MAX_TOTAL:
        raise Invalid(
            f"over {MAX_FILES:,} files or {format_size(MAX_TOTAL)} match; narrow the whitelist"
        )
    files, pipe = {path: f"{scratch}/{index}" for index, path in enumerate(blobs)}, subprocess.PIPE
    with subprocess.Popen(
        ["git", "--git-dir", clone, "cat-file", "--batch"], stdin=pipe, stdout=pipe
    ) as reader:
        assert reader.stdin and reader.stdout
        for path, (blob, length) in blobs.items():
            os.write(reader.stdin.fileno(), blob + b"\n")
            reader.stdout.readline()
            if len(content := reader.stdout.read(length + 1)) <= length:
                raise Ql3Error(f"git could not read {path}")
            with open(files[path], "wb") as file:
                file.write(content[:-1])
    return files
