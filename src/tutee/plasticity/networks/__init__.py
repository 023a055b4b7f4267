"""Kinds of network, with their units and losses. `base` says what each kind must provide."""
