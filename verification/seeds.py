"""The tests marked "statistical", on twenty other seeds."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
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
    def check(seed):
        failed, summary = pytest(f"--reseed={seed}", "-m", "statistical")
        return " ".join([f"seed {seed}: {summary}", *failed]), not failed

    with ThreadPoolExecutor(2) as pool:  # much of a test runs on one core
        yield from pool.map(check, seeds)
