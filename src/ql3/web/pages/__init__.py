"""The panel's pages. Importing a module registers its routes."""

from ql3.web.pages import (
    actions,
    adoption,
    backfills,
    blackouts,
    calendar,
    chains,
    editor,
    locks,
    packages,
    runs,
    scripts,
    settings,
    sign_in,
    starts,
    subscriptions,
    tasks,
    variables,
)
from ql3.web.visit import ROUTES

__all__ = [
    "ROUTES",
    "actions",
    "adoption",
    "backfills",
    "blackouts",
    "calendar",
    "chains",
    "editor",
    "locks",
    "packages",
    "runs",
    "scripts",
    "settings",
    "sign_in",
    "starts",
    "subscriptions",
    "tasks",
    "variables",
]
