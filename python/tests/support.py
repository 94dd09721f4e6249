"""The repository's recordings, and the command that results are compared with."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
CORPUS = ROOT / "corpus"
FIXTURES = ROOT / "crates/gpuwarden/tests/fixtures/audit"
AGENT = ROOT / "crates/gpuwarden/tests/cli/fleet/fixtures/agent-v1"
TRAINING = CORPUS / "gpt2_train.parquet"
FINE = CORPUS / "wide/bert_5_train.parquet"

# The wheel's command, and the binary that Cargo builds if $GPUWARDEN names it.
SCRIPT = Path(sys.executable).with_name("gpuwarden")
BINARY = os.environ.get("GPUWARDEN", SCRIPT)


def run(*command: object, **options: Any) -> "subprocess.CompletedProcess[str]":
    return subprocess.run([*map(str, command)], capture_output=True, text=True, **options)


def command_json(*arguments: object) -> Any:
    return json.loads(run(BINARY, *arguments, "--json").stdout)


def python(code: str) -> str:
    done = run(sys.executable, "-c", code)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def children(pid: int) -> list[int]:
    every = [int(path.name) for path in Path("/proc").glob("[0-9]*")]
    return [own for own in every if status(own, "PPid") == str(pid)]


def is_running(pid: int) -> bool:
    return status(pid, "State") not in (None, "Z")


def status(pid: int, field: str) -> str | None:
    try:
        return Path(f"/proc/{pid}/status").read_text().partition(f"\n{field}:")[2].split()[0]
    except OSError:
        return None


def smi_log(seconds: int, utilisation: int = 97, power_w: int = 420) -> str:
    rows = [
        f"2026/03/14 09:{at // 60:02}:{at % 60:02}.000, 0, {utilisation} %, 40 %, 20000 MiB, "
        f"{power_w + at % 7} W\n"
        for at in range(seconds)
    ]
    header = "timestamp, index, utilization.gpu [%], utilization.memory [%], memory.used [MiB], "
    return f"{header}power.draw [W]\n{''.join(rows)}"
