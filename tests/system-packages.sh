#!/bin/sh
# Installs the Debian packages that the tests need, where it can. Otherwise the tests that need
# them are skipped and say why; with CI set, they fail.
missing=
ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || command -v initdb >/dev/null || missing=postgresql
command -v chromium >/dev/null || missing="$missing chromium"
command -v node >/dev/null || missing="$missing nodejs"
command -v npm >/dev/null || missing="$missing npm"
command -v systemd-analyze >/dev/null || missing="$missing systemd"
command -v curl >/dev/null || missing="$missing curl"
command -v zbarimg >/dev/null || missing="$missing zbar-tools"
command -v git >/dev/null || missing="$missing git"

[ "$(id -u)" = 0 ] || sudo="sudo -n"
if [ -n "$missing" ]; then
    echo "Installing: $missing"
    $sudo apt-get update -qq && $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y $missing >/dev/null ||
        echo "Could not install: $missing"
fi

# Installing Debian's prometheus would start its server. So the package is only downloaded, and
# promtool is taken out of it. Newer releases have it in a package of its own.
venv_bin="$(cd "$(dirname "$0")/.." && pwd)/.venv/bin"

unpack_promtool() (
    folder=$(mktemp -d) || exit
    trap 'rm -rf "$folder"' EXIT
    cd "$folder" || exit
    { apt-get download -qq promtool || apt-get download -qq prometheus; } >/dev/null 2>&1 &&
        dpkg-deb --fsys-tarfile ./*.deb | tar -x ./usr/bin/promtool &&
        mv usr/bin/promtool "$venv_bin/promtool"
)

if ! command -v promtool >/dev/null && [ ! -x "$venv_bin/promtool" ]; then
    echo "Unpacking into .venv: promtool"
    # A fresh machine has no lists of packages yet.
    unpack_promtool || { $sudo apt-get update -qq && unpack_promtool; } ||
        echo "Could not install: promtool"
fi
