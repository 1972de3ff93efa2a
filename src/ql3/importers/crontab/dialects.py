"""The facts in which cron daemons differ, each taken from that daemon's source.

The defaults are those of Vixie's cron, from which all but BusyBox's descend.
"""

from dataclasses import dataclass
from typing import Literal

from ql3.model.adoption import DialectName
from ql3.model.errors import Invalid


@dataclass(frozen=True, kw_only=True, eq=False)
class Dialect:
    """How one cron daemon reads a crontab, and runs its jobs."""

    name: DialectName
    title: str
    """Its name and where it is found, for a list of choices."""

    # The file
    has_user_column: bool = True
    """Whether it reads system crontabs at all."""
    file_names: str = r"[A-Za-z0-9_-]+"
    """A pattern for the files of a folder such as /etc/cron.d that it reads."""
    joins_lines: bool = False
    """Whether a backslash at the end of a line continues it."""
    assignments: tuple[str, ...] = ("",)
    """How the assignments that it reads begin."""
    has_cron_tz: bool = False
    has_random_delay: bool = False

    # The time fields
    backward_range: Literal["refused", "empty", "wraps"] = "refused"
    """What `22-2` matches."""
    zero_ends_range: bool = False
    """Whether `5-0` and `fri-sun` are read as `5-7`."""
    step_after_number: Literal["refused", "ignored", "to_the_end"] = "refused"
    """What the step in `5/15` does."""
    has_wide_steps: bool = True
    """Whether a step past the end of its range, as in `*/90`, leaves the first value."""
    first_day: int = 1
    """Where `*/2` starts among the days of a month."""
    last_weekday: int = 7
    day_is_open: Literal["with_star", "when_full"] = "with_star"
    """When the day or the weekday leaves the choice to the other. Otherwise either may match."""
    random_sign: Literal["~", "?"] | None = None
    """What asks for a random value: `0~30`, or `?0-30`."""
    has_random_steps: bool = False
    """Whether `0~59/10` starts at a random value."""
    has_second_macros: bool = False
    """Whether it knows `@every_minute`, `@every_second` and `@300`."""
    has_quiet_dash: bool = False
    """Whether a `-` in front of the schedule keeps the job out of the system log."""

    # The command
    flags: str = ""
    """The letters of the options that may stand in front of it."""
    percent_is_input: bool = True
    escapes: str = "%"
    """The characters that lose a backslash in front of them."""
    hash_ends_command: bool = False
    """Whether any `#` ends it, even in quotes or inside a word."""
    path: str
    overlap: Literal["allow", "skip"] = "allow"
    has_util_linux: bool = True
    """False where programs such as `flock` are BusyBox's, with fewer options."""


_ALL_BUT_LEFTOVERS = r"(?![.#]).+(?<!~)(?<!\.rpmsave)(?<!\.rpmorig)(?<!\.rpmnew)"

DEBIAN = Dialect(
    name="debian",
    title="Debian, Ubuntu",
    backward_range="empty",
    escapes="%\\",
    path="/usr/bin:/bin",
)
CRONIE = Dialect(
    name="cronie",
    title="cronie (Fedora, RHEL, Arch, SUSE)",
    file_names=_ALL_BUT_LEFTOVERS,
    has_cron_tz=True,
    has_random_delay=True,
    backward_range="empty",
    zero_ends_range=True,
    random_sign="~",
    has_quiet_dash=True,
    flags="n",
    # Before 1.7 it had only the first two.
    path="/usr/bin:/bin:/usr/sbin:/sbin",
)
BUSYBOX = Dialect(
    name="busybox",
    title="BusyBox (OpenWrt, Alpine)",
    has_user_column=False,
    joins_lines=True,
    # 1.35 does not read PATH yet.
    assignments=("MAILTO=", "SHELL=", "PATH="),
    backward_range="wraps",
    step_after_number="ignored",
    first_day=0,
    last_weekday=6,
    day_is_open="when_full",
    percent_is_input=False,
    escapes="",
    hash_ends_command=True,
    # Jobs inherit crond's own PATH: that of BusyBox's init, to which containers add /usr/local.
    path="/sbin:/usr/sbin:/bin:/usr/bin:/usr/local/sbin:/usr/local/bin",
    overlap="skip",
    has_util_linux=False,
)
FREEBSD = Dialect(
    name="freebsd",
    title="FreeBSD",
    file_names=r"[^.].*",
    backward_range="empty",
    step_after_number="to_the_end",
    has_second_macros=True,
    flags="nq",
    escapes="%\\",
    # That of the default class in login.conf, without ~/bin.
    path="/sbin:/bin:/usr/sbin:/usr/bin:/usr/local/sbin:/usr/local/bin",
)
NETBSD = Dialect(
    name="netbsd",
    title="NetBSD",
    file_names=_ALL_BUT_LEFTOVERS,
    has_cron_tz=True,
    random_sign="?",
    flags="nqs",
    path="/usr/bin:/bin:/usr/pkg/bin:/usr/local/bin",
)
OPENBSD = Dialect(
    name="openbsd",
    title="OpenBSD",
    has_wide_steps=False,
    random_sign="~",
    has_random_steps=True,
    flags="nqs",
    # That of the default class in login.conf.
    path="/usr/bin:/bin:/usr/sbin:/sbin:/usr/X11R6/bin:/usr/local/bin:/usr/local/sbin",
)

DIALECTS: dict[str, Dialect] = {
    dialect.name: dialect for dialect in (DEBIAN, CRONIE, BUSYBOX, FREEBSD, NETBSD, OPENBSD)
}
"""Where none is stated, an earlier one is preferred."""


def named(name: str) -> Dialect:
    """Return the dialect with a name, or raise Invalid."""
    if name not in DIALECTS:
        raise Invalid("{name} is no dialect; use {names}", name=name, names=", ".join(DIALECTS))
    return DIALECTS[name]


def possible(stated: DialectName | None, *, system: bool) -> tuple[Dialect, ...]:
    """Return the dialects that a crontab may be in."""
    allowed = [DIALECTS[stated]] if stated else DIALECTS.values()
    found = tuple(dialect for dialect in allowed if dialect.has_user_column or not system)
    if not found:
        raise Invalid("{dialect} has no crontabs with a user column", dialect=stated)
    return found
