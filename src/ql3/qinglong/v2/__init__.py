"""What users of QingLong 2.x need: adoption, the Open API and the `task` command."""
