"""What to pull, as the line that script authors publish.

ql repo URL WHITELIST BLACKLIST DEPENDENCIES BRANCH EXTENSIONS PROXY ADD REMOVE
ql raw URL PROXY ADD REMOVE
"""

import io
import re
import shlex
from typing import Self
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace

from ql3.model.errors import Invalid
from ql3.model.fields import Record, check_size
from ql3.model.specs import TASK_BUDGET
from ql3.model.tasks.command_text import SCRIPT_ENDINGS, pull_folder

_FILTERS = ("whitelist", "blacklist", "dependencies")
_TEXT_FIELDS = ("url", *_FILTERS, "branch", "extensions", "proxy")
_ARGUMENTS = {
    "repo": (*_TEXT_FIELDS, "add", "remove"),
    "raw": ("url", "proxy", "add", "remove"),
}
"""The field of PullCommand that each argument of a subcommand sets, in order."""

_MAX_FIELD_BYTES = 8192

_FILE_URL = re.compile(r"https?://\S+")
_REPOSITORY_URL = re.compile(
    r"""
    (https?|ssh|git|file)://\S+  # https://example.org/owner/name.git
    | [\w.-]+@[\w.-]+:\S+        # git@example.org:owner/name.git
    | /.+                        # /srv/git/name
    """,
    re.VERBOSE,
)
_PROXY_URL = re.compile(r"(https?|socks[45][ah]?)://\S+")
_URL_WITH_LOGIN = re.compile(r"(?P<scheme>https?://)(?P<login>[^/]*)@(?P<rest>.*)", re.DOTALL)
_PROXY_WITH_LOGIN = re.compile(r"(?P<scheme>\w+://)(?P<login>.*)@(?P<rest>.*)", re.DOTALL)
_LOGIN_BEHIND_MIRROR = re.compile(r".://[^/]*/.*://[^/]*@")
"""As in `https://mirror.example/https://me:password@example.org/owner/name`."""
_POSIX_CLASS = re.compile(r"\[:[a-z]+:\]")
"""As in `[[:digit:]]`, which egrep knows and Python would misread."""

_TYPESET_CHARACTERS = str.maketrans("“”‘’\xa0\u3000", "\"\"''  ")
_LINE_CONTINUATION = re.compile(r"\\\r?\n")
_SECOND_COMMAND = re.compile(r"[\r\n][^\S\r\n]*ql\s", re.IGNORECASE)


class Secrets(Record, kw_only=True):
    """What must stay out of a Task's definition.

    Null keeps what is stored, and an empty text removes it.
    """

    username: str | None = None
    password: str | None = None
    ssh_key: str | None = None
    query: str | None = None
    """The query of a file's URL, since a signed link has its signature there."""
    proxy_login: str | None = None


