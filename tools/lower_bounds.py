"""Print the oldest release of each dependency that pyproject.toml allows, as pip constraints."""

import re
import sys
import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).parent.parent / "pyproject.toml"

_BOUNDED = re.compile(r"(?P<name>[\w.-]+)(\[.*\])?>=(?P<version>[\w.]+)")


def pin(requirement):
    """Turn `name[extra]>=1.2,<2` into `name==1.2`."""
    bounded = _BOUNDED.match(requirement)
    if not bounded:
        sys.exit(f"{requirement} has no lower bound: write NAME>=VERSION in pyproject.toml")
    return f"{bounded['name']}=={bounded['version']}"


def main():
    project = tomllib.loads(PYPROJECT.read_text())["project"]
    for requirement in project["dependencies"] + project["optional-dependencies"]["postgres"]:
        print(pin(requirement))


if __name__ == "__main__":
    main()
