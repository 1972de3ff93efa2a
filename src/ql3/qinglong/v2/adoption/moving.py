"""Moving a 2.x installation in: its rows by adoption, and its files by the scripts' operations."""

from collections.abc import Callable, Collection
from hashlib import sha256

from ql3.client.base import Client
from ql3.deployment.folder import CONFIG, is_configuration
from ql3.importers.adopting import adopt_source
from ql3.model.adoption import Source
from ql3.model.messages import Message
from ql3.model.tasks import placement
from ql3.operations.tasks import adoptions
from ql3.operations.tasks.adoption_reports import Choices, FileStep, Report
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
    files = installation.files
    source.notes += _notes_on_files(files)
    source.files = {name: sha256(_content(name, path)).hexdigest() for name, path in files.items()}
    if not (publish and files):
        return adopt_source(client, source, choices, publish=publish)

    survey = client.call(adoptions.survey, adoptions.Survey(source=source, choices=choices))
    if survey.needs_node:
        raise placement.choice_needed()
    for step in survey.file_steps:
        _carry_out(client, step, files)
        progress()
    replaced = {step.path: step.seen_digest or "" for step in survey.file_steps}
    request = adoptions.Adopt(source=source, choices=choices, replaced_files=replaced)
    return client.call(adoptions.apply, request)


def limit_note(concurrency: int) -> Message:
    """Return the note that tells of an installation's concurrency limit."""
    return Message(
        "QingLong ran {count} tasks at once; here that is the setting concurrency.",
        count=concurrency,
    )


def _notes_on_files(names: Collection[str]) -> list[Message]:
    """Return notes on files that are missing, and on files that would stand in for ql3's."""
    notes = []
    if all(is_configuration(name) for name in names):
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


def _carry_out(client: Client, step: FileStep, files: dict[str, str]) -> None:
    if step.deletes:
        client.call(scripts.delete, scripts.DeleteScript(path=step.path))
        return
    request = scripts.SaveScript(
        path=step.path,
        content=_content(step.path, files[step.path]),
        expected_digest=step.seen_digest,
        private=is_configuration(step.path),
    )
    client.call(scripts.save, request)


def _content(name: str, path: str) -> bytes:
    """Return a file's bytes. In a shell file of the configuration, 2.x's folders become ql3's."""
    with open(path, "rb") as file:
        content = file.read()
    if is_configuration(name) and name.endswith(".sh"):
        text = content.decode(errors="surrogateescape")
        return crons.relocate(text).encode(errors="surrogateescape")
    return content
