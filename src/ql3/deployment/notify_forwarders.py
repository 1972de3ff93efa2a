"""The `notify.py` and `sendNotify.js` that lie beside scripts, since scripts test for those files.

Each only loads the file that the job's environment names: the user's own at the top of the scripts,
or else ql3's. So they hold no key, and never go out of date.
"""

import codecs
import os
from typing import Any

import msgspec

from ql3.deployment import script_files
from ql3.model.errors import Ql3Error

_PYTHON = b'''\
"""Written by ql3. It loads your notify.py at the top of the scripts, or else ql3's own."""

import os
import sys
from importlib.util import module_from_spec, spec_from_file_location

if "file_notify_py" not in os.environ:
    raise ImportError("notify works only in a script that `task` starts")
_spec = spec_from_file_location(__name__, os.environ["file_notify_py"])
_module = module_from_spec(_spec)
sys.modules[__name__] = _module
_spec.loader.exec_module(_module)
globals().update({name: value for name, value in vars(_module).items() if name[:2] != "__"})
'''
_COMMON_JS = b"""\
// Written by ql3. It loads your sendNotify.js at the top of the scripts, or else ql3's own.
exports.sendNotify = undefined; // An ES module imports only the names that it can read here.
module.exports = require(process.env.file_notify_js);
"""
_ES_MODULE = b"""\
// Written by ql3. It loads your sendNotify.js at the top of the scripts, or else ql3's own.
import { createRequire } from "module";

const loaded = createRequire(import.meta.url)(process.env.file_notify_js);
export const sendNotify = loaded.sendNotify;
export default loaded;
"""

VARIABLES = {"notify.py": "file_notify_py", "sendNotify.js": "file_notify_js"}
"""The variable that each of them follows, as 2.x names it."""


def contents(package_path: str | None) -> dict[str, bytes]:
    """Return the files by name, in the form that suits the `package.json` beside them."""
    is_es_module = package_path is not None and _has_es_modules(package_path)
    return {"notify.py": _PYTHON, "sendNotify.js": _ES_MODULE if is_es_module else _COMMON_JS}


def _has_es_modules(package_path: str) -> bool:
    """Return whether a `package.json` makes ES modules of the `.js` files beside it."""
    try:
        content = script_files.read(*os.path.split(package_path))
        package = msgspec.json.decode(content.removeprefix(codecs.BOM_UTF8), type=dict[str, Any])
    except (Ql3Error, msgspec.DecodeError):
        return False
    return package.get("type") == "module"
