"""Outside programs, played by scripts that log their arguments."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
from waiting import wait_until

from gpuwarden_workloads import catalogue, external
from gpuwarden_workloads.child import Child, Message

ENTRIES = {entry["name"]: entry for entry in catalogue.load() if "requires" in entry}
KEEP_RUNNING = f"exec {shutil.which('sleep')} 600"
SCRIPTS = {"gmx": f'case "$*" in *"-deffnm md"*) {KEEP_RUNNING};; esac'}


class Machine:
    """A PATH that holds only what a test installs."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.log = folder / "calls"
        self.log.touch()
        self.children: list[Child] = []

    def install(self, program: str, script: str) -> None:
        path = self.folder / program
        path.write_text(f'#!/bin/sh\necho "$*" >> "{self.log}"\n{script}\n')
        path.chmod(0o755)

    def run_until(self, name: str, event: str) -> Message:
        entry = ENTRIES[name]
        child = Child({**entry, "params": entry["params"] | {"settle_s": 0.1}}, 0, "cpu")
        self.children.append(child)
        messages: list[Message] = []

        def is_over() -> bool:
            messages.extend(child.poll())
            return child.finished or any(message["event"] == event for message in messages)

        wait_until(is_over)
        return messages[-1]


@pytest.fixture
def machine(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Machine]:
    (tmp_path / "model.gguf").touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv(external.MODEL_VARIABLE, str(tmp_path / "model.gguf"))
    machine = Machine(tmp_path)
    yield machine
    for child in machine.children:
        child.kill()


@pytest.mark.parametrize(
    ("name", "asks_for_the_gpu"),
    [
        ("gromacs_water", "-nb gpu -pme gpu"),
        ("blender_cycles", 'scene.cycles.device = "GPU"'),
        ("llama_cpp_decode", "model.gguf -ngl 999"),
        ("ffmpeg_nvenc", "-c:v h264_nvenc"),
    ],
)
def test_the_required_program_is_run_on_the_gpu(
    machine: Machine, name: str, asks_for_the_gpu: str
) -> None:
    (program,) = ENTRIES[name]["requires"]
    machine.install(program, SCRIPTS.get(program, KEEP_RUNNING))
    assert machine.run_until(name, "steady") == {"event": "steady"}
    wait_until(lambda: asks_for_the_gpu in machine.log.read_text())


@pytest.mark.parametrize("name", ENTRIES)
def test_a_missing_program_is_named(machine: Machine, name: str) -> None:
    (program,) = ENTRIES[name]["requires"]
    assert f"{program} is not on PATH" in machine.run_until(name, "failed")["error"]


def test_a_program_that_ends_fails_the_run(machine: Machine) -> None:
    machine.install("ffmpeg", "exit 3")
    assert "ended with status 3" in machine.run_until("ffmpeg_nvenc", "failed")["error"]


def test_llama_cpp_asks_for_a_model(machine: Machine, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv(external.MODEL_VARIABLE)
    assert "Set GPUWARDEN_GGUF" in machine.run_until("llama_cpp_decode", "failed")["error"]
