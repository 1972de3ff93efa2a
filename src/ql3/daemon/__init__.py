"""The daemon. It meets the administration service only in the database."""
