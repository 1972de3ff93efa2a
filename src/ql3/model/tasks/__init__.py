"""Tasks and Triggers: their revisions, their options, and the Plans that change them."""
