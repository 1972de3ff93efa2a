"""The private folder: settings, file checks, logs, receipts and the wake-up."""
