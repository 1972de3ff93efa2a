"""Operations that start, read and explain Runs."""
