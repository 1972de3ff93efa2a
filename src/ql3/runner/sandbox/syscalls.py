"""The numbers of the system calls that the seccomp filter and its answers need, by architecture."""

import errno
import os
import struct
import sys
from functools import cache
from typing import NamedTuple

# From the kernel's syscall tables. `generic` serves aarch64 and riscv64, and `mips` is o32.
_NUMBERS = """
name                   x86_64     i386      arm  generic     mips
add_key                   248      286      309      217     4280
bpf                       321      357      386      280     4355
chmod                      90       15       15        -     4015
chown                      92      182      182        -     4202
chown32                     -      212      212        -        -
clone                      56      120      120      220     4120
clone3                    435      435      435      435     4435
creat                      85        8        8        -     4008
fanotify_init             300      338      367      262     4336
fchmod                     91       94       94       52     4094
fchmodat                  268      306      333       53     4299
fchmodat2                 452      452      452      452     4452
fchown                     93       95       95       55     4095
fchown32                    -      207      207        -        -
fchownat                  260      298      325       54     4291
fcntl                      72       55       55       25     4055
fcntl64                     -      221      221        -     4220
fgetxattr                 193      231      231       10     4229
flistxattr                196      234      234       13     4232
fremovexattr              199      237      237       16     4235
fsetxattr                 190      228      228        7     4226
get_robust_list           274      312      339      100     4310
getxattr                  191      229      229        8     4227
io_uring_enter            426      426      426      426     4426
io_uring_register         427      427      427      427     4427
io_uring_setup            425      425      425      425     4425
ioctl                      16       54       54       29     4054
ioprio_set                251      289      314       30     4314
ipc                         -      117        -        -     4117
kcmp                      312      349      378      272     4347
keyctl                    250      288      311      219     4282
kill                       62       37       37      129     4037
lchown                     94       16       16        -     4016
lchown32                    -      198      198        -        -
lgetxattr                 192      230      230        9     4228
listxattr                 194      232      232       11     4230
llistxattr                195      233      233       12     4231
lremovexattr              198      236      236       15     4234
lsetxattr                 189      227      227        6     4225
migrate_pages             256      294      400      238     4287
mknod                     133       14       14        -     4014
mknodat                   259      297      324       33     4290
move_pages                279      317      344      239     4308
mq_open                   240      277      274      180     4271
mq_unlink                 241      278      275      181     4272
mseal                     462      462      462      462     4462
msgctl                     71      402      304      187     4402
msgget                     68      399      303      186     4399
msgrcv                     70      401      302      188     4401
msgsnd                     69      400      301      189     4400
open                        2        5        5        -     4005
open_by_handle_at         304      342      371      265     4340
openat                    257      295      322       56     4288
openat2                   437      437      437      437     4437
perf_event_open           298      336      364      241     4333
pidfd_getfd               438      438      438      438     4438
pidfd_send_signal         424      424      424      424     4424
prlimit64                 302      340      369      261     4338
process_madvise           440      440      440      440     4440
process_mrelease          448      448      448      448     4448
process_vm_readv          310      347      376      270     4345
process_vm_writev         311      348      377      271     4346
ptrace                    101       26       26      117     4026
quotactl                  179      131      131       60     4131
quotactl_fd               443      443      443      443     4443
removexattr               197      235      235       14     4233
request_key               249      287      310      218     4281
rt_sigqueueinfo           129      178      178      138     4198
rt_tgsigqueueinfo         297      335      363      240     4332
sched_setaffinity         203      241      241      122     4239
sched_setattr             314      351      380      274     4349
sched_setparam            142      154      154      118     4158
sched_setscheduler        144      156      156      119     4160
seccomp                   317      354      383      277     4352
semctl                     66      394      300      191     4394
semget                     64      393      299      190     4393
semop                      65        -      298      193        -
semtimedop                220        -      312      192        -
semtimedop_time64           -      420      420        -     4420
sendfile                   40      187      187       71     4207
sendfile64                  -      239      239        -     4237
setgroups                 116       81       81      159     4081
setgroups32                 -      206      206        -        -
setns                     308      346      375      268     4344
setpriority               141       97       97      140     4097
setresgid                 119      170      170      149     4190
setresgid32                 -      210      210        -        -
setresuid                 117      164      164      147     4185
setresuid32                 -      208      208        -        -
setrlimit                 160       75       75      164     4075
setxattr                  188      226      226        5     4224
shmat                      30      397      305      196     4397
shmctl                     31      396      308      195     4396
shmget                     29      395      307      194     4395
socket                     41      359      281      198     4183
socketcall                  -      102        -        -     4102
socketpair                 53      360      288      199     4184
splice                    275      313      340       76     4304
syslog                    103      103      103      116     4103
tgkill                    234      270      268      131     4266
tkill                     200      238      238      130     4236
truncate                   76       92       92       45     4092
truncate64                  -      193      193        -     4211
unshare                   272      310      337       97     4303
userfaultfd               323      374      388      282     4357
"""
_ABSENT = "-"

