"""Chooses the PATH of a job whose crontab sets none."""

import os
import re
from collections.abc import Iterator

from ql3.importers.crontab import programs, shell
from ql3.importers.crontab.candidates import Candidates
from ql3.importers.crontab.dialects import DIALECTS, Dialect
from ql3.model.messages import Message

_ADMIN_PROGRAMS = frozenset(
    re.findall(
        r"\S+",
        """
        adjtimex anacron apache2ctl apachectl arp arping blkid blockdev brctl btrfs chroot conntrack
        cryptsetup depmod dmidecode dnsmasq e2fsck ether-wake ethtool exim fdisk fsck fsfreeze
        fstrim fw3 fw4 halt hdparm httpd hwclock ifconfig ifdown ifstatus ifup insmod invoke-rc.d ip
        ip6tables ipset iptables iptables-restore iptables-save iw iwconfig killall5 ldconfig
        logread logrotate logwatch losetup lvcreate lvremove mdadm modprobe newsyslog nft nginx ntpd
        ntpdate periodic pfctl poweroff postfix postqueue postsuper rc-service rcctl rdate reboot
        restorecon rfkill rmmod rndc route rtcwake runuser sendmail service shutdown smartctl
        start-stop-daemon swapoff swapon sysctl sysupgrade tc tmpreaper tmpwatch tune2fs uci udhcpc
        ufw unbound-control wifi zfs zpool
        """,
    )
)
"""Programs that some systems keep only in /sbin or /usr/sbin, wherever this machine has them."""

_SETS_PATH = re.compile(r"(?:^|[\s;(])PATH=")
_FOLDERS = {folder for dialect in DIALECTS.values() for folder in dialect.path.split(":")}
_SET_THEIR_OWN_PATH = ("sudo", "doas", "su", "runuser")
_SUBSTITUTION = re.compile(r"(?:\$\(|`)(?P<line>[^()`]*)[)`]")
_BARE_NAME = re.compile(r"[A-Za-z][\w.+-]{0,63}")


def choose(crons: Candidates, shell_line: str) -> str:
    """Return a job's PATH. It needs a decision if only some dialects would find its programs."""
    if len(crons.dialects) == 1 or _SETS_PATH.search(shell_line):
        return crons.dialects[0].path
    names = dict.fromkeys(_bare_programs(shell.parse(shell_line), depth=0))
    finders = {name: _dialects_that_find(name, crons.dialects) for name in names}
    disputed = [name for name in names if 0 < len(finders[name]) < len(crons.dialects)]
    if not disputed:
        return crons.dialects[0].path

    def missed_by(dialect: Dialect) -> tuple[str, ...]:
        return tuple(name for name in disputed if dialect not in finders[name])

    def describe(missed: tuple[str, ...]) -> Message:
        if missed:
            return Message("PATH may lack the folder of {programs}", programs=", ".join(missed))
        return Message("PATH has the folder of {programs}", programs=", ".join(disputed))

    chosen = crons.settle(missed_by, describe, preferred=lambda missed: -len(missed))
    return next(dialect.path for dialect in crons.dialects if missed_by(dialect) == chosen)


def _bare_programs(script: shell.Script, depth: int) -> Iterator[str]:
    """Yield the programs that commands leave to be looked up in PATH."""
    if depth > shell.MAX_DEPTH:
        return
    for command in (each for chain in script for line in chain for each in line.commands):
        for body in command.bodies:
            yield from _bare_programs(body, depth + 1)
        for program in [] if command.bodies else programs.invocations(command):
            if _BARE_NAME.fullmatch(program.word.text):
                yield program.name
            if program.name in _SET_THEIR_OWN_PATH:
                break
            yield from _bare_programs(programs.inner_script(program), depth + 1)
        for word in command.words:
            for substitution in _SUBSTITUTION.finditer(word.text):
                yield from _bare_programs(shell.parse(substitution["line"]), depth + 1)


def _dialects_that_find(program: str, dialects: tuple[Dialect, ...]) -> list[Dialect]:
    """Return the dialects whose PATH leads to a program.

    This machine may not be laid out as the crontab's was, so it has no say on a known program.
    """
    if program in _ADMIN_PROGRAMS:
        folders = {"/sbin"}
    else:
        folders = {each for each in _FOLDERS if os.access(f"{each}/{program}", os.X_OK)}
    return [dialect for dialect in dialects if folders.intersection(dialect.path.split(":"))]
