"""Time and memory of offline `classify` beside pandas with scikit-learn, on one nvidia-smi CSV.

The log repeats the corpus's readings on 8 GPUs at 1 Hz, as `--format=csv,nounits` prints them,
or with `--units`, as plain `--format=csv` does.
Each program runs as a whole process, and the peer's time is also given without its imports.
Fitting is not timed. Needs pandas, pyarrow and scikit-learn.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
PEER = [sys.executable, str(HERE / "classify_peer.py")]
GPUS = 8
WINDOW_S = 30
JOB_S = 3600
START = datetime(2026, 1, 5)
# Our name for each column, nvidia-smi's, and the decimals that it prints.
COLUMNS = [
    ("gpu_utilization_pct", "utilization.gpu [%]", 0),
    ("mem_utilization_pct", "utilization.memory [%]", 0),
    ("mem_used_mb", "memory.used [MiB]", 0),
    ("mem_total_mb", "memory.total [MiB]", 0),
    ("power_draw_w", "power.draw [W]", 2),
    ("power_limit_w", "power.limit [W]", 2),
    ("sm_clock_mhz", "clocks.current.sm [MHz]", 0),
    ("temperature_c", "temperature.gpu", 0),
]


@dataclass
class Job:
    """A recording's class, and a line of its readings for each second."""

    label: str
    lines: list[str]


def unit_of(title: str) -> str:
    return title.partition("[")[2].rstrip("]")


def load(gpuwarden: str, recording: Path, folder: Path, units: bool) -> Job:
    table = folder / f"{recording.stem}.csv"
    subprocess.run(
        [gpuwarden, "convert", recording, "--out", table], check=True, capture_output=True
    )
    lines = {}
    with table.open() as rows:
        for row in csv.DictReader(rows):
            if all(row.get(name) for name, _, _ in COLUMNS):
                cells = [
                    f"{float(row[name]):.{decimals}f} {unit_of(title) if units else ''}".rstrip()
                    for name, title, decimals in COLUMNS
                ]
                lines[row["timestamp"][:19]] = ", ".join([row["gpu_name"], *cells])
    table.unlink()
    label = json.loads(Path(f"{table}.meta.json").read_text())["label"]
    return Job(label, list(lines.values()))


def job_at(jobs: list[Job], gpu: int, second: int) -> Job:
    return jobs[(second // JOB_S * GPUS + gpu) % len(jobs)]


def write_log(path: Path, jobs: list[Job], seconds: int) -> None:
    with path.open("w") as log:
        print("timestamp", "index", "name", *(c[1] for c in COLUMNS), sep=", ", file=log)
        for second in range(seconds):
            stamp = f"{START + timedelta(seconds=second):%Y/%m/%d %H:%M:%S}.{second * 7 % 9:03}"
            for gpu in range(GPUS):
                lines = job_at(jobs, gpu, second).lines
                log.write(f"{stamp}, {gpu}, {lines[second % len(lines)]}\n")


def fit_peer(jobs: list[Job], folder: Path) -> Path:
    log, labels, model = folder / "fit.csv", folder / "labels.json", folder / "peer.pickle"
    seconds = JOB_S * (len(jobs) // GPUS + 1)
    write_log(log, jobs, seconds)
    starts = range(0, seconds, WINDOW_S)
    classes = [[job_at(jobs, gpu, start).label for start in starts] for gpu in range(GPUS)]
    labels.write_text(json.dumps(classes))
    subprocess.run([*PEER, log, model, "--fit", labels], check=True)
    return model


def measure(command: list[str], rows: int) -> dict[str, float]:
    """One run. A child's peak memory starts at its parent's, so this script imports little."""
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        child = subprocess.Popen(command, stdout=output)
        _, status, usage = os.wait4(child.pid, 0)
        wall_s = time.perf_counter() - started
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            sys.exit(f"{command[0]} ended with status {child.returncode}. Its message is above.")
        output.seek(0)
        report = json.load(output)
    if (read := sum(gpu["samples"] for gpu in report["gpus"])) != rows:
        sys.exit(f"{command[0]} read {read} of {rows} rows, so its time means nothing.")
    return {
        "wall_s": wall_s,
        "cpu_s": usage.ru_utime + usage.ru_stime,
        "peak_mib": usage.ru_maxrss / 1024,
        **{f"{key}_after_imports": s for key, s in report.get("after_imports", {}).items()},
    }


def compare(gpuwarden: str, log: Path, model: Path, rows: int, repeats: int) -> dict[str, Any]:
    """The median of each figure. The two take turns, so that other load falls on both alike."""
    commands = [[gpuwarden, "classify", "--json", str(log)], [*PEER, str(log), str(model)]]
    rounds = [[measure(command, rows) for command in commands] for _ in range(repeats)]
    ours, peer = (
        {key: round(statistics.median(run[key] for run in runs), 4) for key in runs[0]}
        for runs in zip(*rounds, strict=True)
    )
    faster = {
        f"{clock}{part}": round(peer[f"{clock}_s{part}"] / ours[f"{clock}_s"], 1)
        for part in ["", "_after_imports"]
        for clock in ["wall", "cpu"]
    }
    size = {"rows": rows, "log_mib": round(log.stat().st_size / 2**20, 1)}
    return size | {"gpuwarden": ours, "peer": peer, "times_faster": faster}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuwarden", default="gpuwarden")
    parser.add_argument("--corpus", type=Path, default=HERE.parent / "corpus")
    parser.add_argument("--hours", type=float, default=24, help="the length of the shorter log")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--units", action="store_true", help="write a unit in every cell")
    options = parser.parse_args()
    results = []
    with tempfile.TemporaryDirectory() as name:
        folder, log = Path(name), Path(name, "gpu.csv")
        recordings = sorted(options.corpus.glob("*.parquet"))
        loaded = (load(options.gpuwarden, path, folder, options.units) for path in recordings)
        jobs = [job for job in loaded if job.lines]
        if not jobs:
            sys.exit(f"{options.corpus} holds no recordings. Give the corpus with --corpus.")
        model = fit_peer(jobs, folder)
        for scale in [1, 10]:
            seconds = scale * round(options.hours * 3600)
            write_log(log, jobs, seconds)
            results.append(compare(options.gpuwarden, log, model, seconds * GPUS, options.repeats))
    short, long = (result["gpuwarden"] for result in results)
    growth = {key: round(long[key] / short[key], 2) for key in short}
    report = {"cores": os.cpu_count(), "logs": results, "growth_at_ten_times_the_rows": growth}
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
