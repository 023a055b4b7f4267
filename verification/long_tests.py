"""The tests that are too long for the usual run; tests/conftest.py lists them."""

from seeds import pytest


def checks():
    failed, summary = pytest("-m", "long", "-n", "2")
    yield " ".join([summary, *failed]), not failed
