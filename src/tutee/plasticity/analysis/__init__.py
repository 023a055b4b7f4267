"""Verbs that look at one network, or at one task, outside a simulation."""
