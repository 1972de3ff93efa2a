"""Draws pages. Every value is escaped, so users' text stays text."""

import os
from functools import cache
from typing import Any

from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined

from ql3 import __version__
from ql3.deployment.folder import Deployment
from ql3.model.fields import MAX_INTEGER
from ql3.model.ids import new_id
from ql3.model.tasks.options import command_line
from ql3.model.units import format_size


@cache
def _environment(deployment: Deployment) -> Environment:
    # The process comes and goes, and compiling a page costs more than drawing it.
    os.makedirs(compiled := deployment.path("cache"), 0o700, exist_ok=True)
    environment = Environment(
        loader=FileSystemLoader(os.path.join(os.path.dirname(__file__), "templates")),
        bytecode_cache=FileSystemBytecodeCache(compiled),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        finalize=lambda value: "" if value is None else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "new_id": new_id,
        "version": __version__,
        "size": format_size,
        "NEVER": MAX_INTEGER,
    }
    environment.globals["command_line"] = command_line
    return environment


def render(deployment: Deployment, template: str, **context: Any) -> str:
    return _environment(deployment).get_template(template).render(context)
