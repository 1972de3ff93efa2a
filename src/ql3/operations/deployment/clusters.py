"""Creating a cluster, joining it, and moving into it.

The database's URL and the cluster's key are the credential that these need.
"""

import os
import stat
from contextlib import closing

from ql3.deployment import cluster_key, private
from ql3.deployment.folder import MOVED, Deployment
from ql3.deployment.settings import FILE
from ql3.model.access.credentials import Assurance
from ql3.model.errors import Conflict, Damaged, NotFound, Unsafe
from ql3.model.fields import Record
from ql3.model.units import MINUTE, YEAR
from ql3.operations.deployment import bootstrap, moves, node_bindings, upgrades
from ql3.operations.variables import variables
from ql3.store import (
    audit,
    channels,
    credential_records,
    deployment_name,
    integrity,
    nodes,
    schema,
    transfer,
)
from ql3.store.connect import connect_cluster, connect_file
from ql3.store.database import Database
from ql3.store.keys import Keyring

_ADOPTION_TIMEOUT_MS = 10 * MINUTE
"""The cluster's transaction stands idle for as long as the deployment is being verified."""


class OwnerAccess(Record):
    """The oldest owner's ways in. Each is shown once."""

    user_id: str
    token: str
    link: str


class MovedDeployment(Record):
    """What `adopt` moved."""

    revisions: int
    runs: int
    entry: OwnerAccess | None
    """Only if the cluster was created for this."""
    former_name: str | None = None
    """What its channels know it as, if the cluster's notices would give another name."""
    bound: int = 0
    """How many Tasks got the chosen node."""


def create(deployment: Deployment) -> OwnerAccess:
    """Create a cluster in an empty database, and its key file if there is none."""
    with closing(connect_cluster(deployment)) as db, db.migration_transaction():
        if schema.version(db):
            raise Conflict(
                "this database holds a cluster already; "
                "`ql3 cluster recover` prints a new token and link"
            )
        _initialize(db, deployment)
        return _issue_owner_access(db, deployment)


def recover(deployment: Deployment) -> OwnerAccess:
    """Issue a new token and link for the oldest owner."""
    with closing(connect_cluster(deployment)) as db, db.migration_transaction():
        _check_and_migrate(db, deployment)
        return _issue_owner_access(db, deployment)


def prepare_node(deployment: Deployment) -> list[str]:
    """Make the database and this machine's folders ready for a node to serve.

    Return what people should know of the Tasks that an upgrade found.
    """
    _check_url_private(deployment)
    with closing(connect_cluster(deployment)) as db, db.migration_transaction():
        _check_and_migrate(db, deployment)
    deployment.make_folders()
    private.check_folder(deployment.spool, deployment.spool)
    return moves.settle(deployment)


def _check_url_private(deployment: Deployment) -> None:
    """Refuse a settings file that shows a URL to all, since a node's root need not be private."""
    path = deployment.path(FILE)
    settings = deployment.settings
    is_public = (
        os.path.exists(path)
        and os.stat(path).st_mode & stat.S_IROTH
        and os.stat(deployment.root).st_mode & stat.S_IXOTH
    )
    if not is_public:
        return
    with open(path, "rb") as file:
        content = file.read()
    urls = {"database_url": settings.database_url, "heartbeat_url": settings.heartbeat_url}
    for name, url in urls.items():
        if url and url.encode() in content:
            raise Unsafe(
                "{path} shows {name} to every account, and so to every job; mend it with chmod 600",
                path=path,
                name=name,
            )


def _initialize(db: Database, deployment: Deployment) -> None:
    key_file = os.path.abspath(deployment.settings.cluster_key_file)
    if not os.path.lexists(key_file):
        os.makedirs(os.path.dirname(key_file), 0o755, exist_ok=True)
        cluster_key.create(key_file)
    bootstrap.initialize(db, deployment)


def _check_and_migrate(db: Database, deployment: Deployment) -> None:
    """Refuse a wrong key or a schema that is too new, and migrate an older one."""
    if not schema.version(db):
        raise NotFound("this database holds no cluster; run `ql3 cluster init`")
    schema.migrate(db)
    # A wrong key raises here, which undoes the migration too.
    keyring = Keyring(db, deployment)
    keyring.material(keyring.active("pepper"))


