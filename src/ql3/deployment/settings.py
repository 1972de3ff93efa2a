"""Settings. Each comes from a flag, else a `QL3_*` variable, else `ql3.toml`, else the profile."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta

from ql3.deployment import private
from ql3.model.errors import Invalid, error_context
from ql3.model.fields import check_size, convert
from ql3.model.units import DAY, MINUTE, SECOND, YEAR, parse_duration, parse_size

Profile = Literal["edge", "standalone", "cluster"]

FILE = "ql3.toml"
_INHERITED = "QL3_INHERITED_SETTINGS"
_HTTP_URL = r"(?i)https?://[^\s/?#]+([/?#]\S*)?"
_MIB = 1 << 20
_MAX_SIZE = 16 << 10  # tomllib's time and memory grow with the square of a dotted key's length.


class Settings(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Every setting, as `HELP` describes it. Durations are milliseconds, and sizes are bytes."""

    root: str
    name: Annotated[str, Meta(max_length=64)] = ""
    profile: Profile = "standalone"
    listen: str = "127.0.0.1:5700"
    concurrency: Annotated[int, Meta(ge=1, le=4096)] = 16
    misfire_grace: Annotated[int, Meta(le=DAY)] = MINUTE
    kill_grace: Annotated[int, Meta(le=DAY)] = 5000
    scripts: str = "scripts"
    job_user: str = ""
    job_path: str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    sandbox: Literal["on", "off"] = "on"
    landlock_abi: Annotated[int, Meta(ge=0)] | None = None
    timezone: str = ""
    node_labels: str = ""
    log_limit: Annotated[int, Meta(ge=4096)] = 16 * _MIB
    log_total: int = 1024 * _MIB
    keep_logs: Annotated[int, Meta(le=100 * YEAR)] = 30 * DAY
    keep_history: Annotated[int, Meta(le=100 * YEAR)] = 400 * DAY
    keep_runs: Annotated[int, Meta(ge=1, le=10**12)] = 1_000_000
    public_url: str = ""
    public_url_is_guessed: bool = False
    """No setting: whether `public_url` was filled in from `listen`, which may be loopback."""
    trusted_proxy: str = ""
    tls_cert: str = ""
    tls_key: str = ""
    tls_ca: str = ""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    panel_idle: Annotated[int, Meta(le=YEAR)] = MINUTE
    heartbeat_url: str = ""
    heartbeat_every: int = MINUTE
    database_url: str = ""
    cluster_key_file: str = ""
    node_name: str = ""
    lease: Annotated[int, Meta(ge=3000, le=DAY)] = 30_000
    fence_after: Annotated[int, Meta(le=DAY)] = 5 * MINUTE
    server: str = ""
    token: str = ""
    project: str = "default"
    credential_file: str = "credential.json"

    @classmethod
    def load(cls, flags: Mapping[str, str | None], environ: Mapping[str, str]) -> Self:
        """Gather the settings from flags, variables, the file and the profile."""
        if flags.get("heartbeat_url") is not None:
            raise Invalid(
                "heartbeat_url is a secret, and every account can read a command line; "
                "put it into ql3.toml or QL3_HEARTBEAT_URL"
            )
        root = _find_root(flags, environ)
        path = os.path.join(root, FILE)
        values = {}
        for name, (value, source) in _given(path, flags, environ).items():
            with error_context(source):
                values[name] = _parse(name, value)
        if values.get("database_url"):
            values.setdefault("profile", "cluster")
        defaults = PROFILES.get(values.get("profile", ""), {})
        values["root"] = root
        return cls(**(defaults | values))

    def for_child(self) -> dict[str, str]:
        """Return the environment in which one of ql3's own processes finds these settings.

        It lacks `heartbeat_url`, a secret that only the daemon has a use for.
        """
        return msgspec.structs.replace(self, heartbeat_url="").for_daemon()

    def for_daemon(self) -> dict[str, str]:
        """Return the environment in which the daemon finds these settings."""
        environment = {**os.environ, _INHERITED: msgspec.json.encode(self).decode()}
        environment.pop(variable_name("heartbeat_url"), None)
        return environment

    @classmethod
    def inherited(cls) -> Self:
        """Return the settings that the parent gave, and take them out of the environment."""
        return msgspec.json.decode(os.environ.pop(_INHERITED), type=cls)


