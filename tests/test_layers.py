import ast
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src" / "tutee"
LAYERS = {"cli": 6, "__main__": 7, "_outputs": 5, "published": 4, "experiments": 3, "plots": 2}
LAYERS |= {"committee": 1, "plasticity": 1}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "tutee":
            yield from (f"{node.module}.{alias.name}".split(".")[1] for alias in node.names)


@pytest.mark.parametrize("part", sorted({p.stem for p in SOURCE.iterdir()} - {"__init__"}))
def test_imports_point_downwards(part):
    files = [*SOURCE.glob(f"{part}.py"), *SOURCE.glob(f"{part}/**/*.py")]
    others = {name for path in files for name in imported_parts(path)} - {part}
    assert not {name for name in others if LAYERS.get(name, -1) >= LAYERS.get(part, 0)}
