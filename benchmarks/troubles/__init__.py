"""The parts of `trouble_soak.py`."""
