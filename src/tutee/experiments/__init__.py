"""Experiment files: reading them, running them, and storing what they give."""
