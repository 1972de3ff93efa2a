"""What to pull, as the line that script authors publish.

ql repo URL WHITELIST BLACKLIST DEPENDENCIES BRANCH EXTENSIONS PROXY ADD REMOVE
ql raw URL PROXY ADD REMOVE
"""

import io
import posixpath
import re
import shlex
from typing import Self
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace

from ql3.model.errors import Invalid
from ql3.model.fields import Record, check_size, clipped
from ql3.model.specs import TASK_BUDGET
from ql3.model.tasks.options import SCRIPT_ENDINGS

_WORDS = {
    "repo": (
        "url",
        "whitelist",
        "blacklist",
        "dependencies",
        "branch",
        "extensions",
        "proxy",
        "add",
        "remove",
    ),
    "raw": ("url", "proxy", "add", "remove"),
}
_REPOSITORY = r"(https?|ssh|git|file)://\S+|[\w.-]+@[\w.-]+:\S+|/.+"
_TYPESET_QUOTES = str.maketrans("“”‘’\xa0\u3000", "\"\"''  ")


class Secrets(Record, kw_only=True):
    """What must stay out of a Task's definition. Null keeps what is stored, and an empty text removes it."""

    username: str | None = None
    password: str | None = None
    ssh_key: str | None = None
    query: str | None = None
    """Of a file's URL, since a signed link has its signature there."""
    proxy_login: str | None = None


class PullCommand(Record, kw_only=True):
    url: str
    single_file: bool = False
    whitelist: str = ""
    blacklist: str = ""
    dependencies: str = ""
    """Files that are copied whatever the other two say, and get no Task for that."""
    branch: str = ""
    extensions: str = ""
    proxy: str = ""
    add: bool = True
    """Whether a new script gets a Task."""
    remove: bool = True
    """Whether a script that is gone is deleted, and its Task archived."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """A line as it is pasted, or a bare URL."""
        text = (
            re.sub(r"\\\r?\n", "", text.translate(_TYPESET_QUOTES))
            .strip("\ufeff \t\r\n`")
            .removeprefix("$ ")
        )
        if re.search(r"[\r\n][^\S\r\n]*ql\s", text, re.I):
            raise Invalid("that is more than one `ql` line; give each its own subscription")
        if len(words := _split(text)) == 1:
            return cls(
                url=words[0], single_file=words[0].partition("?")[0].endswith(SCRIPT_ENDINGS)
            )
        return cls.of_command(shlex.join([word.lower() for word in words[:2]] + words[2:]))

    @classmethod
    def of_command(cls, command: str) -> Self:
        words = _split(command)
        return cls.of_words(words[1:] if words[:1] == ["ql"] else [])

    @classmethod
    def of_words(cls, words: list[str], add: str = "", remove: str = "") -> Self:
        names = _WORDS.get(words[0], ()) if words else ()
        if not 1 <= len(words[1:]) <= len(names):
            raise Invalid(
                "expected a URL, `ql repo URL WHITELIST BLACKLIST DEPENDENCIES BRANCH …` or `ql raw URL`"
            )
        stated = dict(zip(names, words[1:], strict=False))
        switches = [
            (stated.pop(name, "") or default)
            for name, default in (("add", add), ("remove", remove))
        ]
        adds, removes = (word.lower() not in ("false", "0") for word in switches)
        return cls(single_file=words[0] == "raw", add=adds, remove=removes, **stated)

    def command(self) -> str:
        kind = "raw" if self.single_file else "repo"
        values = (getattr(self, name) for name in _WORDS[kind])
        return shlex.join(
            [
                "ql",
                kind,
                *(str(each).lower() if isinstance(each, bool) else each for each in values),
            ]
        )

    def folder(self) -> str:
        """Where 2.x puts it among the scripts, which commands and scripts rely on. For a single file, its name."""
        *_, owner, last = ["", *re.split(r"[/:]", self.url.partition("?")[0].rstrip("/"))]
        stem, ending = posixpath.splitext(last)
        parts = (
            ["raw"] * self.single_file
            + [owner.rpartition(".")[2], stem]
            + [self.branch] * bool(self.branch)
        )
        name = re.sub(r"[^\w.%-]", "_", "_".join(parts)).lstrip(".-")
        return clipped(name, 90) + ending * self.single_file

    def check(self) -> None:
        for name in (
            "url",
            "whitelist",
            "blacklist",
            "dependencies",
            "branch",
            "extensions",
            "proxy",
        ):
            check_size(name, getattr(self, name), 8192, least=name == "url")
        if not re.fullmatch(r"https?://\S+" if self.single_file else _REPOSITORY, self.url):
            raise Invalid(
                "url must read like https://example.org/owner/name.git, or git@example.org:owner/name.git"
            )
        if re.search(r".://[^/]*/.*://[^/]*@", self.url):
            raise Invalid(
                "url would hand its password to a mirror; give the repository's own address, and a proxy"
            )
        self.host()
        if self.single_file and not self.folder().endswith(SCRIPT_ENDINGS):
            raise Invalid(f"a single file's URL ends in one of {' '.join(SCRIPT_ENDINGS)}")
        if self.proxy and not re.fullmatch(r"(https?|socks[45][ah]?)://\S+", self.proxy):
            raise Invalid("proxy must read like http://HOST:PORT or socks5h://HOST:PORT")
        for name in ("whitelist", "blacklist", "dependencies"):
            if found := re.search(
                r"\[:[a-z]+:\]", getattr(self, name)
            ):  # egrep's, which Python would misread.
                raise Invalid(f"{name}: write {found[0]} as a range, such as 0-9 or a-z")
            try:
                re.compile(getattr(self, name))
            except (re.error, RecursionError, OverflowError, ValueError) as error:
                raise Invalid(
                    f"{name} is not a regular expression such as jd_|sign: {error}"
                ) from None

    def without_secrets(self) -> tuple[Self, Secrets]:
        """People paste addresses that hold their passwords."""
        url, secrets = self.url.strip(), Secrets()
        if found := re.fullmatch(r"(https?://)([^/]*)@(.*)", url, re.S):
            name, _, password = found[2].partition(":")
            url, secrets.username, secrets.password = (
                found[1] + found[3],
                unquote(name),
                unquote(password),
            )
        if self.single_file and "?" in url:
            url, _, secrets.query = url.partition("?")
        proxy = self.proxy.strip()
        if found := re.fullmatch(r"(\w+://)(.*)@(.*)", proxy, re.S):
            proxy, secrets.proxy_login = found[1] + found[3], found[2]
        return replace(self, url=url, proxy=proxy), secrets

    def host(self) -> str:
        try:
            return "{0.scheme}://{0.netloc}".format(urlsplit(self.url))
        except ValueError:
            raise Invalid("url has a malformed host") from None


def _split(text: str) -> list[str]:
    """As a shell would, for which only a # that starts a word starts a comment."""
    check_size("the line", text, TASK_BUDGET.string, least=0)
    words, found = shlex.shlex(stream := io.StringIO(text), posix=True), []
    words.whitespace_split, words.commenters = True, ""
    try:
        while (
            not text[stream.tell() :].lstrip().startswith("#")
            and (word := words.get_token()) is not None
        ):
            found.append(word)
    except ValueError:
        raise Invalid("a quote in the line is not closed") from None
    return found
