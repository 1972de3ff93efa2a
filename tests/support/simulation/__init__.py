"""The real daemon on a simulated host, a ledger of what happened there, and judges of its words."""
