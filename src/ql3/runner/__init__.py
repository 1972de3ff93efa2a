"""Starts and watches jobs. It never opens the database."""