HELP = {
    "root": "The deployment's private folder. By default, ql3 in $XDG_DATA_HOME or ~/.local/share.",
    "name": "What notices call this deployment. By default, its host, or a cluster's database.",
    "profile": "standalone, edge (small limits and no port) or cluster.",
    "listen": "HOST:PORT for the panel and the API, or none.",
    "concurrency": "How many jobs may run at once.",
    "misfire_grace": "How late a due time may be and still get its Run.",
    "kill_grace": "How long a job that is being stopped has between TERM and KILL.",
    "scripts": "The folder for scripts. A relative path starts from root.",
    "job_user": "The account that jobs run as, under a root daemon.",
    "job_path": "The PATH that jobs start with.",
    "sandbox": "on, or off to run every job outside the sandbox.",
    "landlock_abi": "Use no more of Landlock than this version has. 0 is none of it.",
    "timezone": (
        "The zone of shown times, of jobs' TZ, and of --cron without --tz. By default, the host's."
    ),
    "node_labels": "Comma-separated labels that a Task's --node may ask for.",
    "log_limit": "The most that is kept of one log.",
    "log_total": "The disk space for logs. Each Task keeps its newest ones even beyond it.",
    "keep_logs": "How long logs are kept.",
    "keep_history": "How long Runs, Skips and refusals are kept.",
    "keep_runs": "How many Runs are kept. Each Task keeps its newest ones even beyond that.",
    "public_url": "The address that browsers use, if a proxy stands in front. It may have a path.",
    "trusted_proxy": "Comma-separated addresses whose X-Forwarded-* headers are believed.",
    "tls_cert": "A certificate chain in PEM: the server's, or with --server the client's.",
    "tls_key": "Its private key, unless that file holds it.",
    "tls_ca": "The authority that the other side's certificate must come from.",
    "log_level": "The least that the daemon logs: debug, info, warning or error.",
    "panel_idle": "How long the panel process stays after its last connection.",
    "heartbeat_url": "A monitor's URL, requested only while scheduling works. It has no flag.",
    "heartbeat_every": "How often heartbeat_url is requested, from 1s to 1d.",
    "database_url": "A cluster's PostgreSQL. QL3_DATABASE_URL keeps it off the command line.",
    "cluster_key_file": "The file with the key that all of a cluster's nodes share.",
    "node_name": "This node's name in the cluster. By default, the host's.",
    "lease": "How long a node may be silent before it counts as down.",
    "fence_after": "How long jobs that must not overlap go on once their node has no lease.",
    "server": "The URL of a ql3 to manage, in place of a local deployment.",
    "token": "The token for --server. QL3_TOKEN keeps it off the command line.",
    "project": "The Project to work in.",
    "credential_file": "The local console's credential. A relative path starts from root.",
}

DURATIONS = (
    "misfire_grace",
    "kill_grace",
    "keep_logs",
    "keep_history",
    "panel_idle",
    "heartbeat_every",
    "lease",
    "fence_after",
)
SIZES = ("log_limit", "log_total")

# Reading a bare 30 as seconds or bytes would erase what was meant to be kept.
_NEED_UNITS = ("keep_logs", "keep_history", "log_total")

PROFILES: dict[str, dict[str, Any]] = {
    "edge": {
        "listen": "none",
        "concurrency": 4,
        "log_limit": _MIB,
        "log_total": 32 * _MIB,
        "keep_logs": 7 * DAY,
        "keep_runs": 20_000,
    },
}


