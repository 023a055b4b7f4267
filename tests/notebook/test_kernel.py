"""What a notebook shows, in a real kernel. `.ci/run` runs this after the other tests."""

import nbformat
import pytest
from nbclient import NotebookClient

CELLS = {
    "set-up": """
import tutee
from tutee import _progress, committee, plasticity
from tutee.plots import committee as plot

_progress._QUIET_SECONDS = 0
model = committee.Model(Q=[[0.2, 0], [0, 0.1]], R=[[0.1], [0]], learning_rate=0.5)
""",
    "model": "model",
    "progress": "runs = committee.simulate(model, alpha=[0, 5], n_inputs=100, replicas=32, seed=1)",
    "sweep": "tree = tutee.sweep(model, {'learning_rate': [0.5, 1]}, alpha=[0, 5])",
    "quiet sweep": "tree = tutee.sweep(model, {'learning_rate': [1]}, alpha=[5], progress=False)",
    "figure": "plot.figure(None, runs)",
    "panel": "plot.error(None, runs)",
    "figure after pyplot": "plot.figure(None, runs)",
    "figure kept": "figure = plot.figure(None, runs)",
    "optimum": "plasticity.Optimum('The best size is <b>8</b>.', synapses=8)",
}
PRELUDES = {
    "with ipywidgets": "import ipywidgets",
    "without": "import sys; sys.modules['ipywidgets'] = None",  # importing it then fails
}


class Watcher(NotebookClient):
    """Also keeps what each cell has shown and since replaced."""

    def process_message(self, msg, cell, cell_index):
        if msg["msg_type"] == "update_display_data":
            cell.metadata.setdefault("updates", []).append(msg["content"]["data"])
        return super().process_message(msg, cell, cell_index)


@pytest.fixture(scope="module", params=PRELUDES)
def cells(request):
    sources = [PRELUDES[request.param], *CELLS.values()]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(s) for s in sources])
    Watcher(notebook, kernel_name="python3", timeout=600).execute()
    return dict(zip(CELLS, notebook.cells[1:], strict=True))


def test_no_cell_prints_a_warning(cells):
    outputs = [output for cell in cells.values() for output in cell.outputs]
    assert [output.text for output in outputs if output.output_type == "stream"] == []


@pytest.mark.parametrize(("name", "label"), [("progress", "simulation"), ("sweep", "sweep")])
def test_a_bar_shows_and_then_goes(cells, name, label):
    shown = [data.get("text/html", "") for data in cells[name].metadata["updates"]]
    assert any("<progress" in html and f"{label}: " in html for html in shown)
    assert all(output.data == {"text/plain": ""} for output in cells[name].outputs)


@pytest.mark.parametrize("name", ["quiet sweep", "figure kept"])
def test_nothing_shows_unasked(cells, name):
    assert cells[name].outputs == []


@pytest.mark.parametrize("name", ["figure", "panel", "figure after pyplot"])
def test_a_figure_shows_once(cells, name):
    assert sum("image/png" in output.data for output in cells[name].outputs) == 1


def test_models_and_answers_show_as_short_text(cells):
    call = "Model(Q=[[0.2, 0], [0, 0.1]], R=[[0.1], [0]], learning_rate=0.5)"
    assert cells["model"].outputs[0].data == {"text/plain": call}
    assert cells["optimum"].outputs[0].data == {"text/plain": "The best size is <b>8</b>."}
