"""What things are, and the pure rules. Nothing here reads a clock or a database."""
