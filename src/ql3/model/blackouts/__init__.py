"""Blackouts: the times in which chosen Tasks do not start on schedule."""
