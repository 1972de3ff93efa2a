"""The scripts folder, subscriptions and packages."""
