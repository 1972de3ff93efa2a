"""Moving a 2.x installation in: its rows through the adoption, and its files through the scripts' operations."""

from collections.abc import Callable

from ql3.admin import adoptions, scripts
from ql3.admin.adoptions import Choices, Report
from ql3.client import Client
from ql3.deployment.folder import CONFIG
from ql3.model.adoption import Source
from ql3.model.errors import NotFound
from ql3.qinglong import crons
from ql3.qinglong.installation import Installation


def notes_on_files(installation: Installation) -> list[str]:
    names, notes = installation.files.keys(), []
    if not any(not name.startswith(f"{CONFIG}/") for name in names):
        notes.append("It holds no scripts. Export again with `scripts` ticked, or give the data folder.")
    if f"{CONFIG}/config.sh" not in names:
        notes.append("It holds no config.sh. Export again with `config` ticked, or give the data folder.")
    if own := sorted(names & {"notify.py", "sendNotify.js"}):
        notes.append(
            f"Your {' and '.join(own)} win over ql3's. Delete them to reach ql3's channels without their packages."
        )
    return notes


def adopt(
    client: Client, source: Source, choices: Choices, files: dict[str, str], progress: Callable[[], None] = lambda: None
) -> Report:
    """Files go first, so that no Task is published without its script. None is ever overwritten."""
    copied = kept = 0
    if files and client.call(adoptions.survey, adoptions.Survey(source=Source(name=f"{source.name} files"))).first_time:
        for name, path in files.items():
            with open(path, "rb") as file:
                content = file.read()
            if configures := name.startswith(f"{CONFIG}/"):
                content = _relocated(content) if name.endswith(".sh") else content
            try:
                kept += client.call(scripts.read, scripts.ReadScript(path=name)).content != content
            except NotFound:
                client.call(scripts.save, scripts.SaveScript(path=name, content=content, private=configures))
                copied += 1
            progress()
        client.call(adoptions.apply, adoptions.Adopt(source=Source(name=f"{source.name} files")))
    report = client.call(adoptions.apply, adoptions.Adopt(source=source, choices=choices))
    if copied or kept:
        report.notes.append(
            f"Copied {copied:,} files." + f" Kept {kept:,} that exist here with other content." * bool(kept)
        )
    return report


def _relocated(content: bytes) -> bytes:
    return crons.relocate(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")
