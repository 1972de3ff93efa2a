"""The keeper: one small process that starts jobs, minds them and outlives the daemon.

It imports only the standard library, the receipts and the logs.
"""
