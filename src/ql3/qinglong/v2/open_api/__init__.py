"""QingLong 2.x's Open API. Each route is an operation, composed of ordinary ones inside one transaction."""

from ql3.qinglong.v2.open_api import crons, dependencies, envs, files, logs, subscriptions, system
from ql3.qinglong.v2.open_api.route import Route

ROUTES = [
    each
    for module in (envs, crons, logs, subscriptions, dependencies, files, system)
    for each in vars(module).values()
    if isinstance(each, Route)
]
