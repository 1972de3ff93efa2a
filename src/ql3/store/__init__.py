"""All SQL, written once, a file per subject. `sqlite` and `postgres` are thin dialects."""
