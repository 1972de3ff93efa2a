"""What needs a person, a module for each subject. Each has a function `find`."""

SHOWN = 10
"""How many problems of each kind are listed."""
