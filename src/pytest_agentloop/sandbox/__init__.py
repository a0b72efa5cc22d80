"""Private copies of the project, and the confined processes that run in them."""
