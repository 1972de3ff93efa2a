"""The job behind `ql repo` and `ql raw`: fetch everything, then replace files, then bring the Tasks in line."""

import fcntl
import os
import re
import shutil
from contextlib import suppress
from hashlib import sha256

import msgspec

from ql3.deployment import scripts
from ql3.deployment.folder import PULLS
from ql3.model.errors import Conflict, Invalid, NotFound, Ql3Error
from ql3.model.options import SCRIPT_ENDINGS
from ql3.qinglong.runtime.lib import ql3_api
from ql3.qinglong.subscriptions import fetching, headers
from ql3.qinglong.subscriptions.line import Line, Secrets
from ql3.sources.schedules import cleaned

_EXTENSIONS = "js mjs py pyc"
_EDITED = ", edited here"


def run(words: list[str], root: str, environment: dict[str, str]) -> None:
    stated = Line.of_words(words, environment.get("AutoAddCron", ""), environment.get("AutoDelCron", ""))
    stated.proxy = stated.proxy or environment.get("ProxyUrl", "")
    line, secrets = stated.without_secrets()
    line.check()
    for name in Secrets.__struct_fields__:
        setattr(secrets, name, environment.get(f"sub_{name}", getattr(secrets, name)))
    folder = environment.get("sub_folder") or line.folder()
    _tell_ql3(folder, None, line)  # A pull that could not finish must not begin.
    extensions = line.extensions or environment.get("RepoFileExtensions") or _EXTENSIONS
    endings = tuple(f".{each}" for each in re.findall(r"\w+", extensions))

    def is_script(path: str) -> bool:
        listed = re.search(line.whitelist, path) and not (line.blacklist and re.search(line.blacklist, path))
        return line.single_file or (path.endswith(endings) and bool(listed))

    def is_wanted(path: str) -> bool:
        return is_script(path) or bool(line.dependencies and re.search(line.dependencies, path))

    with Copy(root, folder) as copy:
        print(f"Fetching {line.url}")
        origin, files = fetching.fetch(line, secrets, folder, is_wanted, copy.scratch)
        paths = [path for path in files if is_script(path.removeprefix(f"{folder}/"))]
        if not paths:
            raise Invalid(f"no file ending in {' '.join(endings)} passes the whitelist and the blacklist")
        print(f"Scripts in {origin}: {len(paths):,}.")
        copy.update(origin, files)
        default = cleaned(environment.get("DefaultCronRule", ""))
        runnable = [path for path in paths if path.endswith(SCRIPT_ENDINGS)]
        _tell_ql3(folder, [_describe(path, files[path], default) for path in runnable], line)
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


def _tell_ql3(folder: str, found: list[dict[str, str | None]] | None, line: Line) -> None:
    answer = ql3_api.call("pulled", {"folder": folder, "scripts": found, "add": line.add, "remove": line.remove})
    if answer["code"] in (401, 403):
        raise Ql3Error(
            f"{answer['message']}. A pull works only at the start of a Task's command, and acts for whoever "
            "last changed that Task. To take it over, change something with `ql3 subscription edit` or `ql3 task edit`"
        )
    if answer["code"] != 200:
        raise Ql3Error(answer["message"])
    for sentence in answer["data"]:
        print(sentence)


class Copy:
    """A subscription's files among the scripts. Pulls of one take turns.

    `written` holds the digests that pulls gave each file. A file with any other digest is the user's, and stays.
    """

    def __init__(self, root: str, folder: str) -> None:
        self._root, self._state = root, f"{PULLS}/{folder}"
        self.scratch = f"{root}/{self._state}/fetched"
        self._written: dict[str, list[str]] = {}
        self._origins: dict[str, str] = {}

    def __enter__(self) -> "Copy":
        os.makedirs(f"{self._root}/{self._state}", exist_ok=True)
        self._lock = os.open(f"{self._root}/{self._state}/lock", os.O_RDWR | os.O_CREAT, 0o644)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        shutil.rmtree(self.scratch, ignore_errors=True)
        os.mkdir(self.scratch, 0o700)
        with suppress(NotFound, msgspec.DecodeError):
            self._written = msgspec.json.decode(self._read(f"{self._state}/written.json"), type=dict[str, list[str]])
        with suppress(NotFound):
            lines = self._read(f"{self._state}/origins").decode(errors="replace").split("\n")
            self._origins = dict(line.partition("\t")[::2] for line in lines if line)
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        os.close(self._lock)

    def update(self, origin: str, files: dict[str, str]) -> None:
        wanted = {path: sha256(_content(held)).hexdigest() for path, held in files.items()}
        present = {path: self._digest(path) for path in files}
        differing = [path for path in files if present[path] != wanted[path]]
        edited = {path for path in differing if present[path] not in (None, *self._written.get(path, [present[path]]))}
        changed = [path for path in differing if path not in edited]
        unknown = [path for path in changed if present[path] and path not in self._written]
        for path in self._origins.keys() & self._written.keys():
            with suppress(Conflict, Invalid):
                if (present[path] if path in files else self._digest(path)) not in self._written[path]:
                    self._origins[path] = self._origins[path].removesuffix(_EDITED) + _EDITED
        if changed:
            # Until the last file is in place, a crash or a starting job may find either version.
            self._record({path: [*self._written.get(path, []), wanted[path]] for path in changed})
            self._mark(dict.fromkeys(changed, f"{origin}, or the pull before it"))
        for path in unknown:
            self._write(f"{self._state}/replaced/{path}", self._read(path))
        for path in changed:
            self._write(path, _content(files[path]))
        self._record({path: [wanted[path]] for path in files if path not in edited})
        self._mark({path: origin for path in files if path not in edited})
        print(f"Files written: {len(changed):,}." if changed else "No file has changed.")
        if unknown:
            print(f"{len(unknown):,} of them were here before any pull. Those copies are in {self._state}/replaced.")
        for path in sorted(edited):
            print(f"Kept {path}, which was edited here. Delete it to get the subscription's.")

    def remove_others(self, files: dict[str, str]) -> None:
        for path in sorted(self._written.keys() - files.keys()):
            with suppress(Conflict, Invalid):
                if (digest := self._digest(path)) in self._written[path]:
                    scripts.remove(self._root, path)
                    print(f"Deleted {path}.")
                elif digest:  # It is still the user's if the script comes back.
                    continue
            del self._written[path]
        self._record({})
        self._mark({})

    def _digest(self, path: str) -> str | None:
        try:
            return sha256(self._read(path)).hexdigest()
        except NotFound:
            return None

    def _record(self, digests: dict[str, list[str]]) -> None:
        self._written |= digests
        self._write(f"{self._state}/written.json", msgspec.json.encode(self._written))

    def _mark(self, origins: dict[str, str]) -> None:
        """`task` reads this, to tell the Run where its script came from. It takes a newer file for an edited one."""
        self._origins |= origins
        lines = (f"\n{path}\t{origin}" for path, origin in self._origins.items() if path in self._written)
        self._write(f"{self._state}/origins", "".join(lines).encode())

    def _read(self, path: str) -> bytes:
        return scripts.read(self._root, path)

    def _write(self, path: str, content: bytes) -> None:
        scripts.write(self._root, path, content)


def _content(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
