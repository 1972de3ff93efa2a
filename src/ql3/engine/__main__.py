"""What `ql3 serve` becomes once the deployment is in order. Starting afresh sheds the command line's imports."""

import sys
from contextlib import closing

from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.engine.daemon import Daemon, claim_deployment
from ql3.model.definitions import Schemas
from ql3.model.errors import Ql3Error
from ql3.store.connect import connect

try:
    deployment = Deployment(Settings.inherited())
    claim_deployment(deployment)
    # The loop retries, so a long write elsewhere never keeps it from signals and finished jobs.
    with closing(connect(deployment, patience_ms=100)) as db:
        Daemon(db, deployment, Schemas()).run()
except Ql3Error as error:
    sys.exit(f"ql3: {error}")
