"""The notebook and the manual's page run as they are written."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from support import ROOT, SCRIPT, run


def test_the_notebook_runs_and_draws_a_step() -> None:
    notebook = nbformat.read(ROOT / "docs/python.ipynb", as_version=4)  # type: ignore[no-untyped-call]
    NotebookClient(notebook, resources={"metadata": {"path": ROOT / "docs"}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [own.text for own in outputs if own.get("name") == "stderr"] == []
    assert any("<svg" in own.get("data", {}).get("text/html", "") for own in outputs)


def test_the_page_s_examples_run(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    run(SCRIPT, "demo", "--out", "tour", check=True)
    blocks = re.findall("```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {"train": lambda: None})
