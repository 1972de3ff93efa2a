"""The daemon's duties. In each turn of its loop, every one does a bounded piece of its work."""
