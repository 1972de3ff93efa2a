"""The sentences about due times and problems, by subject. `table` joins them."""
