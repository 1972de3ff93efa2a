"""The panel's own wording of messages that were written for the command line or the API.

Most need none, because `panel.without_shell_advice` leaves a clause such as "see the list" out.
A message is here if the panel has advice of its own, or if nothing would be left.
"""

from functools import cache

from ql3.model.messages import Message

BY_OPENING = {
    "--accept: the source has no row": Message("the file has no row {row}; check it again"),
    "In a cluster, adopting needs": Message(
        "In a cluster, fill in Node: the name or label of the machine that the jobs belong on, or "
        "the word any."
    ),
    "Left out because their history is no longer": Message(
        'Left out because their history is no longer known: {count:,}. Tick "Also those that '
        'have succeeded" to run them.'
    ),
    "MAILTO needs a channel. Fill": Message(
        'MAILTO needs a channel. Under Notifications, add one called {name}, tick "Only Tasks that '
        'name it", and fill in the capitals of this URL: `{url}`'
    ),
    "The channel {name} hears every Task, so it gets what the jobs": Message(
        "The channel {name} hears every Task, so it gets what the jobs of every MAILTO print. To "
        'prevent that, tick "Only Tasks that name it" in its details under Notifications.'
    ),
    "No dialect is stated, so jobs": Message(
        "No Dialect is chosen, so jobs may overlap, and their scripts get Debian's PATH unless "
        "the file sets one. Other crons search more folders, and BusyBox's lets no job overlap "
        "and ignores most assignments. For those, choose the Dialect before you adopt."
    ),
    "To start only the others, leave": Message(
        "To start only the others, untick the disabled ones"
    ),
    "TypeScript needs": Message(
        "TypeScript needs the npm package tsx under Dependencies, or Node 22.18 or later"
    ),
    "a Blackout takes at most {limit:,} dates": Message(
        "a Blackout takes at most {limit:,} dates; split them, or let it recur"
    ),
    "a job needs --manage": Message(
        "a job may do this only if its Task may change Tasks through QLAPI"
    ),
    "a list or object in spec.config": Message(
        "a list in the Task's settings has more than {limit} entries"
    ),
    "after takes one Task.": Message(
        "this field takes one Task, and not {tasks}; several have fields of their own"
    ),
    "afterAll cannot name": Message(
        "{task} cannot be one of several Tasks to wait for, since its id has a comma"
    ),
    "afterAll names no Task": Message("name the Tasks to wait for"),
    "afterAll takes {least}": Message(
        "name {least} to {most} different Tasks to wait for; a single one has a field of its own"
    ),
    "applying {source} again removes": Message("applying {source} again removes {trigger}"),
    "channels: give a channel's name": Message(
        "Channels: give a channel's name, not its URL; Settings lists them under Notifications"
    ),
    "could not install {packages} for": Message(
        "could not install {packages} for {runtime}, so the earlier packages stay in use; try "
        "again under Dependencies"
    ),
    "could not install {packages}; check": Message(
        "could not install {packages}; check the names, or set a Mirror under Dependencies"
    ),
    "it looks like a plain setting, but": Message(
        "it looks like a plain setting, but logs mask it; change that under Variables"
    ),
    "it states no time zone;": Message(
        "it states no time zone; fill in Time zone. Unless you changed it, QingLong ran in "
        "Asia/Shanghai"
    ),
    "line {line}: this event recurs too often": Message(
        "line {line}: this event recurs too often; give the Blackout a cron expression instead"
    ),
    "no user stands before the command": Message(
        "no user stands before the command; check that this is a crontab with a user column"
    ),
    "nothing was changed, since these scripts still run": Message(
        "nothing was changed, since these scripts still run: {listed}. Stop them and pull again. "
        "If one never ends, add no_pull_wait=true to its Task's Environment and restart it"
    ),
    "only an owner may take {task} out": Message(
        'only an owner may take {task} out of the sandbox; ask one, or choose "In the sandbox"'
    ),
    "only an owner may widen the sandbox": Message(
        "only an owner may widen the sandbox of {task}, or choose what it runs or receives while "
        "it is widened; ask one"
    ),
    "read and write widen the sandbox": Message(
        'further paths widen the sandbox, and this Task runs outside it; choose "In the '
        'sandbox", or clear the paths'
    ),
    "say which cron ran it": Message(
        "choose the Dialect of the cron that ran it; accepting follows {dialect}"
    ),
    "spec takes more than": Message(
        "the Task's settings take more than {limit:,} bytes; move long text into a script"
    ),
    "spec.config holds more than": Message("the Task's settings hold more than {limit} values"),
    "the Task {task} exists; change it": Message(
        "the Task {task} exists; edit that one, or choose another Id"
    ),
    "the subscription {folder} exists": Message(
        "the subscription {folder} exists; edit it under Subscriptions"
    ),
    "the time of {trigger} passed while": Message(
        'the time of {trigger} passed while it was stopped, so it will not fire; "Run…" on its '
        "Task's page can make up for {time}"
    ),
    "there is no Variable {name}; set it": Message(
        "there is no Variable {name}; add it under Variables"
    ),
    "there is no channel; add one": Message(
        "there is no channel; add one in Settings, under Notifications"
    ),
    "these jobs ran on one machine": Message(
        "these jobs ran on one machine, and in a cluster any node could run them; fill in Node "
        "with that machine's name or label, or the word any"
    ),
    "this Backfill would start": Message(
        "this Backfill would start {count:,} Runs of {task}; confirm that first"
    ),
    "this change stops {triggers} until": Message(
        'this change stops {triggers} until repinned; tick "Repin its Triggers" to keep them firing'
    ),
    "this kernel cannot enforce the sandbox, which needs Landlock and seccomp; an": Message(
        "this kernel cannot enforce the sandbox, which needs Landlock and seccomp; an owner can "
        'run the daemon as root with the setting job_user, choose "Outside the sandbox" for '
        "this Task, or turn the setting sandbox off"
    ),
    "this needs a Task that was given": Message(
        "this needs a Task that may change Tasks through QLAPI"
    ),
    "this needs the local console": Message(
        "for this, sign in with a link or a second factor; set one up under Your account"
    ),
    "this needs the role {needed}": Message("this needs the role {needed}, and yours is {role}"),
    "to finish it:": Message("to finish it, press Pull now under Subscriptions"),
    "url has a malformed host": Message("the address has a malformed host"),
    "url holds several URLs": Message("that is several URLs; add a channel for each"),
    "url is not an Apprise URL": Message(
        "that is not an Apprise URL; write one like ntfys://ntfy.example.org/topic or "
        "tgram://TOKEN/CHAT"
    ),
    "url would hand its password": Message(
        "this address would hand its password to a mirror; give the repository's own address, and "
        "a Proxy"
    ),
    "{author} has made a Blackout {name}": Message(
        '{author} has made a Blackout {name} already; choose another name, or tick "Replace the '
        'Blackout with this name"'
    ),
    "{count:,} more afterAll Triggers": Message(
        "{count:,} more Triggers that wait for several Tasks have no due time"
    ),
    "{name} decides what jobs load or connect to, so changing it needs a Task": Message(
        "{name} decides what jobs load or connect to, so changing it needs a Task that may change "
        "Tasks through QLAPI"
    ),
    "{name} is an account:": Message(
        "{name} is an account, so this may be a crontab with a user column; accepting runs it as "
        "a command"
    ),
    "{name} may be a secret, so logs mask": Message(
        "{name} may be a secret, so logs mask its value; if it is none, change that under Variables"
    ),
    "{problem}. A pull works only": Message(
        "{problem}. A pull works only in a Task that may pull scripts, and acts for whoever last "
        "changed that Task. To take it over, edit the subscription or the Task"
    ),
    "{task} has no due times to backfill": Message(
        '{task} has no due times to backfill; to run it for one time, use "Run…" on its page'
    ),
    "{task} has several due times on {day}": Message(
        '{task} has several due times on {day}; name one ({times}), or use "Backfill…" for '
        "those that have not succeeded"
    ),
    "{task} is damaged, so a command that only": Message(
        "{task} is damaged, so a command that only fails takes the place of its own; bring back "
        "an earlier one under Revisions, or edit it"
    ),
    "{task} is disabled; enable it with": Message("{task} is disabled; enable it first"),
    "{task} is enabled but does not fire": Message(
        "{task} is enabled but does not fire, since no Trigger of it is on; switch one on under "
        "Triggers"
    ),
    "{task} runs outside the sandbox, so only": Message(
        "{task} runs outside the sandbox, so only an owner may change what it runs or receives; "
        'ask one, or choose "In the sandbox"'
    ),
    "{trigger} stays paused until": Message("{trigger} stays paused until {task} is enabled"),
    "{trigger} will not fire by itself": Message(
        "{trigger} will not fire by itself: {tasks} share no due time. Give them one schedule or "
        "a common upstream, or run each for the same due time"
    ),
    "{user} has no role; give one": Message("{user} has no role; give one under People"),
    "BusyBox's flock exits with 1": Message(
        "BusyBox's flock exits with 1 while the lock is held, which fails the Run; the Task's own "
        "Locks do not"
    ),
    "- The panel's login files": Message(
        "- The panel's login files and database: {listed}. Use QLAPI, or the Open API with one of "
        "the Apps in Settings."
    ),
    "- The panel's private API": Message(
        "- The panel's private API and its port 5600: {listed}. Use QLAPI, or the Open API under "
        "/open with one of the Apps in Settings."
    ),
    "- Installing system packages": Message(
        "- Installing system packages, which a sandboxed job cannot do: {listed}. Install those "
        "on the machine or in the image, and others under Dependencies."
    ),
    "- Paths in /root": Message(
        "- Paths in /root, which a sandboxed job cannot reach: {listed}. Use $HOME, or grant the "
        'path under "It may also write" in the Task\'s editor.'
    ),
    "$dir_repo gets no checkout": Message(
        "$dir_repo gets no checkout: the repository has over {count:,} files or {size}. Name what "
        "the scripts need under Dependency files."
    ),
    "A sandboxed pull reads": Message(
        'A sandboxed pull reads a local repository only if its Task lists it under "It may also '
        'read".'
    ),
    "A sandboxed pull cannot": Message(
        "A sandboxed pull cannot read the account's ~/.ssh. Give the subscription an SSH private "
        "key."
    ),
    "{name} is left out, so nothing is sent": Message(
        "{name} is left out, so nothing is sent with it. This Task does not get what may say "
        "where or how to send:{names}. For each, add NAME* to the Task's Variables and set it, or "
        "add NAME= to its Environment to do without it."
    ),
    "a Task takes either workingDirectory": Message("a Task takes one working directory"),
    "after: there is no Task": Message("there is no Task {task} to wait for"),
    "after: {cycle}": Message("{cycle} would start each other for ever"),
    "command is missing": Message("fill in Command, which is what the Task runs"),
    "folders: {name!r}": Message(
        "the folder {name!r} cannot be a job's own; give one name at the top of the scripts, or "
        "{top} for the files there, and none that ql3 keeps for itself"
    ),
    "labels: a Task": Message("a Task takes at most {limit} labels"),
    "labels: write": Message("write the label {key!r} in lower-case letters, digits and . _ -"),
    "name: give the channel": Message("Name takes the channel's name, and not its URL"),
    "shell: no shell": Message("no shell reads an argument list; give the command as one line"),
    "timezone is missing": Message("fill in Time zone, such as Europe/Berlin or UTC"),
    "url must read like": Message(
        "the address must read like https://example.org/owner/name.git, or "
        "git@example.org:owner/name.git"
    ),
    "variables: {pattern!r}": Message(
        "Variables: {pattern!r} is not a name such as TOKEN or a pattern such as RESTIC_*"
    ),
    "It has several afterAll": Message(
        "Several of its Triggers wait for a group of Tasks, and this form shows the first. "
        "Changing the Tasks that it follows here replaces them all."
    ),
    "{folder} is not among the folders of this job": Message(
        '{folder} is not among the folders of this job; add it under "Its own folders among the '
        "scripts\" in the Task's editor"
    ),
    "environment: a name": Message("Environment: a name appears twice"),
    "environment: {name} refers": Message(
        "Environment: {name} refers to a Variable of another Project"
    ),
    "packages: an id": Message("a package is listed twice"),
    "this version of ql3 does not understand a": Message(
        "this version of ql3 does not understand these settings of the kind {schema} ({problem}); "
        "upgrade ql3"
    ),
    "`until` must be later": Message("Ends must be later than Begins"),
    "say when in one way": Message(
        "say when in one way: an end or a length, with or without a beginning; a cron expression "
        "with a length; or a file of dates"
    ),
    "path must name a file": Message("give the name of a file or a folder"),
    "user must be the name": Message("Run as user takes the name of an account on the machine"),
    "{path} lies outside the job's sandbox": Message(
        "{path} lies outside the job's sandbox; put it among the scripts, or have an owner add "
        'its folder under "It may also read"'
    ),
    "installed for the scripts of this folder": Message(
        "installed for the scripts of this folder; for all scripts, add it under Dependencies"
    ),
    "nothing was installed, since no script": Message(
        "nothing was installed, since no script would find it; add it under Dependencies"
    ),
    "npm stands in for pnpm, and cannot do": Message(
        "npm stands in for pnpm, and cannot do `pnpm {words}`; add pnpm@8 under Dependencies"
    ),
    "Still not installed:": Message(
        "Still not installed: {packages}. Take a package off the list under Dependencies."
    ),
}
"""Each wording, by the opening of the template that it replaces and takes parameters from."""


@cache
def of(template: str) -> str:
    """Return the template that the panel shows in place of this one."""
    for opening, wording in BY_OPENING.items():
        if template.startswith(opening):
            return wording.template
    return template
