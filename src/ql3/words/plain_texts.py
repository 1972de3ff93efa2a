"""Texts that reach a user without being a Message: the system's, a library's, a shell script's.

Nothing reads these lists. They put the texts into the catalogue, where `recognition` finds them.
"""

from ql3.model.messages import Message

OF_THE_SYSTEM = (
    Message("[Errno {number}] {cause}"),
    Message("[Errno {number}] {cause}: {path}"),
    Message("Operation not permitted"),
    Message("No such file or directory"),
    Message("No such process"),
    Message("Input/output error"),
    Message("No such device or address"),
    Message("Argument list too long"),
    Message("Exec format error"),
    Message("Bad file descriptor"),
    Message("Resource temporarily unavailable"),
    Message("Cannot allocate memory"),
    Message("Permission denied"),
    Message("Device or resource busy"),
    Message("File exists"),
    Message("Invalid cross-device link"),
    Message("No such device"),
    Message("Not a directory"),
    Message("Is a directory"),
    Message("Invalid argument"),
    Message("Too many open files in system"),
    Message("Too many open files"),
    Message("Text file busy"),
    Message("File too large"),
    Message("No space left on device"),
    Message("Read-only file system"),
    Message("Too many links"),
    Message("Broken pipe"),
    Message("File name too long"),
    Message("No locks available"),
    Message("Function not implemented"),
    Message("Directory not empty"),
    Message("Too many levels of symbolic links"),
    Message("Operation not supported"),
    Message("Address already in use"),
    Message("Cannot assign requested address"),
    Message("Network is unreachable"),
    Message("Connection reset by peer"),
    Message("Connection timed out"),
    Message("Connection refused"),
    Message("No route to host"),
    Message("Stale file handle"),
    Message("Disk quota exceeded"),
    Message("Name or service not known"),
    Message("Temporary failure in name resolution"),
)

OF_DATABASES = (
    Message("attempt to write a readonly database"),
    Message("database disk image is malformed"),
    Message("database is locked"),
    Message("database or disk is full"),
    Message("disk I/O error"),
    Message("file is not a database"),
    Message("no such column: {name}"),
    Message("no such table: {name}"),
    Message("unable to open database file"),
    Message("connection failed: {cause}"),
    Message("connection timeout expired"),
    Message("the connection is closed"),
    Message("the connection is lost"),
    Message("terminating connection due to administrator command"),
)

OF_ARCHIVES = (
    Message("Compressed file ended before the end-of-stream marker was reached"),
    Message("unexpected end of data"),
)

OF_REGULAR_EXPRESSIONS = (
    Message("{problem} at position {position}"),
    Message("bad character range {range}"),
    Message("bad escape {escape}"),
    Message("bad escape (end of pattern)"),
    Message("global flags not at the start of the expression"),
    Message("look-behind requires fixed-width pattern"),
    Message("min repeat greater than max repeat"),
    Message("missing ), unterminated subpattern"),
    Message("multiple repeat"),
    Message("nothing to repeat"),
    Message("unbalanced parenthesis"),
    Message("unexpected end of pattern"),
    Message("unknown extension {extension}"),
    Message("unterminated character set"),
)

OF_DUTIES = (
    Message("admit"),
    Message("admit every Trigger"),
    Message("attend"),
    Message("connect"),
    Message("dispatch"),
    Message("move every Run on"),
    Message("notify"),
    Message("record Outages"),
    Message("release fan-ins"),
    Message("rest"),
    Message("retain"),
    Message("start on time"),
    Message("watch alerts"),
    Message("watch expectations"),
    Message("watch the clock"),
    Message("watch the queue"),
)
"""The names in `daemon/loop.py`."""

OF_THE_RUNNER = (
    Message("Not a regular file"),
    Message("the disk is full"),
    Message("the disk was nearly full"),
    Message("{count:,} bytes of output were dropped: {cause}"),
)

OF_THE_TASK_COMMAND = (
    Message("Nothing is sent, since the message has no content."),
    Message("Nothing is sent, since the script gave no push setting."),
    Message("a pull of {folder} will not wait for this script, which could take no lock"),
    Message("if that is no subscription, add it, or run the Task that pulls it"),
    Message(
        "line {line} of config.sh is left out, since it needs a shell and this job takes only "
        "some Variables. Write it as NAME='value', or use a Variable."
    ),
    Message("no supervisor keeps the limit of {limit}, so the script runs without one"),
    Message("push variables were not used: {error}"),
    Message("stopped after {limit}"),
    Message("the command before the pull failed, so nothing was pulled"),
    Message("the job ended in {file}, so its command did not run"),
    Message("the last pull of {folder} was cut short, and may have left two versions mixed"),
    Message("there is no folder {folder}, so the job runs in {other}"),
    Message("to finish it: {command}"),
    Message("waits {seconds} s first, as RandomDelay in config.sh asks"),
    Message("{file} exited with {code}. The script runs all the same."),
    Message("{file} failed. The script runs all the same."),
    Message("{limit} is not a duration such as 30, 10s or 5m"),
    Message("{mode} needs a variable's name"),
    Message(
        "{name} is left out, so nothing is sent with it. This Task does not get what may say "
        "where or how to send:{names}. For each, add --var 'NAME*' and set it as a Variable or by "
        "a plain export in config.sh itself, or add --env NAME= to do without it."
    ),
    Message(
        "{program} is no program on the job's PATH. Name one among the scripts as ./{program}."
    ),
    Message("{word} selects no account"),
)
"""What the files in `qinglong/v2/runtime` print after `task: ` or a like prefix."""

OF_THE_STAND_IN_FOR_PNPM = (
    Message("installed for the scripts of this folder; for all scripts, use `{command}`"),
    Message("nothing was installed, since no script would find it; use `{command}`"),
    Message(
        "npm stands in for pnpm, and cannot do `pnpm {words}`; `{command}` installs the real one"
    ),
    Message(
        "npm stands in for pnpm, and does not read pnpm-lock.yaml; `{command}` installs the real "
        "one"
    ),
    Message(
        "npm stands in for pnpm, and is not on the jobs' PATH; install it, or add its folder to "
        "the setting job_path"
    ),
    Message("scripts get the Project's version; `{command}` changes that"),
    Message("the Project's packages stay as they are; `{command}` changes those"),
)
