"""Moving a 2.x installation in: its rows by adoption, and its files by the scripts' operations."""

from collections.abc import Callable, Collection

from ql3.client.base import Client
from ql3.deployment.folder import CONFIG
from ql3.importers.adopting import adopt_source
from ql3.model.adoption import Source
from ql3.model.errors import NotFound
from ql3.model.messages import Message
from ql3.operations.tasks import adoptions
from ql3.operations.tasks.adoption_reports import Choices, Report
from ql3.qinglong.v2 import crons
from ql3.qinglong.v2.adoption.installation import Installation
from ql3.scripts import files as scripts


def move(
    client: Client,
    installation: Installation,
    source: Source,
    choices: Choices,
    *,
    publish: bool,
    progress: Callable[[], None] = lambda: None,
) -> Report:
    """Adopt an installation, or without `publish` only report what adopting would do.

    Files go first, so that no Task is published without its script. `progress` is called after
    each file.
    """
    source.notes += _notes_on_files(installation.files)
    if publish and installation.files:
        # Adopting this empty Source records that the files were copied. They are copied only
        # once, so that a script which was deleted here does not come back.
        marker = Source(name=f"{source.name} files")
        if client.call(adoptions.survey, adoptions.Survey(source=marker)).first_time:
            source.notes.append(_copy_files(client, installation.files, progress))
            adopt_source(client, marker, Choices(), publish=True)
    return adopt_source(client, source, choices, publish=publish)


def limit_note(concurrency: int) -> Message:
    """Return the note that tells of an installation's concurrency limit."""
    return Message(
        "QingLong ran {count} tasks at once; here that is the setting concurrency.",
        count=concurrency,
    )


def _notes_on_files(names: Collection[str]) -> list[Message]:
    """Return notes on files that are missing, and on files that would stand in for ql3's."""
    notes = []
    if all(_is_configuration(name) for name in names):
        note = Message(
            "It holds no scripts. Export again with `scripts` ticked, or give the data folder."
        )
        notes.append(note)
    if f"{CONFIG}/config.sh" not in names:
        note = Message(
            "It holds no config.sh. Export again with `config` ticked, or give the data folder."
        )
        notes.append(note)
    modules = [name for name in ("notify.py", "sendNotify.js") if name in names]
    if len(modules) == 1:
        note = Message(
            "Your own {name} will be used. Delete those copies to reach ql3's channels instead.",
            name=modules[0],
        )
        notes.append(note)
    elif modules:
        note = Message(
            "Your own notify.py and sendNotify.js will be used. "
            "Delete those copies to reach ql3's channels instead."
        )
        notes.append(note)
    return notes


def _is_configuration(name: str) -> bool:
    return name.startswith(f"{CONFIG}/")


def _copy_files(client: Client, files: dict[str, str], progress: Callable[[], None]) -> Message:
    """Copy the files that do not exist here, and return a note that counts them."""
    copied = 0
    kept = 0
    for name, path in files.items():
        content = _content(name, path)
        try:
            existing = client.call(scripts.read, scripts.ReadScript(path=name))
        except NotFound:
            request = scripts.SaveScript(
                path=name, content=content, private=_is_configuration(name)
            )
            client.call(scripts.save, request)
            copied += 1
        else:
            if existing.content != content:
                kept += 1
        progress()
    if kept:
        return Message(
            "Copied {copied:,} files. Kept {kept:,} that exist here with other content.",
            copied=copied,
            kept=kept,
        )
    return Message("Copied {copied:,} files.", copied=copied)


def _content(name: str, path: str) -> bytes:
    """Return a file's bytes. In a shell file of the configuration, 2.x's folders become ql3's."""
    with open(path, "rb") as file:
        content = file.read()
    if _is_configuration(name) and name.endswith(".sh"):
        text = content.decode(errors="surrogateescape")
        return crons.relocate(text).encode(errors="surrogateescape")
    return content
