"""Fetches a subscription's files into a scratch folder, by git or by a plain download.

Nothing is checked out, so no link, hook or filter of a repository ever exists on this machine.
"""

import os
import re
import shlex
import subprocess
from collections.abc import Callable
from hashlib import sha256
from http import HTTPStatus
from typing import NamedTuple

from ql3.deployment import memory_files
from ql3.deployment.script_files import MAX_SIZE
from ql3.model.errors import Invalid, Ql3Error
from ql3.model.messages import Message
from ql3.model.units import format_size
from ql3.scripts.subscriptions import blobs
from ql3.scripts.subscriptions.blobs import Blob
from ql3.scripts.subscriptions.line import PullCommand, Secrets

_STALL_SECONDS = 60
"""How long a server may send nothing."""
_CHUNK_BYTES = 64 << 10
_NEEDS_WHOLE_HISTORY = "does not support shallow"
"""What git says of a server without `--depth`, such as one that hands out plain files."""

# printf is built into the shell, so neither value is ever on a command line.
_CREDENTIAL_HELPER = (
    r"!answer() { printf 'username=%s\npassword=%s\n' "
    '"$QL3_GIT_NAME" "$QL3_GIT_PASSWORD"; }; answer'
)
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype\s+)?html", re.IGNORECASE)
_QUERY_OR_LOGIN = re.compile(r"[?][^ ]+|//[^ ]+@")


class Fetched(NamedTuple):
    """The files of one fetch."""

    origin: str
    """The commit, or the digest of a single file."""
    files: dict[str, str]
    """Each file's place in the scratch folder, by its path among the scripts."""
    clone: str | None = None
    """The bare clone in the scratch folder, unless this is a single file."""


def fetch(
    line: PullCommand,
    secrets: Secrets,
    *,
    folder: str,
    is_wanted: Callable[[str], bool],
    scratch: str,
) -> Fetched:
    """Fetch the wanted files into `scratch`. `is_wanted` gets their paths in the repository."""
    if line.single_file:
        content = _download(line, secrets)
        scratch_path = f"{scratch}/file"
        with open(scratch_path, "wb") as file:
            file.write(content)
        return Fetched(origin=f"sha256:{sha256(content).hexdigest()}", files={folder: scratch_path})
    clone = f"{scratch}/clone"
    _clone(line, secrets, clone=clone, known_hosts=f"{os.path.dirname(scratch)}/known_hosts")
    commit = blobs.commit_of(clone)
    files = _extract(_wanted_blobs(clone, is_wanted), clone=clone, folder=folder, scratch=scratch)
    return Fetched(origin=commit, files=files, clone=clone)


def _proxy_url(line: PullCommand, secrets: Secrets) -> str:
    """Return the proxy's address, with its login put back."""
    if secrets.proxy_login:
        return line.proxy.replace("://", f"://{secrets.proxy_login}@", 1)
    return line.proxy


def _download(line: PullCommand, secrets: Secrets) -> bytearray:
    """Return the content of a single file, refusing what cannot be a script."""
    # Only this job needs requests, which is slow to import.
    import requests

    url = f"{line.url}?{secrets.query}" if secrets.query else line.url
    proxies = dict.fromkeys(("http", "https"), _proxy_url(line, secrets)) if line.proxy else None
    content = bytearray()
    try:
        with requests.get(
            url, auth=_basic_login(secrets), proxies=proxies, timeout=_STALL_SECONDS, stream=True
        ) as response:
            if response.status_code != HTTPStatus.OK:
                raise Ql3Error(
                    "{url} answered {status}; check the address and the credentials",
                    url=line.url,
                    status=response.status_code,
                )
            for chunk in response.iter_content(_CHUNK_BYTES):
                content += chunk
                if len(content) > MAX_SIZE:
                    raise Invalid("{url} is over {size}", url=line.url, size=format_size(MAX_SIZE))
    except (requests.RequestException, ValueError) as error:
        raise Ql3Error(
            "{url} cannot be fetched: {cause}", url=line.url, cause=_redacted_cause(error)
        ) from None
    if not content.strip():
        raise Invalid("{url} is empty", url=line.url)
    if _WEB_PAGE.match(content):
        raise Invalid("{url} is a web page; give the address of the raw file", url=line.url)
    return content


def _basic_login(secrets: Secrets) -> tuple[str, str] | None:
    """Return the login in the form that requests sends as UTF-8.

    requests encodes a login as Latin-1, and servers read UTF-8.
    """
    if not secrets.username and not secrets.password:
        return None
    username = (secrets.username or "").encode().decode("latin-1")
    password = (secrets.password or "").encode().decode("latin-1")
    return username, password


def _redacted_cause(error: BaseException) -> str:
    """Return the text of the innermost error, without any query or login.

    The outer errors quote the request, and so its query. A redirect's may be signed too.
    """
    while error.__context__:
        error = error.__context__
    return _QUERY_OR_LOGIN.sub("…", str(error))


