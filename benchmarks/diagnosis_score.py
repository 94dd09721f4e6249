"""Scores `inspect` and `audit` on the jobs that `diagnosis_record.py` recorded.

`inspect` gets each recording as it is. `audit` needs ten minutes of a job, and a recording has
about three seconds. So it gets those repeated, at 1 Hz, once with the burst three times and once
without. It needs pandas and pyarrow.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import pandas
import pyarrow
import pyarrow.parquet as parquet

MEASURED = Path(__file__).parent / "measured/diagnosis"
START = pandas.Timestamp("2026-05-29", tz="UTC")
JOB_S, BURSTS_AT_S = 720, [100, 300, 500]
LAG = pandas.Timedelta(seconds=1)
"""Utilisation and power still show the time before the job for this long."""
METHODS = ["inspect", "audit_with_bursts", "audit_of_readings"]


def repeat(recording: Path, out: Path, with_bursts: bool) -> None:
    rows = pandas.read_parquet(recording).dropna(axis=1, how="all")
    counters = [name for name in rows if name.startswith(("hw_", "fine_"))]
    burst = rows.dropna(subset=counters, how="all")
    polled = rows.dropna(subset=["gpu_utilization_pct", "sm_active_pct"])
    polled = polled[polled.timestamp >= rows.timestamp.min() + LAG]
    # A stride that is prime to their count visits every reading.
    polled = polled.iloc[[second * 101 % len(polled) for second in range(JOB_S)]]
    parts = [polled.assign(timestamp=pandas.date_range(START, periods=JOB_S, freq="s"))]
    for second in BURSTS_AT_S if with_bursts else []:
        shift = START + pandas.Timedelta(seconds=second) - burst.timestamp.min()
        parts.append(burst.assign(timestamp=burst.timestamp + shift))
    # A recording holds a burst in one piece, after the readings that were taken while it ran.
    places = [parts[0].timestamp]
    places += [pandas.Series(own.timestamp.max(), own.index) for own in parts[1:]]
    order = pandas.concat(places, ignore_index=True).argsort(kind="stable")
    table = pandas.concat(parts, ignore_index=True).iloc[order].assign(gpu_uuid="GPU-0")
    times = {"start_ns": START.value, "end_ns": START.value + JOB_S * 10**9}
    process = {"gpu_uuid": "GPU-0", "pid": 1, "slurm_job": "1", **times}
    metadata = {"gpuwarden": json.dumps({"format": 1, "processes": [process]})}
    arrow = pyarrow.Table.from_pandas(table, preserve_index=False)
    parquet.write_table(arrow.replace_schema_metadata(metadata), out)


def diagnose(gpuwarden: str, recording: Path, method: str, folder: Path) -> str:
    def report(*arguments: str | Path) -> Any:
        return json.loads(subprocess.check_output([gpuwarden, *arguments, "--json"]))

    if method == "inspect":
        findings = report("inspect", recording)["gpus"][0]["findings"] or []
    else:
        repeat(recording, folder / "job.parquet", with_bursts=method == "audit_with_bursts")
        findings = report("audit", folder / "job.parquet")["by_job"][0]["findings"]
    return " ".join(finding["kind"] for finding in findings) or "-"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuwarden", default="gpuwarden")
    parser.add_argument("--jobs", type=Path, default=MEASURED, help="jobs.json and its recordings")
    parser.add_argument("--role", choices=["design", "held_out"], default="held_out")
    options = parser.parse_args()
    runs = json.loads((options.jobs / "jobs.json").read_text())
    jobs = {run["name"]: run for run in runs if "error" not in run}
    scored = [job for job in jobs.values() if job["role"] == options.role]
    table = pandas.DataFrame({"fault": {job["name"]: job["fault"] or "-" for job in scored}})
    with tempfile.TemporaryDirectory() as folder:
        for method in METHODS:
            paths = (options.jobs / job["file"] for job in scored)
            table[method] = [diagnose(options.gpuwarden, p, method, Path(folder)) for p in paths]
    print(table.sort_values("fault").to_string(), end="\n\n")
    faulty, healthy = table[table.fault != "-"], table[table.fault == "-"]
    for method in METHODS:
        right, flagged = (faulty[method] == faulty.fault).sum(), (healthy[method] != "-").sum()
        print(
            f"{method}: {right} of {len(faulty)} right, {flagged} of {len(healthy)} healthy flagged"
        )
    for job in jobs.values():
        if job["follows"]:
            before, after = (own["steps_per_second"] for own in (jobs[job["follows"]], job))
            print(
                f"{job['name']}: {before:.1f} to {after:.1f} steps a second, {after / before:.1f}x"
            )


if __name__ == "__main__":
    main()
