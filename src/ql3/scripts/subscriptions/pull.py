"""The job behind `ql repo` and `ql raw`: fetch everything, then replace files, then bring the Tasks in line."""

import os
import re
from collections.abc import Callable
from hashlib import sha256
from typing import Any

from ql3.importers.schedules import cleaned
from ql3.model.errors import Invalid, Ql3Error
from ql3.model.tasks.options import SCRIPT_ENDINGS
from ql3.scripts.subscriptions import fetching, headers
from ql3.scripts.subscriptions.copies import Copy
from ql3.scripts.subscriptions.line import PullCommand, Secrets

CallApi = Callable[[str, object], Any]
"""Calls a method of QLAPI, under the job's credential."""

_EXTENSIONS = "js mjs py pyc"


def run(words: list[str], root: str, environment: dict[str, str], call: CallApi) -> None:
    stated = PullCommand.of_words(
        words, environment.get("AutoAddCron", ""), environment.get("AutoDelCron", "")
    )
    stated.proxy = stated.proxy or environment.get("ProxyUrl", "")
    line, secrets = stated.without_secrets()
    line.check()
    for name in Secrets.__struct_fields__:
        setattr(secrets, name, environment.get(f"sub_{name}", getattr(secrets, name)))
    folder = environment.get("sub_folder") or line.folder()
    _tell_ql3(call, folder, None, line)  # A pull that could not finish must not begin.
    extensions = line.extensions or environment.get("RepoFileExtensions") or _EXTENSIONS
    endings = tuple(f".{each}" for each in re.findall(r"\w+", extensions))

    def is_script(path: str) -> bool:
        listed = re.search(line.whitelist, path) and not (
            line.blacklist and re.search(line.blacklist, path)
        )
        return line.single_file or (path.endswith(endings) and bool(listed))

    def is_wanted(path: str) -> bool:
        return is_script(path) or bool(line.dependencies and re.search(line.dependencies, path))

    with Copy(root, folder) as copy:
        print(f"Fetching {line.url}")
        origin, files = fetching.fetch(line, secrets, folder, is_wanted, copy.scratch)
        paths = [path for path in files if is_script(path.removeprefix(f"{folder}/"))]
        if not paths:
            raise Invalid(
                f"no file ending in {' '.join(endings)} passes the whitelist and the blacklist"
            )
        print(f"Scripts in {origin}: {len(paths):,}.")
        copy.update(origin, files)
        default = cleaned(environment.get("DefaultCronRule", ""))
        runnable = [path for path in paths if path.endswith(SCRIPT_ENDINGS)]
        _tell_ql3(call, folder, [_describe(path, files[path], default) for path in runnable], line)
        if line.remove:
            copy.remove_others(files)


def _describe(path: str, held: str, default: str | None) -> dict[str, str | None]:
    with open(held, "rb") as file:
        name, cron, number = headers.read(os.path.basename(path), file.read())
    if number:
        basis = f"from line {number}" if cron else f"since line {number} is no cron expression"
    else:  # A time that follows from the path spreads the load as a random one would, and is the same on every pull.
        minutes = int.from_bytes(sha256(path.encode()).digest()[:4]) % 1440
        cron = default or f"{minutes % 60} {minutes // 60} * * *"
        basis = "by DefaultCronRule" if default else "chosen for it, since it states none"
    return {"path": path, "name": name, "cron": cron, "basis": basis}


def _tell_ql3(
    call: CallApi, folder: str, found: list[dict[str, str | None]] | None, line: PullCommand
) -> None:
    answer = call(
        "pulled", {"folder": folder, "scripts": found, "add": line.add, "remove": line.remove}
    )
    if answer["code"] in (401, 403):
        raise Ql3Error(
            f"{answer['message']}. A pull works only at the start of a Task's command, and acts for whoever "
            "last changed that Task. To take it over, change something with `ql3 subscription edit` or `ql3 task edit`"
        )
    if answer["code"] != 200:
        raise Ql3Error(answer["message"])
    for sentence in answer["data"]:
        print(sentence)
