"""The file for `ql3 apply`, read and written."""

import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import msgspec
import yaml

from ql3.importers import documents, text
from ql3.model.errors import Invalid, error_context
from ql3.model.fields import check_size, convert, pages
from ql3.model.tasks.options import TaskOptions
from ql3.operations.tasks.catalog import TaskRevision
from ql3.operations.tasks.manifests import MAX_TASKS, Declared, Manifest

_KEYS = {key.lower(): key for key in (*TaskOptions.__struct_encode_fields__, "tasks")}
_KEYS |= {"tz": "timezone", "var": "variables", "label": "labels", "secret": "secrets"}
_LISTS = ("cron", "every", "after", "afterFailure", "variables")
_MAPPINGS = ("env", "secrets", "labels")
_NOTHING = (None, "", "null", "~")
_SWITCHES = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(
    ("false", "no", "off"), False
)


def read(path: str) -> Manifest:
    with error_context("standard input" if path == "-" else path):
        content = text.read(path, documents.MAX_SIZE)
        is_json = path.lower().endswith(".json") or (
            path == "-" and content.lstrip().startswith("{")
        )
        document = documents.parse_json(content) if is_json else documents.parse_yaml(content)
        return parse(document, None if path == "-" else os.path.abspath(path))


def parse(document: Any, path: str | None) -> Manifest:
    if not isinstance(document, dict):
        raise Invalid("expected `tasks:` with a Task under each id; `ql3 export` shows the form")
    top = _keyed({key: value for key, value in document.items() if not key.startswith("x-")})
    if unknown := top.keys() - {"name", "timezone", "tasks"}:
        raise Invalid(
            f"{min(unknown)} belongs under a Task; the file itself takes name, timezone and tasks"
        )
    tasks = top.get("tasks")
    if not isinstance(tasks, dict):
        raise Invalid("tasks must map each Task's id to its options; write `tasks: {}` for none")
    if len(tasks) > MAX_TASKS:
        raise Invalid(f"the file holds over {MAX_TASKS:,} Tasks; split it")
    folder = os.path.dirname(path) if path else os.getcwd()
    manifest = convert({"name": top.get("name"), "path": path, "tasks": {}}, Manifest)
    for task_id, stated in tasks.items():
        with error_context(f"tasks.{task_id[:128]}"):
            options = _options(stated)
            if "timezone" in top:
                options.setdefault("timezone", top["timezone"])
            if isinstance(cwd := options.get("cwd"), str):
                check_size("cwd", cwd, 4096)
                options["cwd"] = os.path.normpath(os.path.join(folder, os.path.expanduser(cwd)))
            manifest.tasks[task_id] = convert(options, TaskOptions, strict=False)
    return manifest


@lru_cache(maxsize=256)
def _key(typed: str) -> str:
    plain = typed.strip().lower().replace("-", "").replace("_", "")
    if plain not in _KEYS:
        from difflib import get_close_matches

        close = get_close_matches(plain[:60], _KEYS, 1)
        raise Invalid(
            f"unknown key {typed[:60]}; "
            + (f"did you mean {_KEYS[close[0]]}?" if close else "see `ql3 apply --help`")
        )
    return _KEYS[plain]


def _keyed(mapping: dict[str, Any]) -> dict[str, Any]:
    keyed = {_key(key): value for key, value in mapping.items()}
    if len(keyed) < len(mapping):
        raise Invalid("one option appears under two spellings; remove one")
    # To YAML a lone ~ is null, but as a directory it means what it does in a shell.
    return {
        key: value
        for key, value in keyed.items()
        if value not in _NOTHING or (key, value) == ("cwd", "~")
    }


def _options(stated: Any, *, of_task: bool = True) -> dict[str, Any]:
    if not isinstance(stated, dict):
        raise Invalid("expected options such as `command:` and `cron:`, indented below the id")
    options = _keyed(stated)
    for key, value in options.items():
        if key in _LISTS and not isinstance(value, list):
            options[key] = [value]
        elif key in ("enabled", "boot", "qinglong", "manage") and isinstance(value, str):
            options[key] = _SWITCHES.get(value.lower(), value)
        elif key in ("overlap", "misfire", "notify") and isinstance(value, str):
            options[key] = value.lower()
        elif (
            key in _MAPPINGS
            and isinstance(value, list)
            and all(isinstance(x, str) and "=" in x for x in value)
        ):
            options[key] = dict(each.split("=", 1) for each in value)
        elif key == "triggers" and of_task and isinstance(value, dict):
            options[key] = {
                trigger_id: _options(each, of_task=False) for trigger_id, each in value.items()
            }
    return options


def document(declared: Iterable[Declared]) -> dict[str, Any]:
    return {"tasks": {each.task_id: plain(each.options) for each in declared}}


def plain(options: msgspec.Struct) -> dict[str, Any]:
    """As a person would write it: the command first, and a lone schedule without its list."""
    stated: dict[str, Any] = msgspec.to_builtins(options)
    for each in (stated, *stated.get("triggers", {}).values()):
        each |= {key: each[key][0] for key in _LISTS[:-1] if len(each.get(key, ())) == 1}
    return {
        key: stated[key] for key in ("name", "description", "command") if key in stated
    } | stated


def diff(old: TaskRevision, new: TaskRevision) -> list[str]:
    """A unified diff of two revisions, as this file would state them."""
    from difflib import unified_diff

    def lines(revision: TaskRevision) -> list[str]:
        content = (
            plain(revision.options) if revision.options else msgspec.to_builtins(revision.spec)
        )
        return to_yaml(content | {"enabled": revision.enabled}).splitlines()

    return list(
        unified_diff(
            lines(old),
            lines(new),
            f"revision {old.revision}",
            f"revision {new.revision}",
            lineterm="",
        )
    )


def yaml_pieces(whole: dict[str, Any]) -> Iterator[str]:
    """A `document`, a page of Tasks at a time: PyYAML's tree of a Task takes several times the Task's memory."""
    yield "tasks:" if whole["tasks"] else "tasks: {}"
    for page in pages(list(whole["tasks"].items())):
        yield to_yaml({"tasks": dict(page)}).removeprefix("tasks:\n").rstrip("\n")


def to_yaml(value: object) -> str:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump(value, Dumper=dumper, sort_keys=False, allow_unicode=True, width=1 << 20)
