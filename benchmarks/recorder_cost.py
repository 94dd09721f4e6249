"""CPU and memory of the 1 Hz recorder beside nvitop's collector, side by side on a real GPU."""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

SETTLE_S = 10
NVITOP = """
import time
from nvitop import Device, ResourceMetricCollector
collector = ResourceMetricCollector(Device.all(), root_pids={1}, interval=1.0)
with collector(tag="benchmark"):
    while True:
        time.sleep(1)
        collector.collect()
"""


@contextmanager
def watchers(gpuwarden: str) -> Iterator[dict[str, psutil.Popen]]:
    """Both programs, by name. One that ends would seem to cost nothing, so that is an error."""
    with tempfile.TemporaryDirectory() as folder:
        commands = {
            "gpuwarden": [gpuwarden, "record", "--rate", "1", "--out", f"{folder}/run"],
            "nvitop": [sys.executable, "-c", NVITOP],
        }
        children = {}
        try:
            for name, command in commands.items():
                children[name] = psutil.Popen(command)
            time.sleep(SETTLE_S)
            require_running(children)
            yield children
            require_running(children)
        finally:
            for child in children.values():
                if child.poll() is None:
                    child.terminate()
                    child.resume()
                    child.wait()


def require_running(children: dict[str, psutil.Popen]) -> None:
    for name, child in children.items():
        if (status := child.poll()) is not None:
            sys.exit(f"{name} ended early with status {status}. Its own message is above.")


def cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return float(times.user + times.system)


def peak_mib(process: psutil.Process) -> float:
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuwarden", default="gpuwarden")
    parser.add_argument("--seconds", type=float, default=300)
    options = parser.parse_args()
    with watchers(options.gpuwarden) as watched:
        before = {name: cpu_seconds(process) for name, process in watched.items()}
        time.sleep(options.seconds)
        require_running(watched)
        results = {
            name: {
                "core_pct": 100 * (cpu_seconds(process) - before[name]) / options.seconds,
                "peak_mib": peak_mib(process),
            }
            for name, process in watched.items()
        }
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
