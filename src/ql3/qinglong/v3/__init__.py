"""QingLong 3's command files."""
