import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def pictures(notebook):
    return sum("image/png" in output.get("data", ()) for output in outputs(notebook))


@each_notebook
def test_it_is_stored_small_and_clean_with_its_pictures(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert pictures(notebook)
    assert path.stat().st_size < 600_000
    assert not [o for o in outputs(notebook) if o.output_type == "error" or o.get("name") == "stderr"]
    assert not re.search(
        r"site-packages|[\s\"'(]/(home|tmp|root|work|Users)/|jupyter\.widget", path.read_text("utf-8")
    )


@each_notebook
@pytest.mark.usefixtures("sentiment_explainer")  # skips where models cannot be had
def test_it_runs_and_draws_the_same_number_of_pictures(path, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    stored = pictures(notebook)
    NotebookClient(notebook, timeout=600, kernel_name="python3").execute(cwd=tmp_path)
    assert pictures(notebook) == stored
