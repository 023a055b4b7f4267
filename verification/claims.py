"""Every published claim with its verdict. One that does not hold is a finding, not a failure."""

import json
import subprocess
import sys
from pathlib import Path

from tutee.experiments import store
from tutee.published.catalogue import CATALOGUE

OUT = Path(__file__).parents[1] / "results"


def checks():
    for name in CATALOGUE:
        command = [sys.executable, "-m", "tutee", "reproduce", name, "--out", OUT / name]
        subprocess.run(command, check=True, capture_output=True)
        for claim in json.loads(store.read(OUT / name).attrs["claims"]):
            yield f"{name}: {claim['statement']} Measured: {claim['measured']}", claim["verdict"]
