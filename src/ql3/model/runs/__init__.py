"""Runs and Attempts, and the rules that admit and start them."""
