"""The runner for this machine. It alone knows the paths, the uids and the supervisor."""
