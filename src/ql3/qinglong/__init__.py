"""All that exists only for people who come from QingLong."""
