"""The supervisor: one small process that starts jobs, supervises them and outlives the daemon.

It imports only the standard library, the receipts and the logs.
"""
