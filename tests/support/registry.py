"""A pip and npm registry on loopback, for packages that a test makes up."""

import io
import json
import shutil
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

needs_npm = pytest.mark.skipif(
    not shutil.which("npm"), reason="npm is not installed: Debian's package is npm"
)


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Registry:
    """Serves a folder. pip's index is at `/simple`, and npm's at the top."""

    def __init__(self, folder, url):
        self.folder = folder
        self.url = url

    @classmethod
    @contextmanager
    def serving(cls, folder):
        """Yield a registry that is empty."""
        folder.mkdir()
        handler = partial(_QuietHandler, directory=folder)
        with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            yield cls(folder, f"http://127.0.0.1:{server.server_port}")
            server.shutdown()

    def add_wheel(self, name, files, version="1.0.0", requires=(), program=None):
        """Publish a pip package. `program` is the function that a command of its name calls."""
        info = f"{name}-{version}.dist-info"
        metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        metadata += [f"Requires-Dist: {requirement}" for requirement in requires]
        files = files | {
            f"{info}/METADATA": "\n".join(metadata) + "\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        }
        if program:
            files[f"{info}/entry_points.txt"] = f"[console_scripts]\n{name} = {program}\n"
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
        folder = self.folder / "simple" / name
        folder.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            for path, text in files.items():
                wheel.writestr(path, text)

    def add_tarball(self, name, files, version="1.0.0", **fields):
        """Publish an npm package as its latest version. `fields` go into its `package.json`."""
        package = {"name": name, "version": version, **fields}
        tarball = f"{name}-{version}.tgz"
        with tarfile.open(self.folder / tarball, "w:gz") as archive:
            for path, text in (files | {"package.json": json.dumps(package)}).items():
                member = tarfile.TarInfo(f"package/{path}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        index = self.folder / name
        versions = json.loads(index.read_text())["versions"] if index.exists() else {}
        versions[version] = package | {"dist": {"tarball": f"{self.url}/{tarball}"}}
        listing = {"name": name, "dist-tags": {"latest": version}, "versions": versions}
        index.write_text(json.dumps(listing))