def _issue_owner_access(db: Database, deployment: Deployment) -> OwnerAccess:
    from ql3.deployment import listening

    owner = bootstrap.oldest_owner(db)
    now_ms = db.now_ms()
    _, token = credential_records.issue(
        db,
        Keyring(db, deployment),
        kind="token",
        name="cluster",
        user_id=owner,
        assurance=int(Assurance.DELEGATED),
        role="owner",
        created_at_ms=now_ms,
        expires_at_ms=now_ms + YEAR,
    )
    audit.record(db, "token.add", owner)
    url = _panel_url(db, deployment).rstrip("/")
    link = listening.link(url, bootstrap.owner_link(db, deployment).text())
    return OwnerAccess(user_id=owner, token=token.text(), link=link)


def _panel_url(db: Database, deployment: Deployment) -> str:
    """Return the public URL, else a serving node's, else the one that this node would have."""
    settings = deployment.settings
    if settings.public_url:
        return settings.public_url
    urls = [node.url for node in nodes.serving(db, deployment) if node.url]
    scheme = "https" if settings.tls_cert else "http"
    return urls[0] if urls else f"{scheme}://{settings.listen}"


def prepare_source(source: Deployment) -> bootstrap.Preparation:
    """Bring a deployment that is to be adopted to exactly this release's schema."""
    source.require()
    source.check_private()
    with closing(connect_file(source)) as db:
        schema.check_not_newer(db)
    upgrade = upgrades.upgrade(source)
    return bootstrap.Preparation(created=False, upgrade=upgrade, notes=moves.settle(source))


def adopt(source: Deployment, cluster: Deployment, *, node: str | None) -> MovedDeployment:
    """Copy a stopped deployment into an empty cluster, in one transaction.

    `node` is where its Tasks are to run: a name, a label or `any`. Those that name one keep it.
    The caller has called `prepare_source`, and holds the deployment's daemon lock.
    """
    with (
        closing(connect_file(source)) as old,
        closing(connect_cluster(cluster, lock_timeout_ms=_ADOPTION_TIMEOUT_MS)) as db,
        old.transaction(),  # The write lock keeps commands from changing the source meanwhile.
        db.migration_transaction(),
    ):
        node_bindings.check_choice(old, node)
        created = not schema.version(db)
        if created:
            _initialize(db, cluster)
        else:
            _check_and_migrate(db, cluster)
        old_keyring = Keyring(old, source)
        keyring = Keyring(db, cluster)
        _verify_source(old, old_keyring)
        # The old keys come along only until the secrets are encrypted under the cluster's.
        for key in old_keyring.usable("data"):
            key.state = "retired"
            keyring.add(key, old_keyring.material(key.key_id))
        runs = transfer.copy(old, db, source)
        variables.reencrypt_all(db, keyring)
        revisions = _verify_copy(db, keyring)
        bound = node_bindings.bind(db, node)
        audit.record(db, "deployment.adopt", bootstrap.oldest_owner(db))
        # Before the commit: a source that wrongly refuses to serve is safer than two that fire.
        private.write(source.path(MOVED), b"")
        db.wake_daemons()
        owner_access = _issue_owner_access(db, cluster) if created else None
        moved = MovedDeployment(revisions=revisions, runs=runs, entry=owner_access, bound=bound)
        name = deployment_name.read(old, source)
        if channels.of_project(old) and name != deployment_name.read(db, cluster):
            moved.former_name = name
        return moved


def _verify_source(db: Database, keyring: Keyring) -> None:
    _, problems = integrity.check(db, keyring)
    if problems:
        raise Damaged(
            "nothing was moved, since the deployment has a problem: {problem}", problem=problems[0]
        )


def _verify_copy(db: Database, keyring: Keyring) -> int:
    """Refuse a copy with a problem, and return the number of its revisions."""
    revisions, problems = integrity.check(db, keyring)
    if problems:
        raise Damaged(
            "nothing was moved, since the copy has a problem: {problem}", problem=problems[0]
        )
    return revisions
