"""Adding, ending and explaining Blackouts."""
