#!/bin/sh
# as-user.sh ACCOUNT [PYTEST ARGUMENTS]: root runs the tests as an ordinary account.
#
# That account may be unable to read root's checkout or root's Python. So it gets a copy of the
# checkout, with an environment of its own that is made from the system's Python.
set -eu
account=${1:?name an ordinary account: make test-as-user ACCOUNT=NAME}
shift
home=$(getent passwd "$account" | cut -d: -f6)
[ -d "$home" ] || { echo "$account is not an account with a home: useradd -m $account" >&2; exit 1; }

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
chmod 755 "$copy"
# The history comes too, since the tests of upgrades run earlier releases.
git clone --quiet --no-hardlinks . "$copy"
git diff --binary HEAD | git -C "$copy" apply --allow-empty
cd "$copy"
make .venv/installed-dev PYTHON=/usr/bin/python3
tests/system-packages.sh
chown -R "$account:" .

# Tests that need root are skipped, which CI would count as failures.
runuser -u "$account" -- env -i HOME="$home" LANG=C.UTF-8 PATH=/usr/local/bin:/usr/bin:/bin \
    POSTGRES_BIN="${POSTGRES_BIN:-}" .venv/bin/pytest -n 3 "$@"
