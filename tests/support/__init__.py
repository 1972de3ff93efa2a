"""What the tests share: a deployment in this process, one of real processes, and a PostgreSQL server."""
