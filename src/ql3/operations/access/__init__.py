"""Operations on Projects, users and credentials."""
