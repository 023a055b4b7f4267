"""Committee machines in experiment files."""
