"""What the tests share: deployments, in this process or of real ones, and a PostgreSQL server."""
