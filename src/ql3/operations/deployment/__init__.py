"""Creating, upgrading, backing up and moving a whole deployment."""
