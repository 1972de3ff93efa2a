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
command -v git >/dev/null || missing="$missing git"
[ -n "$missing" ] || exit 0

[ "$(id -u)" = 0 ] || sudo="sudo -n"
echo "Installing: $missing"
$sudo apt-get update -qq && $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y $missing >/dev/null ||
    echo "Could not install: $missing"
