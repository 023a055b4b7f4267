"""Verbs that simulate students of several sizes, or read such runs, and measure one thing."""
