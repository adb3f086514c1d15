import nbclient
import nbformat
import pytest

_SLOW_SAMPLES = """
import time
def slowly():
    for sample in images[:3]:
        time.sleep(0.5)
        yield sample
nodestep.validate(session, slowly(), labels[:3]).correct
"""


@pytest.mark.slow
def test_the_example_runs_and_shows_tables_charts_and_progress(digits):
    folder = digits.parents[1]
    notebook = nbformat.read(folder / "accuracy.ipynb", 4)
    notebook.cells.insert(-1, nbformat.v4.new_code_cell(_SLOW_SAMPLES))
    drawn = []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, *arguments):
            drawn.append(message["content"].get("data", {}).get("text/html", ""))
            return super().process_message(message, *arguments)

    Client(notebook, timeout=300, resources={"metadata": {"path": folder}}).execute()
    kept = [
        output.data.get("text/html", "")
        for cell in notebook.cells
        for output in cell.get("outputs", ())
        if "data" in output
    ]
    charts = [each for each in kept if "<table>" in each and "background:" in each]
    for title in ("Confusion matrix", "Advice 1", "verdict", "Sum of nodes"):
        assert any(title in each for each in charts), title
    assert any('class="dataframe"' in each for each in kept)
    assert any("<progress" in each and "validating" in each for each in drawn)
    assert not any("<progress" in each for each in kept)
