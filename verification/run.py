"""Run the long comparisons: ``python verification/run.py [NAME ...]``.

Each is a module here whose ``checks()`` yields (description with the measured figure, passed).
The exit status is 1 if any fails.
"""

import sys
from importlib import import_module

NAMES = ("committee", "plasticity")

if __name__ == "__main__":
    outcomes = []
    for name in sys.argv[1:] or NAMES:
        for description, passed in import_module(name).checks():
            print("pass" if passed else "FAIL", description, flush=True)
            outcomes.append(bool(passed))
    print(f"{sum(outcomes)} passed, {outcomes.count(False)} failed")
    sys.exit(not all(outcomes))
