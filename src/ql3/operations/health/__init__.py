"""Operations that tell whether anything needs a person: status, nodes and channels."""
