"""The papers' experiments, with each claim judged by what is measured."""
