"""The administration service, and the operations that every interface calls."""
