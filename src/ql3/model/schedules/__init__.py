"""When a Trigger fires."""
