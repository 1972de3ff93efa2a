#!/bin/sh
# Installs the Debian packages that the tests need, where it can. Otherwise the tests that need
# them are skipped and say why; with CI set, they fail. The argument names the virtual environment.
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

# Installing Debian's prometheus or pgbouncer would start a server. So those packages are only
# downloaded, and one program is taken out of each.
venv_bin="$(cd "$(dirname "$0")/.." && pwd)/${1:-.venv}/bin"

# unpack PROGRAM PACKAGE...: takes a program out of the first of the packages that exists.
unpack() (
    program=$1
    shift
    folder=$(mktemp -d) || exit
    trap 'rm -rf "$folder"' EXIT
    cd "$folder" || exit
    for package; do
        apt-get download -qq "$package" >/dev/null 2>&1 && break
    done
    dpkg-deb --fsys-tarfile ./*.deb | tar -x ".$program" || exit
    # It may need libraries that are not installed.
    ".$program" --version >/dev/null 2>&1 ||
        $sudo apt-get satisfy -qq -y --no-install-recommends "$(dpkg-deb -f ./*.deb Depends)" >/dev/null ||
        exit
    mv ".$program" "$venv_bin"
)

provide() {
    name=$(basename "$1")
    command -v "$name" >/dev/null || [ -x "$venv_bin/$name" ] && return
    echo "Unpacking into $venv_bin: $name"
    # A fresh machine has no lists of packages yet.
    unpack "$@" || { $sudo apt-get update -qq && unpack "$@"; } || echo "Could not install: $name"
}

provide /usr/bin/promtool promtool prometheus # Newer releases have it in a package of its own.
provide /usr/sbin/pgbouncer pgbouncer
