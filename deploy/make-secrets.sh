#!/bin/sh
# Writes a cluster key, a database password and a self-signed certificate to secrets/, beside this file.
# Usage: make-secrets.sh [HOST], where HOST is the DNS name by which clients reach the nodes.
set -eu
umask 077
cd "$(dirname "$0")"
mkdir secrets # Fails rather than replace a key that is in use.
cd secrets

openssl rand -hex 32 >cluster.key
openssl rand -hex 24 >password
echo "*:*:*:ql3:$(cat password)" >pgpass
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 825 -keyout tls.key -out tls.crt \
    -subj /CN=ql3 -addext "subjectAltName=DNS:${1:-localhost},IP:127.0.0.1"
