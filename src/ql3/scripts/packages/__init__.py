"""The pip and npm packages that scripts import. Each manager has one Task, which lists them."""
