"""Delivery of the outbox, in a short-lived process."""
