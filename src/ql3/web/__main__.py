"""Starts the panel process."""

from ql3 import lean_start

with lean_start.importing():
    from ql3.web import server

server.main()
