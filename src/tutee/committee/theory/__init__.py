"""The order-parameter equations and their 1/N corrections; see docs/committee-theory.md."""
