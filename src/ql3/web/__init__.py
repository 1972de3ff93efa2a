"""The HTTP API and the panel, in a process that the daemon starts on the first connection.

They hold no rule: whatever they do, they do through an operation.
"""