class PullCommand(Record, kw_only=True):
    """The arguments of `ql repo` or `ql raw`."""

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
        """Read a line as people paste it from a web page, or a bare URL."""
        text = _LINE_CONTINUATION.sub("", text.translate(_TYPESET_CHARACTERS))
        text = text.strip("\ufeff \t\r\n`").removeprefix("$ ")
        if _SECOND_COMMAND.search(text):
            raise Invalid("that is more than one `ql` line; give each its own subscription")
        match _split(text):
            case [url]:
                address, _, _ = url.partition("?")
                return cls(url=url, single_file=address.endswith(SCRIPT_ENDINGS))
            case [program, subcommand, *arguments]:
                return cls.from_command(
                    shlex.join([program.lower(), subcommand.lower(), *arguments])
                )
        raise _not_a_pull()

    @classmethod
    def from_command(cls, command: str) -> Self:
        """Read a Task's command."""
        match _split(command):
            case ["ql", *words]:
                return cls.from_words(words)
        raise _not_a_pull()

    @classmethod
    def from_words(
        cls, words: list[str], *, default_add: str = "", default_remove: str = ""
    ) -> Self:
        """Read the words after `ql`. The defaults stand in for an empty ADD or REMOVE."""
        if not words:
            raise _not_a_pull()
        subcommand, *arguments = words
        names = _ARGUMENTS.get(subcommand, ())
        if not 1 <= len(arguments) <= len(names):
            raise _not_a_pull()
        values = dict(zip(names, arguments, strict=False))
        add = _is_on(values.pop("add", "") or default_add)
        remove = _is_on(values.pop("remove", "") or default_remove)
        return cls(single_file=subcommand == "raw", add=add, remove=remove, **values)

    def command(self) -> str:
        """Return the shell line, with every argument written out."""
        subcommand = "raw" if self.single_file else "repo"
        words = ["ql", subcommand]
        for name in _ARGUMENTS[subcommand]:
            value = getattr(self, name)
            words.append(str(value).lower() if isinstance(value, bool) else value)
        return shlex.join(words)

    def folder(self) -> str:
        """Return its folder among the scripts or, for a single file, that file's name."""
        return pull_folder(self.url, branch=self.branch, single_file=self.single_file)

    def host(self) -> str:
        """Return the URL's scheme and host, such as `https://example.org`."""
        try:
            parts = urlsplit(self.url)
        except ValueError:
            raise Invalid("url has a malformed host") from None
        return f"{parts.scheme}://{parts.netloc}"

    def without_secrets(self) -> tuple[Self, Secrets]:
        """Split off the passwords and signatures that people paste along with addresses."""
        secrets = Secrets()
        url = self.url.strip()
        if match := _URL_WITH_LOGIN.fullmatch(url):
            url = match["scheme"] + match["rest"]
            username, _, password = match["login"].partition(":")
            secrets.username = unquote(username)
            secrets.password = unquote(password)
        if self.single_file and "?" in url:
            url, _, secrets.query = url.partition("?")
        proxy = self.proxy.strip()
        if match := _PROXY_WITH_LOGIN.fullmatch(proxy):
            proxy = match["scheme"] + match["rest"]
            secrets.proxy_login = match["login"]
        return replace(self, url=url, proxy=proxy), secrets

    def check(self) -> None:
        """Raise Invalid unless each field is well formed."""
        for name in _TEXT_FIELDS:
            least = 1 if name == "url" else 0
            check_size(name, getattr(self, name), _MAX_FIELD_BYTES, least=least)
        self._check_url()
        if self.proxy and not _PROXY_URL.fullmatch(self.proxy):
            raise Invalid("proxy must read like http://HOST:PORT or socks5h://HOST:PORT")
        for name in _FILTERS:
            _check_filter(name, pattern=getattr(self, name))

    def _check_url(self) -> None:
        pattern = _FILE_URL if self.single_file else _REPOSITORY_URL
        if not pattern.fullmatch(self.url):
            raise Invalid(
                "url must read like https://example.org/owner/name.git, "
                "or git@example.org:owner/name.git"
            )
        if _LOGIN_BEHIND_MIRROR.search(self.url):
            raise Invalid(
                "url would hand its password to a mirror; "
                "give the repository's own address, and a proxy"
            )
        self.host()  # It refuses a malformed host.
        if self.single_file and not self.folder().endswith(SCRIPT_ENDINGS):
            raise Invalid(
                "a single file's URL ends in one of {endings}", endings=" ".join(SCRIPT_ENDINGS)
            )


def _not_a_pull() -> Invalid:
    return Invalid(
        "expected a URL, `ql repo URL WHITELIST BLACKLIST DEPENDENCIES BRANCH …` or `ql raw URL`"
    )


def _is_on(switch: str) -> bool:
    return switch.lower() not in ("false", "0")


def _check_filter(name: str, pattern: str) -> None:
    if match := _POSIX_CLASS.search(pattern):
        raise Invalid(
            "{field}: write {text} as a range, such as 0-9 or a-z", field=name, text=match[0]
        )
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError, ValueError) as error:
        raise Invalid(
            "{field} is not a regular expression such as jd_|sign: {cause}",
            field=name,
            cause=str(error),
        ) from None


def _split(text: str) -> list[str]:
    """Split a line into words as a shell would.

    shlex would start a comment at any #, but a shell does so only at one that starts a word.
    """
    check_size("the line", text, TASK_BUDGET.string, least=0)
    stream = io.StringIO(text)
    lexer = shlex.shlex(stream, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    words = []
    while not text[stream.tell() :].lstrip().startswith("#"):
        try:
            word = lexer.get_token()
        except ValueError:
            raise Invalid("a quote in the line is not closed") from None
        if word is None:
            break
        words.append(word)
    return words
