"""Confines a job with what Linux offers to any account: Landlock, and a seccomp filter.

The supervisor imports this, so it uses no third-party library.
"""