def _find_root(flags: Mapping[str, str | None], environ: Mapping[str, str]) -> str:
    data_home = environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    root = flags.get("root") or environ.get("QL3_ROOT") or os.path.join(data_home, "ql3")
    return os.path.realpath(os.path.expanduser(root))


def variable_name(name: str) -> str:
    """Return the environment variable for a setting."""
    return f"QL3_{name.upper()}"


def _given(
    path: str, flags: Mapping[str, str | None], environ: Mapping[str, str]
) -> dict[str, tuple[object, str]]:
    """Return each setting that the user gave: its value, and where it came from."""
    given = {name: (value, f"{name} in {path}") for name, value in _read_file(path).items()}
    for name in HELP:
        variable = variable_name(name)
        if flags.get(name) is not None:
            given[name] = (flags[name], f"--{name.replace('_', '-')}")
        elif environ.get(variable):
            given[name] = (environ[variable], variable)
    return given


def _parse(name: str, value: object) -> Any:
    """Return a setting's value in its own type, and refuse one that does not fit."""
    text = str(value).strip()
    check_size("the value", text, _MAX_SIZE, least=0)
    if name in _NEED_UNITS and re.fullmatch(r"[0-9.]+", text):
        raise Invalid("give a unit, as in 30d or 512M")
    if name in ("keep_logs", "keep_history") and re.fullmatch(r"[0-9.]+ *M", text):
        raise Invalid("M could mean months or minutes; give days, as in 90d")
    if name == "heartbeat_url":
        if text and not re.fullmatch(_HTTP_URL, text):
            raise Invalid("give a URL that begins with https:// or http://, and has no spaces")
        return text
    if name == "heartbeat_every" and not SECOND <= parse_duration(text) <= DAY:
        raise Invalid("give a duration from 1s to 1d")
    if name in DURATIONS:
        value = parse_duration(text)
    elif name in SIZES:
        value = parse_size(text)
    return getattr(convert({"root": "", name: value}, Settings, strict=False), name)


def add_to_file(root: str, name: str, value: int | str) -> bool:
    """Add a setting to the file unless it is there already, and tell whether it was added."""
    path = os.path.join(root, FILE)
    if name in _read_file(path):
        return False
    with open(path, "a", encoding="utf-8") as file:
        file.write(f"\n{name} = {msgspec.json.encode(value).decode()}\n")
    return True


def comment_out(root: str, name: str) -> bool:
    """Turn a setting of the file into a comment, and tell whether it had a value."""
    path = os.path.join(root, FILE)
    if not _read_file(path).get(name):
        return False
    with open(path, encoding="utf-8-sig") as file:
        text = file.read()
    # Only a value in triple quotes can go on past its line.
    assignment = rf"""(?ms)^[ \t]*["']?{name}["']?[ \t]*=[ \t]*(?:("{{3}}|'{{3}}).*?\1)?"""
    text = re.sub(assignment, lambda found: "# " + found[0].replace("\n", "\n# "), text)
    private.write(path, text.encode())
    return True


def _read_file(path: str) -> dict[str, object]:
    if not os.path.exists(path):
        return {}
    import tomllib

    try:
        if os.path.getsize(path) > _MAX_SIZE:
            raise ValueError(f"the file is over {_MAX_SIZE >> 10} KiB")
        with open(path, encoding="utf-8-sig") as file:
            table = tomllib.loads(file.read())
    except UnicodeDecodeError:
        raise Invalid("{path} is not UTF-8; save it as UTF-8", path=path) from None
    except (OSError, ValueError, RecursionError) as error:
        raise Invalid(
            '{path}: {cause}; each line reads like keep_logs = "30d"', path=path, cause=str(error)
        ) from None
    known = [name for name in HELP if name != "root"]
    for name in table:
        if name not in known:
            raise Invalid(
                "{path}: {name} is not a setting; the settings are {known}",
                path=path,
                name=name,
                known=", ".join(known),
            )
    return table
