import json
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference():
    return json.loads((Path(__file__).parents[1] / "reference" / "plasticity.json").read_text())
