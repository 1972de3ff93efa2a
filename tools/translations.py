"""Bring the gettext catalogues up to date with the source, and compile them.

Run it as `make translations`. It reads the syntax trees itself, because Babel's extractor takes
the first part of an f-string or a sum for a template, and has to be told each error class.
"""

import ast
from collections.abc import Iterator
from pathlib import Path

from babel.messages import Catalog
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po, write_po
from jinja2 import Environment, nodes

import ql3
from ql3.model.access.roles import ROLES

PACKAGE = Path(ql3.__file__).parent
CATALOGS = sorted(PACKAGE.glob("locale/*/LC_MESSAGES/ql3.po"))


def templates() -> set[str]:
    """Return every English template that a catalogue should translate."""
    found: set[str] = set(ROLES)  # The panel shows a role by translating its name.
    for _, argument in python_arguments():
        if isinstance(argument, ast.Constant):
            found.add(str(argument.value))
    found.update(_jinja_templates())
    return found


def python_arguments() -> Iterator[tuple[Path, ast.expr]]:
    """Yield the first argument of each call that takes a template, with its file."""
    trees = {path: ast.parse(path.read_text()) for path in sorted(PACKAGE.rglob("*.py"))}
    errors = _error_classes(list(trees.values()))
    callees = {"Message", "say", *(error.name for error in errors)}
    for path, tree in trees.items():
        for call in _calls(tree):
            if _last_name(call.func) in callees:
                yield path, call.args[0]
        for error in errors:
            if error in tree.body:
                for call in _calls(error):
                    if ast.unparse(call.func) == "super().__init__":
                        yield path, call.args[0]


def _calls(tree: ast.AST) -> Iterator[ast.Call]:
    """Yield the calls that have a positional argument."""
    return (node for node in ast.walk(tree) if isinstance(node, ast.Call) and node.args)


def _last_name(node: ast.expr) -> str:
    """Return `say` for both `say` and `visit.say`."""
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _error_classes(trees: list[ast.Module]) -> list[ast.ClassDef]:
    """Return the definitions of all classes that derive from Ql3Error, and its own."""
    classes = [node for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)]
    errors = [node for node in classes if node.name == "Ql3Error"]
    for error in errors:  # The list grows as it is read, so that it reaches every depth.
        errors.extend(node for node in classes if error.name in map(_last_name, node.bases))
    return errors


def _jinja_templates() -> Iterator[str]:
    """Yield the literals that the panel's pages pass to `say` or to `Message`."""
    for path in PACKAGE.glob("web/templates/*.html"):
        for call in Environment().parse(path.read_text()).find_all(nodes.Call):
            callee = getattr(call.node, "attr", None) or getattr(call.node, "name", "")
            if callee in ("Message", "say") and isinstance(call.args[0], nodes.Const):
                yield call.args[0].value


def read(path: Path) -> Catalog:
    """Read a `.po` file."""
    with path.open("rb") as file:
        return read_po(file, abort_invalid=True)


def write(path: Path, catalog: Catalog) -> None:
    """Write a `.po` file, and the compiled `.mo` beside it."""
    with path.open("wb") as file:
        write_po(file, catalog, width=0, no_location=True, sort_output=True)
    with path.with_suffix(".mo").open("wb") as file:
        write_mo(file, catalog)


def update(path: Path, wanted: set[str]) -> None:
    """Add an empty entry for each new template, and list the entries that need a person.

    A translation whose template is gone stays until someone deletes it, since it is usually the
    best start for the reworded one.
    """
    catalog = read(path)
    for template in wanted:
        if template not in catalog:
            catalog.add(template, "")
    for entry in list(catalog):
        if not entry.id:  # The header.
            continue
        if entry.id in wanted:
            if not entry.string:
                print(f"{catalog.locale}: untranslated: {entry.id}")
        elif entry.string:
            print(f"{catalog.locale}: left over: {entry.id}")
        else:
            catalog.delete(entry.id)
    write(path, catalog)


if __name__ == "__main__":
    for catalog_path in CATALOGS:
        update(catalog_path, templates())
