"""The job behind `ql repo` and `ql raw`: fetch everything, replace files, then sync the Tasks."""

import os
import re
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from hashlib import sha256
from http import HTTPStatus
from typing import Any, TypedDict

from ql3.importers.schedules import cleaned
from ql3.model.errors import Invalid, Ql3Error
from ql3.model.messages import Message
from ql3.model.tasks.command_text import SCRIPT_ENDINGS
from ql3.scripts.subscriptions import fetching, forwarders, headers, lacking, turns
from ql3.scripts.subscriptions.checkouts import Checkout
from ql3.scripts.subscriptions.copies import Copy, SingleFileCopy
from ql3.scripts.subscriptions.daily import daily_cron
from ql3.scripts.subscriptions.line import PullCommand, Secrets

CallApi = Callable[[str, object], Any]
"""Calls a method of QLAPI, under the job's credential."""

_DEFAULT_EXTENSIONS = "js mjs py pyc"


class _Script(TypedDict):
    """The JSON of a `members.Script`. That module is too heavy for a job to import."""

    path: str
    name: str | None
    cron: str | None
    basis: str


class _Selection:
    """Decides which files to take, by their paths in the repository."""

    def __init__(self, line: PullCommand, extensions: str) -> None:
        self._line = line
        self.endings = tuple(f".{extension}" for extension in re.findall(r"\w+", extensions))

    def is_script(self, path: str) -> bool:
        """Return whether a file is one of the subscription's scripts."""
        line = self._line
        if line.single_file:
            return True
        if line.blacklist and re.search(line.blacklist, path):
            return False
        return path.endswith(self.endings) and bool(re.search(line.whitelist, path))

    def is_wanted(self, path: str) -> bool:
        """Return whether a file is a script, or something that the scripts need."""
        dependencies = self._line.dependencies
        return self.is_script(path) or bool(dependencies and re.search(dependencies, path))


def run(words: list[str], root: str, environment: dict[str, str], call: CallApi) -> None:
    """Pull what the words after `ql` ask for into the scripts folder `root`."""
    line, secrets = _read_command(words, environment)
    folder = environment.get("QL3_SUBSCRIPTION_FOLDER") or line.folder()
    extensions = line.extensions or environment.get("RepoFileExtensions") or _DEFAULT_EXTENSIONS
    selection = _Selection(line, extensions)
    # This only asks for permission, since a pull that could not finish must not begin.
    _report(call, line, folder, scripts=None)

    if line.single_file:
        copy: Copy = SingleFileCopy(root, folder, partial(_ask, call))
    else:
        copy = Copy(root, folder)
    with copy:
        print(Message("Fetching {url} ...", url=line.url))
        origin, files, clone = fetching.fetch(
            line, secrets, folder=folder, is_wanted=selection.is_wanted, scratch=copy.scratch
        )
        paths = [path for path in files if selection.is_script(path.removeprefix(f"{folder}/"))]
        if not paths:
            raise Invalid(
                "no file ending in {endings} passes the whitelist and the blacklist",
                endings=" ".join(selection.endings),
            )
        print(Message("Scripts in {origin}: {count:,}.", origin=origin, count=len(paths)))

        default_cron = cleaned(environment.get("DefaultCronRule", ""))
        scripts = [
            _describe(path, scratch_path=files[path], default_cron=default_cron)
            for path in paths
            if path.endswith(SCRIPT_ENDINGS)
        ]
        # A single file has no checkout, and is replaced in one step anyway.
        checkout = Checkout(root, folder, clone) if clone else None
        if checkout:
            files |= forwarders.to_add(root, folder, copy, files)
        with ExitStack() as one_step:
            if checkout and (copy.is_outdated(files, line.remove) or checkout.is_outdated()):
                caller = environment.get("QL3_SCRIPT_LOCK")
                one_step.enter_context(turns.alone(root, folder, turns.Patience(), caller=caller))
                one_step.enter_context(copy.replacement)
                checkout.update(copy.replacement)
            copy.update(origin, files)
            _report(call, line, folder, scripts)
            if line.remove:
                copy.remove_others(files)
        for sentence in lacking.sentences(root, files, checkout):
            print(sentence)


def _read_command(words: list[str], environment: dict[str, str]) -> tuple[PullCommand, Secrets]:
    """Return the checked command and its secrets, completed from the job's environment."""
    line = PullCommand.from_words(
        words,
        default_add=environment.get("AutoAddCron", ""),
        default_remove=environment.get("AutoDelCron", ""),
    )
    line.proxy = line.proxy or environment.get("ProxyUrl", "")
    line, secrets = line.without_secrets()
    line.check()
    for name in Secrets.__struct_fields__:
        if f"sub_{name}" in environment:
            setattr(secrets, name, environment[f"sub_{name}"])
    return line, secrets


def _describe(path: str, *, scratch_path: str, default_cron: str | None) -> _Script:
    """Return the name and the schedule for a script's Task."""
    with open(scratch_path, "rb") as file:
        header = headers.read(os.path.basename(path), file.read())
    cron = header.cron
    if cron:
        basis = Message("from line {line}", line=header.line)
    elif header.line:
        basis = Message("since line {line} is no cron expression", line=header.line)
    elif default_cron:
        cron = default_cron
        basis = Message("by DefaultCronRule")
    else:
        # A time that follows from the path spreads the load as a random one would, and is the
        # same on every pull.
        cron = daily_cron(int.from_bytes(sha256(path.encode()).digest()[:4]))
        basis = Message("chosen for it, since it states none")
    return _Script(path=path, name=header.name, cron=cron, basis=basis)


def _report(call: CallApi, line: PullCommand, folder: str, scripts: list[_Script] | None) -> None:
    """Tell ql3 which scripts there are, and print what it did to their Tasks."""
    pulled = {"folder": folder, "scripts": scripts, "add": line.add, "remove": line.remove}
    for sentence in _ask(call, "pulled", pulled):
        print(sentence)


def _ask(call: CallApi, method: str, argument: object) -> Any:
    """Return the data of the agent's answer, or raise its refusal."""
    answer = call(method, argument)
    if answer["code"] in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        raise Ql3Error(
            "{problem}. A pull works only in a Task with the option --pull, and acts for whoever "
            "last changed that Task. To take it over, change something with "
            "`ql3 subscription edit` or `ql3 task edit`",
            problem=answer["message"],
        )
    if answer["code"] != HTTPStatus.OK:
        raise Ql3Error("{problem}", problem=answer["message"])
    return answer.get("data")
