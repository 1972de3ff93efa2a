"""Calls an operation, in this process or over HTTP."""
