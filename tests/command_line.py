"""Running the command line, in this process and in another."""

import subprocess
import sys
import time
import warnings
from unittest import mock

import pytest
import xarray as xr

from tutee import cli
from tutee.experiments.file import load

SMALL = """\
title = "Small"

[committee]
Q = [[0.2, 0.0], [0.0, 0.1]]
R = [[0.1], [0.0]]
learning_rate = 1.0

[run]
alpha = [0, 1, 2]
n_inputs = 100
replicas = 20
seed = 7
"""


def parse(text):
    return load(text).experiment()


def tutee(*arguments):
    """Return the exit status."""
    argv = ["tutee", *map(str, arguments)]
    with mock.patch("sys.argv", argv), warnings.catch_warnings(), pytest.raises(SystemExit) as end:
        cli.main()
    return end.value.code


def run_text(folder, text, *options, out="out"):
    file = folder / "experiment.toml"
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return tutee("run", file, "--out", folder / out, *options)


def stored(folder):
    with xr.open_datatree(folder / "result.nc") as tree:
        return tree.load()


def start(*arguments, prelude=""):
    code = f"{prelude}\nfrom tutee.cli import main; main()"
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_until(condition):
    deadline = time.monotonic() + 240  # only so that a failure ends
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
