"""Starts and watches jobs. It never opens the database.

`interface` is all that the daemon knows of it. `local` implements that on this machine, through a
`supervisor` process and a receipt for each Attempt.
"""
