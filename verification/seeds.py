"""The tests whose outcome depends on sampling, on twenty other seeds."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
SUITES = {
    "generator and committee": (
        "tests/kernels/test_random.py",
        *(
            f"tests/committee/test_{name}.py"
            for name in (
                "reference_simulation",
                "finite_size",
                "engines",
                "training_data",
                "plateaus",
            )
        ),
        "tests/committee/test_activations.py::test_engines_follow_the_limit",
        "tests/committee/test_activations.py::test_relu_against_the_peer_simulator",
    ),
    "plasticity": (
        "tests/plasticity/test_acceptance.py",
        "tests/plasticity/test_measures.py",
        "tests/plasticity/test_prediction.py",
    ),
}


def pytest(*arguments, **options):
    """Return the names of the tests that fail, and pytest's last line."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=line", *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False, **options)
    if done.returncode > 1:
        raise RuntimeError(done.stdout + done.stderr)
    return re.findall(r"^FAILED (.*?)(?: - .*)?$", done.stdout, re.M), done.stdout.splitlines()[-1]


def checks():
    for name, tests in SUITES.items():
        for seed in range(1, 21):
            failed, summary = pytest(f"--reseed={seed}", *tests)
            yield " ".join([f"{name}, seed {seed}: {summary}", *failed]), not failed
