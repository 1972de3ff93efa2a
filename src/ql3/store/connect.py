"""Opens a deployment's database."""

from ql3.deployment.folder import Deployment
from ql3.store import schema
from ql3.store.database import Database
from ql3.store.sqlite import Sqlite


def connect(deployment: Deployment, patience_ms: int = 30_000) -> Database:
    """Never creates or migrates. `patience_ms` is how long to wait for another writer."""
    deployment.require()
    db = Sqlite(deployment.database, deployment.wake, patience_ms=patience_ms)
    try:
        schema.check(db)
    except BaseException:
        db.close()
        raise
    return db
