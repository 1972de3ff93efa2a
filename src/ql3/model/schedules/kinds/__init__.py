"""The kinds of Trigger, a module each."""
