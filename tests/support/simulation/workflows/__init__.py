"""Random walks through Backfills, chains, locks and Blackouts, on one node or two."""
