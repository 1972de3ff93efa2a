"""The folders among the scripts that a Task uses. Each is a unit of trust."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence

from ql3.model.tasks.command_text import SCRIPT_ENDINGS, SINGLE_FILE_PREFIX, pull_folder
from ql3.model.tasks.commands import (
    MAX_SANDBOX_PATHS,
    WORK,
    Argv,
    Command,
    Public,
    Shell,
    is_folder_name,
)
from ql3.model.tasks.working_directory import TOP

_QINGLONG_PATHS = ("/ql/data/scripts", "/ql/scripts", "$dir_scripts", "${dir_scripts}")
"""What a QingLong job may call the scripts."""
_HOOKS = ("task_before", "task_after")
_SEPARATORS = frozenset(";&|()\n")
_NEEDS_LEXER = re.compile(r"""['"\\;&|()<>#\n]""")
_EXPANDED_BY_SHELL = re.compile(r"[$*?`]")
_MAX_NESTED_SHELLS = 2


def default_folders(command: Command, scripts_paths: Sequence[str]) -> list[str]:
    """Return the folders that a Task gets if it states none."""
    if command.subscription:
        return [command.subscription.folder]
    if command.packages:
        return []
    names = named_folders(command, scripts_paths)
    folders = sorted(
        name for name in names if is_folder_name(name) and not _EXPANDED_BY_SHELL.search(name)
    )
    starts_at_top = command.scripts_folder == TOP or (
        command.qinglong and not command.working_directory
    )
    return [TOP] if starts_at_top and not folders else folders[:MAX_SANDBOX_PATHS]


def named_folders(command: Command, scripts_paths: Sequence[str]) -> set[str]:
    """Return the names at the top of the scripts that a command's text leads to."""
    if not (command.qinglong or command.scripts_folder or _may_name(command, scripts_paths)):
        return set()
    return _read(command, scripts_paths).names


def named_paths(command: Command, scripts_paths: Sequence[str]) -> set[str]:
    """Return the files and folders among the scripts that a command's text leads to."""
    paths = _read(command, scripts_paths).paths
    return paths | {command.subscription.folder} if command.subscription else paths


def _read(command: Command, scripts_paths: Sequence[str]) -> "_Reader":
    """Return a reader that has read a command and its hooks."""
    reader = _Reader(command, scripts_paths)
    if isinstance(command.command, Argv):
        reader.read_words(command.command.argv)
    else:
        reader.read_line(command.command.command)
    if command.qinglong:
        for entry in command.environment or ():
            if isinstance(entry, Public) and entry.name == "work_dir":
                reader.read_work_dir(entry.value)
            elif isinstance(entry, Public) and entry.name in _HOOKS:
                reader.read_line(entry.value)
    return reader


def names_script(line: str) -> bool:
    """Return whether a shell line would name a script, if it started at the top of the scripts."""
    command = Command(command=Shell(command=line), scripts_folder=TOP)
    return bool(named_folders(command, scripts_paths=()))


def local_sources(command: Command) -> list[str]:
    """Return the paths on this machine that a Task pulls from."""
    if not command.pull:
        return []
    program = command.command
    commands = [program.argv] if isinstance(program, Argv) else _simple_commands(program.command)
    paths = set()
    for words in commands:
        match _after_ql(words):
            case ["repo", url, *_] if url.startswith(("/", "file:///")):
                paths.add(posixpath.normpath("/" + url.removeprefix("file://").lstrip("/")))
    return sorted(paths)


def folder_of_file(path: str) -> str:
    """Return the folder that a file belongs to, given its path among the scripts."""
    name, slash, _ = path.partition("/")
    if name == WORK:
        return TOP
    return name if slash or name.startswith(SINGLE_FILE_PREFIX) else TOP


def _may_name(command: Command, scripts_paths: Sequence[str]) -> bool:
    """Return whether a plain command is worth reading. Few are, and a manifest may hold many."""
    text = " ".join([*command.command.argv, command.working_directory or ""])
    for path in scripts_paths:
        _, _, name = path.rpartition("/")
        if name in text:
            return True
    return False


class _Reader:
    """Follows a command's words as a shell would, and collects what they name."""

    def __init__(self, command: Command, scripts_paths: Sequence[str]) -> None:
        self.names: set[str] = set()
        """The folders at the top of the scripts."""
        self.paths: set[str] = set()
        self._qinglong = command.qinglong
        self._tops = [*scripts_paths]
        if command.qinglong or not scripts_paths:
            self._tops += _QINGLONG_PATHS
        self._top = self._tops[0]
        self._directory = "~"
        if command.working_directory:
            self._enter(command.working_directory)
        elif command.scripts_folder or command.qinglong:
            self._enter(f"{self._top}/{command.scripts_folder or TOP}")

    def read_line(self, line: str, depth: int = 0) -> None:
        """Read a line for a shell."""
        for words in _simple_commands(line):
            self.read_words(words, depth)

    def read_words(self, words: list[str], depth: int = 0) -> None:
        """Read a program and its arguments."""
        if self._qinglong and (pulled := _pulled_folder(words)):
            self.names.add(pulled)
            return
        directory = self._directory
        previous = ""
        for word in words:
            if previous == "cd":
                self._enter(word)
            elif previous == "-c" and depth < _MAX_NESTED_SHELLS:
                self.read_line(word, depth + 1)
            elif word == "task" and self._qinglong:
                directory = self._top  # It finds a script from the top, wherever it starts.
            elif previous == "task" and self._qinglong and "/" in word:
                self._add_file(word, directory)  # A program's name needs no ending.
            else:
                self._read_argument(word, directory)
            previous = word

    def read_work_dir(self, folder: str) -> None:
        """Read the folder that `task` moves to."""
        if folder and self._among_scripts(folder, self._top) == TOP:
            self.names.add(TOP)
        self._add_folder(folder, self._top)

    def _enter(self, folder: str) -> None:
        self._add_folder(folder, self._directory)
        self._directory = self._resolve(folder, self._directory)

    def _add_folder(self, folder: str, directory: str) -> None:
        path = self._among_scripts(folder, directory)
        if path and path != TOP:
            self.names.add(folder_of_file(f"{path}/"))
            self.paths.add(path)

    def _read_argument(self, word: str, directory: str) -> None:
        if "://" in word:
            return
        if self._among_scripts(TOP, directory) and not word.startswith(("/", "~", "$")):
            # From here any word would lead among the scripts, so it has to look like one.
            is_script = word.endswith(SCRIPT_ENDINGS) or word.startswith("./")
            if is_script and not word.startswith("-"):
                self._add_file(word, directory)
                return
            directory = "/"
        _, _, value = word.rpartition("=")
        if "/" in value:
            self._add_file(value, directory)

    def _add_file(self, word: str, directory: str) -> None:
        path = self._among_scripts(word, directory)
        if not path or path == TOP:
            return
        is_folder = word.endswith("/") or not ("." in path or word.startswith("./"))
        self.names.add(folder_of_file(f"{path}/" if is_folder else path))
        self.paths.add(path)

    def _among_scripts(self, word: str, directory: str) -> str | None:
        """Return where a word leads among the scripts, or None if it leads elsewhere."""
        path = self._resolve(word, directory)
        for top in self._tops:
            if path == top:
                return TOP
            if path.startswith(f"{top}/"):
                return path.removeprefix(f"{top}/")
        return None

    @staticmethod
    def _resolve(word: str, directory: str) -> str:
        is_full = word.startswith(("/", "~", "$"))
        return posixpath.normpath(word if is_full else f"{directory}/{word}")


def _simple_commands(line: str) -> Iterator[list[str]]:
    """Yield the words of each command in a line."""
    if not _NEEDS_LEXER.search(line):
        yield line.split()
        return
    lexer = shlex.shlex(line.replace("\\\n", ""), posix=True, punctuation_chars=";&|()<>\n")
    lexer.whitespace = " \t\r"
    lexer.whitespace_split = True
    lexer.commenters = ""  # shlex would start a comment inside a word too.
    try:
        tokens = list(lexer)
    except ValueError:
        tokens = line.split()
    words: list[str] = []
    in_comment = False
    for token in tokens:
        if token and _SEPARATORS.issuperset(token):
            yield words
            words = []
            in_comment = in_comment and "\n" not in token
        elif token == "#" or in_comment:
            in_comment = True
        else:
            words.append(token)
    yield words


def _after_ql(words: list[str]) -> list[str]:
    return words[words.index("ql") + 1 :] if "ql" in words else []


def _pulled_folder(words: list[str]) -> str | None:
    """Return the folder that a command fills, if it is `ql repo` or `ql raw`."""
    match _after_ql(words):
        case ["raw", url, *_]:
            return pull_folder(url, single_file=True)
        case ["repo", url, _, _, _, branch, *_]:
            return pull_folder(url, branch=branch)
        case ["repo", url, *_]:
            return pull_folder(url)
    return None
