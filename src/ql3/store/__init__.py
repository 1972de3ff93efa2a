"""All SQL, written once, a file for each subject. `dialects` holds what the databases differ in."""
