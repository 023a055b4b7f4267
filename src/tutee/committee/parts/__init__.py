"""The things that a user can vary, each with one owner. Solvers and engines ask these."""
