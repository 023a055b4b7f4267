"""A user's table: reading it, and making examples of it."""
