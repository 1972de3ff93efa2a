"""What `ql3 serve` becomes once the deployment is in order. Starting afresh sheds the command line's imports."""

import os
import sys
from contextlib import closing

from ql3.daemon.loop import Daemon
from ql3.daemon.panel_port import PanelPort
from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.model.errors import Ql3Error
from ql3.model.tasks.definitions import Schemas
from ql3.store.connect import connect

try:
    deployment = Deployment(Settings.inherited())
    # The daemon lock and the listening socket come from `ql3 serve`. No child may keep them.
    held = [int(number) for number in os.environ.pop("QL3_HELD", "").split()]
    for descriptor in held:
        os.set_inheritable(descriptor, False)
    port = PanelPort(held[1], deployment.settings) if held[1:] else None
    # The loop retries, so a long write elsewhere never keeps it from signals and finished jobs.
    with closing(connect(deployment, lock_timeout_ms=100)) as db:
        Daemon(db, deployment, Schemas(), port).run()
except Ql3Error as error:
    sys.exit(f"ql3: {error}")
