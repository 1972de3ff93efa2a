"""QingLong 2.x's Open API.

Each route is an operation, composed of ordinary operations inside one transaction.
"""

from ql3.qinglong.v2.open_api import crons, dependencies, envs, files, logs, subscriptions, system
from ql3.qinglong.v2.open_api.route import Route

ROUTES = [
    member
    for module in (envs, crons, logs, subscriptions, dependencies, files, system)
    for member in vars(module).values()
    if isinstance(member, Route)
]
"""Every route, in the order of definition, which is also the order in which paths are matched."""
