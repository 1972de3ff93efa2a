"""Operations on Tasks and Triggers."""
