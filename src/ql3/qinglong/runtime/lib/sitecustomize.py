"""Runs first in a job's Python, which may be any version: large values, then the user's hook."""

import os
import sys

# A script's own `notify` comes before ours, wherever on the path it lies.
_ours = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [*(folder for folder in sys.path if folder != _ours), _ours]

if "QL3_VALUES_FD" in os.environ:
    with open(int(os.environ.pop("QL3_VALUES_FD")), "rb") as _values:
        for _pair in _values.read().split(b"\0")[:-1]:
            _name, _, _value = _pair.partition(b"=")
            os.environb[_name] = _value
            os.unsetenv(_name)  # Left in the real environment, it would keep any program from starting.

_hook = os.path.join(os.environ.get("dir_config", ""), "task_before.py")  # noqa: SIM112
if os.environ.pop("QL3_FIRST", None) and os.path.isfile(_hook):
    import runpy

    runpy.run_path(_hook)
