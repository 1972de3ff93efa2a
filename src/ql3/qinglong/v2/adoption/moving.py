"""Moving a 2.x installation in: its rows through the adoption, and its files through the scripts' operations."""

from collections.abc import Callable, Iterable

from ql3.client.base import Client
from ql3.deployment.folder import CONFIG
from ql3.importers.adopting import carry_out
from ql3.model.adoption import Source
from ql3.model.errors import NotFound
from ql3.operations.tasks import adoptions
from ql3.operations.tasks.adoptions import Choices, Report
from ql3.qinglong.v2 import crons
from ql3.qinglong.v2.adoption.installation import Installation
from ql3.scripts import files as scripts


def move(
    client: Client,
    found: Installation,
    source: Source,
    choices: Choices,
    *,
    publish: bool,
    progress: Callable[[], None] = lambda: None,
) -> Report:
    """Files go first, so that no Task is published without its script."""
    source.notes += _warnings(found.files)
    files = Source(name=f"{source.name} files")
    if (
        publish
        and found.files
        and client.call(adoptions.survey, adoptions.Survey(source=files)).first_time
    ):
        source.notes.append(_copy(client, found.files, progress))
        carry_out(
            client, files, Choices(), publish=True
        )  # Once only: a script that was deleted here stays so.
    return carry_out(client, source, choices, publish=publish)


def limit_note(concurrency: int) -> str:
    return f"QingLong ran {concurrency} tasks at once; here that is the setting concurrency."


def _warnings(names: Iterable[str]) -> list[str]:
    names, notes = set(names), []
    if all(name.startswith(f"{CONFIG}/") for name in names):
        notes.append(
            "It holds no scripts. Export again with `scripts` ticked, or give the data folder."
        )
    if f"{CONFIG}/config.sh" not in names:
        notes.append(
            "It holds no config.sh. Export again with `config` ticked, or give the data folder."
        )
    if own := sorted(names & {"notify.py", "sendNotify.js"}):
        notes.append(
            f"Your own {' and '.join(own)} will be used. Delete those copies to reach ql3's channels instead."
        )
    return notes


def _copy(client: Client, files: dict[str, str], progress: Callable[[], None]) -> str:
    """No file is ever overwritten."""
    copied = kept = 0
    for name, path in files.items():
        with open(path, "rb") as file:
            content = file.read()
        if (configures := name.startswith(f"{CONFIG}/")) and name.endswith(".sh"):
            content = crons.relocate(content.decode(errors="surrogateescape")).encode(
                errors="surrogateescape"
            )
        try:
            kept += client.call(scripts.read, scripts.ReadScript(path=name)).content != content
        except NotFound:
            client.call(
                scripts.save, scripts.SaveScript(path=name, content=content, private=configures)
            )
            copied += 1
        progress()
    return (
        f"Copied {copied:,} files."
        + f" Kept {kept:,} that exist here with other content." * bool(kept)
    )