# The kernel names a calling convention by its ELF machine and these two flags (linux/audit.h).
_64_BIT = 0x8000_0000
_LITTLE_ENDIAN = 0x4000_0000
_EM_386 = 3
_EM_MIPS = 8
_EM_ARM = 40
_EM_X86_64 = 62
_EM_AARCH64 = 183
_EM_RISCV = 243
_COLUMNS = {
    _EM_X86_64 | _64_BIT | _LITTLE_ENDIAN: "x86_64",
    _EM_386 | _LITTLE_ENDIAN: "i386",
    _EM_ARM | _LITTLE_ENDIAN: "arm",
    _EM_AARCH64 | _64_BIT | _LITTLE_ENDIAN: "generic",
    _EM_RISCV | _64_BIT | _LITTLE_ENDIAN: "generic",
    _EM_MIPS | _LITTLE_ENDIAN: "mips",
    _EM_MIPS: "mips",
}

_ELF_HEADER = struct.Struct("=4xB13xH16xI")
"""A program's class, its machine, and the place of a 32-bit program's flags."""
_ELFCLASS64 = 2
_EF_MIPS_ABI2 = 0x20
"""Marks n32, which has other numbers than o32."""

_ARM_PRIVATE_CALLS = range(0x0F_0001, 0x0F_0007)
"""`set_tls`, `cacheflush` and the like, which lie far above the others."""


class Architecture(NamedTuple):
    """One convention for system calls."""

    audit_id: int
    """How the kernel names it to a filter."""
    name: str
    numbers: dict[str, int]
    """The calls that it has."""

    @property
    def known_calls(self) -> list[range]:
        """Return the calls that the rules were written for: those of Linux 6.10.

        A later one may do what an earlier one is refused, as `setxattrat` does.
        """
        ordinary = range(self.numbers["mseal"] + 1)
        return [ordinary, _ARM_PRIVATE_CALLS] if self.name == "arm" else [ordinary]


def architecture(audit_id: int) -> Architecture | None:
    """Return the architecture that the kernel names so, if its numbers are known."""
    name = _COLUMNS.get(audit_id)
    if name is None:
        return None
    heading, *rows = (line.split() for line in _NUMBERS.strip().splitlines())
    column = heading.index(name)
    cells = {row[0]: row[column] for row in rows}
    numbers = {call: int(cell) for call, cell in cells.items() if cell != _ABSENT}
    return Architecture(audit_id=audit_id, name=name, numbers=numbers)


@cache
def native() -> Architecture:
    """Return the architecture of this program, or raise OSError if its numbers are not known.

    `uname` would give the kernel's, and a 64-bit kernel often runs a 32-bit system.
    """
    with open("/proc/self/exe", "rb", buffering=0) as program:
        elf_class, machine, flags = _ELF_HEADER.unpack(program.read(_ELF_HEADER.size))
    width = _64_BIT if elf_class == _ELFCLASS64 else 0
    byte_order = _LITTLE_ENDIAN if sys.byteorder == "little" else 0
    found = architecture(machine | width | byte_order)
    if found is None or (machine == _EM_MIPS and flags & _EF_MIPS_ABI2):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS), "seccomp")
    return found
