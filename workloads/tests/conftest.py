"""What every test of the workloads runs under."""

import importlib.util

import pytest


@pytest.fixture(autouse=True)
def one_thread(monkeypatch: pytest.MonkeyPatch) -> None:
    """Two threads spend most of a tiny kernel waiting for each other."""
    if importlib.util.find_spec("torch"):
        monkeypatch.setattr("gpuwarden_workloads.device.CPU_THREADS", 1)
