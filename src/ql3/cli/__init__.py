"""The commands. They parse, call an operation and print; they hold no rule."""
