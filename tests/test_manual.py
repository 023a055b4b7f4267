import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCKS = {
    str(page.relative_to(ROOT)): blocks
    for page in sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
}


@pytest.mark.filterwarnings("ignore::tutee.TuteeWarning")
@pytest.mark.parametrize("page", BLOCKS)
def test_examples_run_and_print_no_nan(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in BLOCKS[page]:
        exec(block, names)
    assert not re.search(r"\bnan\b", capsys.readouterr().out, re.I)


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^python3 .*pytest.*$", (ROOT / "README.md").read_text("utf-8"), re.M)
    assert command in (ROOT / ".ci" / "run").read_text("utf-8")