def _clone(line: PullCommand, secrets: Secrets, *, clone: str, known_hosts: str) -> None:
    """Make a bare clone of the branch's newest commit."""
    arguments = ["--quiet", "--bare", "--single-branch", "--template="]
    if line.branch:
        arguments.append(f"--branch={line.branch}")
    # git ignores --depth for a plain path.
    url = f"file://{line.url}" if line.url.startswith("/") else line.url
    arguments += ["--", url, clone]
    environment = _git_environment(line, secrets, known_hosts)
    process = _git_clone(["--depth=1", *arguments], environment)
    if process.returncode != 0 and _NEEDS_WHOLE_HISTORY in process.stderr:
        print(
            Message(
                "The server cannot send the newest commit alone, so the whole history is fetched."
            )
        )
        process = _git_clone(arguments, environment)
    print(process.stderr, end="")
    if process.returncode == 0:
        return
    if "QL3_SANDBOXED" in os.environ:
        _explain_sandbox(line, secrets)
    raise Ql3Error("{url} cannot be cloned; git gives the reason above", url=line.url)


def _git_clone(
    arguments: list[str], environment: dict[str, str]
) -> subprocess.CompletedProcess[str]:
    """Run `git clone`, and collect its messages."""
    try:
        return subprocess.run(
            ["git", "clone", *arguments],
            env=environment,
            stderr=subprocess.PIPE,
            errors="replace",
            check=False,
        )
    except FileNotFoundError:
        raise Ql3Error("git is not on the jobs' PATH; install it") from None


def _explain_sandbox(line: PullCommand, secrets: Secrets) -> None:
    """Print what a failed clone may have missed, since it would have found it outside."""
    if line.url.startswith(("/", "file:")):
        print(
            Message("A sandboxed pull reads a local repository only if its Task has --read for it.")
        )
    elif not line.url.startswith(("http", "git:")) and not secrets.ssh_key:
        print(
            Message(
                "A sandboxed pull cannot read the account's ~/.ssh. Give it a key with --ssh-key."
            )
        )


def _git_environment(line: PullCommand, secrets: Secrets, known_hosts: str) -> dict[str, str]:
    """Return the environment of a clone, which carries its settings and its secrets."""
    environment = dict(os.environ)
    environment.pop("GIT_SSL_NO_VERIFY", None)
    environment["LC_ALL"] = "C"  # One of git's messages is read, so none may be translated.
    environment["GIT_TERMINAL_PROMPT"] = "0"
    environment["GIT_SSH_COMMAND"] = _ssh_command(secrets, known_hosts)
    config = {
        "http.sslVerify": "true",
        "http.lowSpeedLimit": "1",
        "http.lowSpeedTime": str(_STALL_SECONDS),
    }
    if line.proxy and not line.url.startswith("http"):
        print(Message("The proxy is not used: it serves only http and https addresses."))
    elif line.proxy:
        config["http.proxy"] = _proxy_url(line, secrets)
    if secrets.username or secrets.password:
        # The login is for this host alone, wherever it redirects to.
        config["credential.helper"] = ""
        config[f"credential.{line.host()}.helper"] = _CREDENTIAL_HELPER
        environment["QL3_GIT_NAME"] = secrets.username or "git"
        environment["QL3_GIT_PASSWORD"] = secrets.password or ""
    environment["GIT_CONFIG_COUNT"] = str(len(config))
    for index, (name, value) in enumerate(config.items()):
        environment[f"GIT_CONFIG_KEY_{index}"] = name
        environment[f"GIT_CONFIG_VALUE_{index}"] = value
    return environment


def _ssh_command(secrets: Secrets, known_hosts: str) -> str:
    """Return the ssh command for git. A key stays in memory, so no crash leaves it on a disk."""
    command = [
        "ssh",
        "-oBatchMode=yes",
        "-oStrictHostKeyChecking=accept-new",
        f'-oUserKnownHostsFile="{known_hosts}"',
    ]
    if secrets.ssh_key:
        descriptor = memory_files.create("key")
        os.fchmod(descriptor, 0o600)
        os.write(descriptor, secrets.ssh_key.replace("\r\n", "\n").strip().encode() + b"\n")
        command += ["-oIdentitiesOnly=yes", "-i", f"/proc/{os.getpid()}/fd/{descriptor}"]
    return shlex.join(command)


def _wanted_blobs(clone: str, is_wanted: Callable[[str], bool]) -> list[Blob]:
    """Return the wanted files that can be scripts, and print why any other is left out."""
    wanted = []
    for blob in blobs.listing(clone):
        if not is_wanted(blob.path):
            continue
        if blob.refusal:
            print(Message("Left out {problem}.", problem=blob.refusal))
        else:
            wanted.append(blob)
    if blobs.are_too_many(wanted):
        raise Invalid(
            "over {count:,} files or {size} match; narrow the whitelist",
            count=blobs.MAX_FILES,
            size=format_size(blobs.MAX_TOTAL),
        )
    return wanted


def _extract(wanted: list[Blob], *, clone: str, folder: str, scratch: str) -> dict[str, str]:
    """Write each blob to a numbered scratch file. Return those by their paths among the scripts."""
    files = {}
    for index, (blob, content) in enumerate(blobs.contents(clone, wanted)):
        path = f"{folder}/{blob.path}"
        files[path] = f"{scratch}/{index}"
        with open(files[path], "wb") as file:
            file.write(content)
    return files
