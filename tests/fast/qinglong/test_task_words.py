"""Which commands are taken for QingLong's `task`, and the folders that they get."""

import pytest

from ql3.model.tasks.command_text import calls_task
from ql3.model.tasks.commands import Command, Shell
from ql3.model.tasks.folders import default_folders


def test_a_common_program_or_a_path_means_qinglongs_task():
    for words in ("curl -s x", "-l -m 5m python3.12 -V", "-m5m pnpm i", "./tool", "/opt/tool x"):
        assert calls_task(f"task {words}"), words
    assert calls_task(["task", "node", "-v"])


def test_taskwarrior_and_taskfile_keep_their_commands():
    for words in (
        "",
        "sync",
        "shell",
        "rc:/a/b next",
        "/milk/ list",
        "-d /srv/app build",
        "add git",
    ):
        assert not calls_task(f"task {words}"), words


@pytest.mark.parametrize(
    ("program", "folder"),
    [("tools/run", "tools"), ("/ql/data/scripts/a/b/run", "a"), ("./run", "."), ("/bin/date", ".")],
)
def test_a_program_among_the_scripts_gets_its_folder(program, folder):
    command = Command(command=Shell(command=f"task {program}"), qinglong=True)
    assert default_folders(command, ["/srv/scripts"]) == [folder]
