"""The daemon's short-lived child, which delivers the outbox."""

import signal
import sys
from contextlib import closing

from ql3.deployment.folder import Deployment
from ql3.deployment.settings import Settings
from ql3.model.errors import Ql3Error
from ql3.notify.delivery import deliver
from ql3.store.connect import connect

_TIME_LIMIT_SECONDS = 600


def main() -> None:
    """Deliver what is due, and leave."""
    # The daemon ends a notifier that stalls. This ends one that has outlived its daemon.
    signal.alarm(_TIME_LIMIT_SECONDS)
    try:
        deployment = Deployment(Settings.inherited())
        with closing(connect(deployment)) as db:
            deliver(db, deployment)
    except (Ql3Error, OSError) as error:
        sys.exit(f"ql3: notices cannot be delivered: {error}")


if __name__ == "__main__":
    main()
