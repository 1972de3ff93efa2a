"""Moving in from a QingLong 2.x installation."""
