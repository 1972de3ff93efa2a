"""Where things lie in a deployment's private folder."""

import os
from contextlib import suppress
from typing import Literal

import msgspec

from ql3.deployment import private
from ql3.deployment.settings import Settings
from ql3.model.access.roles import DEFAULT_PROJECT
from ql3.model.errors import NotFound, Unauthenticated, Unavailable, Unsafe
from ql3.model.fields import Record, check_slug
from ql3.model.ids import LOCAL_NODE
from ql3.model.messages import Message

DATABASE = "ql3.sqlite"
UPGRADE_COPY = "before-upgrade.sqlite"
"""The database as it was before its last upgrade."""
RUNTIME = ".ql3"
"""Among the scripts, where every job can read it: what QingLong 2.x scripts need."""
PACKAGES = ".ql3-packages"
"""Among a Project's scripts: what pip and npm installed."""
PULLS = ".ql3-pulls"
"""Among a Project's scripts: what each subscription last wrote, and its checkout."""
CHECKOUTS = ".ql3-checkouts"
"""Among a Project's scripts: a link to each subscription's checkout."""
CONFIG = "ql-config"
"""Among the scripts: `config.sh` and the hooks of QingLong 2.x."""
COPIES = ".ql3-copies"
"""Among a Project's scripts: what each working copy was made from."""
HOMES = ".ql3-homes"
"""Among a Project's scripts: the homes of sandboxed jobs."""
MOVED = "moved-to-cluster"
"""A file that marks a deployment which a cluster has adopted."""
LOST_AND_FOUND = "lost+found"
"""A folder that even an empty file system holds."""

_MAX_CREDENTIAL_FILE_SIZE = 1024


class _CredentialFile(Record):
    schema_version: Literal[1]
    kind: Literal["qinglong3-local-identity-credential-presentation"]
    token: str


class Deployment:
    """The paths of a deployment, or of one node of a cluster, as its settings give them."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.root = settings.root
        self.database = self.path(DATABASE)
        self.database_draft = f"{self.database}.new"
        self.upgrade_copy = self.path(UPGRADE_COPY)
        self.credential_file = self.path(settings.credential_file)
        self.keyrings = {"pepper": self.path("peppers"), "data": self.path("keys")}
        self.scripts = self.path(settings.scripts)
        self.runtime = f"{self.scripts}/{RUNTIME}"
        self.clustered = settings.profile == "cluster"
        if self.clustered:
            self.node_name = settings.node_name or os.uname().nodename
            # A node keeps only what its running jobs need, apart from other nodes on this machine.
            self.spool = self.path(f"nodes/{self.node_name}")
        else:
            self.node_name = LOCAL_NODE
            self.spool = self.root
        self.logs = f"{self.spool}/logs"
        self.receipts = f"{self.spool}/receipts"
        self.wake = f"{self.spool}/wake"
        self.daemon_lock = f"{self.spool}/daemon.lock"

    def path(self, name: str) -> str:
        """Return the path of a name in the root. An absolute name stays as it is."""
        return os.path.normpath(os.path.join(self.root, name))

    def scripts_of(self, project_id: str) -> str:
        """Return a Project's scripts folder. No other Project's holds the default Project's."""
        if project_id == DEFAULT_PROJECT:
            return self.scripts
        return f"{self.scripts}/projects/{project_id}"

    def key_files(self) -> list[str]:
        """Return the paths of the peppers and the data keys."""
        paths = []
        for folder in self.keyrings.values():
            with suppress(FileNotFoundError, NotADirectoryError):
                paths += [f"{folder}/{name}" for name in os.listdir(folder)]
        return paths

    def exists(self) -> bool:
        """Tell whether the root holds a database."""
        try:
            os.lstat(self.database)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def require(self) -> None:
        """Refuse a root that holds no database."""
        if not self.exists():
            self.check_unused()
            raise NotFound(
                "there is no deployment in {path}; run `ql3 init`, or name one with --root",
                path=self.root,
            )

    def check_unused(self) -> None:
        """Refuse a root without a database if its keys show that it once had one.

        Keys beside a draft are only those of a creation that was cut short.
        """
        if self.key_files() and not os.path.exists(self.database_draft):
            raise unusable_database(
                Message("the database {path} is missing, but its keys are there", path=DATABASE)
            )

    def make_folders(self) -> None:
        """Create the folders that are missing. All but the scripts are private."""
        check_slug("node_name", self.node_name)
        folders = [self.root, self.spool, self.logs, self.receipts]
        if not self.clustered:
            folders += self.keyrings.values()
        for folder in folders:
            os.makedirs(folder, 0o700, exist_ok=True)
        os.makedirs(self.scripts, 0o755, exist_ok=True)

    def check_private(self) -> None:
        """Refuse a deployment that another account could read or change."""
        private.check_folder(self.root, Message("the deployment's folder"))
        if not os.path.lexists(self.keyrings["pepper"]):
            raise Unsafe(
                "{problem}; put it back, or restore a backup with "
                "`ql3 restore ARCHIVE --root NEW_FOLDER`",
                problem=Message("the pepper folder is missing"),
            )
        if not os.path.lexists(self.credential_file):
            raise Unsafe(
                "the credential file is missing; `ql3 init --recover` replaces the owner's"
            )
        for path, what, check in (
            (self.database, Message("the database"), private.check_file),
            (self.keyrings["pepper"], Message("the pepper folder"), private.check_folder),
            (self.credential_file, Message("the credential file"), private.check_file),
        ):
            private.check_way(self.root, path, what)
            check(path, what)

    def console_token(self) -> str:
        """Return the console's credential, after the ownership checks that make it a strong one."""
        if self.clustered:
            raise Unauthenticated(
                "a cluster takes no local credential; manage it with --server and a token"
            )
        self.check_private()
        content = private.read(
            self.credential_file, Message("the credential file"), _MAX_CREDENTIAL_FILE_SIZE
        )
        try:
            return msgspec.json.decode(content.decode("utf-8-sig"), type=_CredentialFile).token
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise Unauthenticated(
                "the credential file is malformed; `ql3 init --recover` replaces it"
            ) from None


def unusable_database(problem: Message) -> Unavailable:
    """Return the error for a database that is lost, with the ways to go on."""
    return Unavailable(
        "{problem}, and nothing was changed; put the right file back, restore a backup with "
        "`ql3 restore ARCHIVE --root NEW_FOLDER`, or start afresh with "
        "`ql3 init --root NEW_FOLDER`",
        code="DATABASE_DAMAGED",
        problem=problem,
    )


def credential_document(token: str) -> bytes:
    """Return the content of a credential file with a token's text."""
    document = _CredentialFile(
        schema_version=1,
        kind="qinglong3-local-identity-credential-presentation",
        token=token,
    )
    return msgspec.json.encode(document)


def remove_database(path: str) -> None:
    """Remove a SQLite file if it exists, with the files that SQLite keeps beside it."""
    for suffix in ("", "-wal", "-shm", "-journal"):
        with suppress(FileNotFoundError):
            os.unlink(path + suffix)


def is_configuration(path: str) -> bool:
    """Return whether a path among the scripts lies in the folder of `config.sh`."""
    return path.startswith(f"{CONFIG}/")
