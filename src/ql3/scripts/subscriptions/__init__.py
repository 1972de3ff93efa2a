"""Subscriptions. Each is an ordinary Task whose command is a `ql repo` or `ql raw` line."""
