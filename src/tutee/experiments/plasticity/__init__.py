"""Noisy plasticity in experiment files."""
