"""The tests marked "statistical", on twenty other seeds."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def pytest(*arguments, **options):
    """Return the names of the tests that fail, and pytest's last line."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=line", *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False, **options)
    if done.returncode > 1:
        raise RuntimeError(done.stdout + done.stderr)
    return re.findall(r"^FAILED (.*?)(?: - .*)?$", done.stdout, re.M), done.stdout.splitlines()[-1]


def checks(seeds=range(1, 21)):
    for seed in seeds:
        failed, summary = pytest(f"--reseed={seed}", "-m", "statistical")
        yield " ".join([f"seed {seed}: {summary}", *failed]), not failed
