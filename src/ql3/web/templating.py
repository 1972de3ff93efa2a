"""Renders the panel's templates. Every value is escaped, so users' text stays text."""

import os
from collections.abc import Mapping
from functools import cache

from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined

from ql3 import __version__
from ql3.deployment.folder import Deployment
from ql3.model.fields import MAX_INTEGER
from ql3.model.ids import new_id
from ql3.model.messages import Message
from ql3.model.runs.exit_codes import format_exit_code
from ql3.model.spans import iso_time
from ql3.model.tasks.command_text import command_line
from ql3.model.units import format_size
from ql3.web import assets


def render(deployment: Deployment, template: str, context: Mapping[str, object]) -> str:
    """Return the HTML of a template."""
    return _environment(deployment).get_template(template).render(context)


@cache
def _environment(deployment: Deployment) -> Environment:
    # The process comes and goes, and compiling a page costs more than rendering it.
    cache_folder = deployment.path("cache")
    os.makedirs(cache_folder, mode=0o700, exist_ok=True)
    environment = Environment(
        loader=FileSystemLoader(os.path.join(os.path.dirname(__file__), "templates")),
        bytecode_cache=FileSystemBytecodeCache(cache_folder),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        finalize=lambda value: "" if value is None else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "asset": assets.path,
        "command_line": command_line,
        "exit_code": format_exit_code,
        "iso_time": iso_time,
        "Message": Message,
        "NEVER": MAX_INTEGER,
        "new_id": new_id,
        "size": format_size,
        "version": __version__,
    }
    return environment
