"""The supervisor: one small process that starts jobs, watches them and outlives the daemon.

A job may wait for it to start, so it imports no library but the standard one.
"""
