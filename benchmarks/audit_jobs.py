"""How much planted waste `audit --sacct` finds in a simulated week, and whom it charges.

The cluster is simulated: 8 nodes of 8 GPUs run jobs that repeat the corpus's recordings, and are
logged by nvidia-smi every 30 s. The logs name no job, so `audit` must place Slurm's jobs itself.
Some jobs never use their GPUs, use only one, or go idle. Stalls are made up: no recording has one.
"""

import argparse
import json
import random
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from audit_speed import measure
from classify_speed import COLUMNS, HERE, load

START_S = 1_780_012_800
PACE_S = 30
GPUS_PER_NODE = 8
FAULTS = {"": 76, "never_used": 6, "idle": 8, "stalled": 5, "unbalanced": 5}
FREE = "NVIDIA H200, 0, 0, 1, 143771, 78.00, 700.00, 345, 30"
HELD = "NVIDIA H200, 0, 0, 25000, 143771, 130.00, 700.00, 1980, 35"
STALLED = "NVIDIA H200, 100, 0, 25000, 143771, 140.00, 700.00, 1980, 36"


@dataclass
class SlurmJob:
    number: int
    node: str
    gpus: list[int]
    first: int
    rows: int
    fault: str
    healthy_rows: int

    def planted_hours(self) -> float:
        wasted = {
            "": 0,
            "never_used": len(self.gpus) * self.rows,
            "unbalanced": (len(self.gpus) - 1) * self.rows,
        }.get(self.fault, len(self.gpus) * (self.rows - self.healthy_rows))
        return wasted * PACE_S / 3600

    def reading(self, gpu: int, row: int, work: list[str]) -> str:
        if self.fault == "never_used" or (self.fault == "unbalanced" and gpu != self.gpus[0]):
            return FREE
        if row >= self.healthy_rows and self.fault in ("idle", "stalled"):
            return HELD if self.fault == "idle" else STALLED
        return work[row * 7 % len(work)]

    def record(self) -> str:
        start_s = START_S + self.first * PACE_S
        times = f"{start_s}|{start_s + self.rows * PACE_S}"
        owner = f"user{self.number % 40}|lab{self.number % 5}"
        return f"{self.number}|{owner}|{times}|{self.node}|gres/gpu={len(self.gpus)}\n"


def schedule(
    node: str, rows: int, number: int, scale: float, chance: random.Random
) -> list[SlurmJob]:
    """First come, first served. A GPU can pass from one job to the next between two readings."""
    free_at, now, jobs = [0] * GPUS_PER_NODE, 0, list[SlurmJob]()
    while True:
        count = chance.choice([1, 1, 1, 1, 2, 2, 4, 8])
        gpus = sorted(range(GPUS_PER_NODE), key=lambda gpu: free_at[gpu])[:count]
        now = max(now, *(free_at[gpu] for gpu in gpus)) + chance.randrange(8)
        length = round(scale * chance.randrange(60, 180))
        if now + length >= rows:
            return jobs
        fault = chance.choices(list(FAULTS), list(FAULTS.values()))[0]
        fault = "" if fault == "unbalanced" and count == 1 else fault
        healthy = chance.randrange(20, length - 30)
        jobs.append(SlurmJob(number + len(jobs), node, gpus, now, length, fault, healthy))
        for gpu in gpus:
            free_at[gpu] = now + length


def write_log(path: Path, jobs: list[SlurmJob], rows: int, works: list[list[str]]) -> None:
    lines = [[FREE] * GPUS_PER_NODE for _ in range(rows)]
    for job in jobs:
        for row in range(job.rows):
            for gpu in job.gpus:
                lines[job.first + row][gpu] = job.reading(gpu, row, works[job.number % len(works)])
    with path.open("w") as log:
        print("timestamp", "host", "index", "name", *(c[1] for c in COLUMNS), sep=", ", file=log)
        for row, readings in enumerate(lines):
            start = f"{START_S + row * PACE_S}, {path.stem}"
            log.writelines(f"{start}, {gpu}, {reading}\n" for gpu, reading in enumerate(readings))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuwarden", default="gpuwarden")
    parser.add_argument("--corpus", type=Path, default=HERE.parent / "corpus")
    parser.add_argument("--nodes", type=int, default=8)
    parser.add_argument("--days", type=float, default=7)
    parser.add_argument("--job-hours", type=float, default=1, help="the mean length, from 1 up")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--page", type=Path, help="keep the HTML report here")
    options = parser.parse_args()
    rows, chance = round(options.days * 86_400 / PACE_S), random.Random(options.seed)
    with tempfile.TemporaryDirectory() as name:
        folder, logs, sacct = Path(name), Path(name, "logs"), Path(name, "jobs.txt")
        recordings = [path for path in options.corpus.glob("*.parquet") if "idle" not in path.name]
        loaded = (load(options.gpuwarden, path, folder, units=False) for path in sorted(recordings))
        works = [job.lines for job in loaded if job.lines]
        if not works:
            sys.exit(f"{options.corpus} holds no recordings. Give the corpus with --corpus.")
        logs.mkdir()
        jobs: list[SlurmJob] = []
        for node in range(options.nodes):
            own = schedule(f"node{node}", rows, len(jobs), options.job_hours, chance)
            write_log(logs / f"node{node}.csv", own, rows, works)
            jobs += own
        header = "JobID|User|Account|Start|End|NodeList|AllocTRES\n"
        sacct.write_text(header + "".join(job.record() for job in jobs))
        page, table = options.page or folder / "report.html", folder / "report.json"
        flags = [f"--sacct={sacct}", f"--out={page}", f"--out={table}", "--force"]
        cost = measure([options.gpuwarden, "audit", str(logs), *flags])
        report = json.loads(table.read_text())
    found_hours, misplaced_hours, others = 0.0, 0.0, Counter[str]()
    for row in report["by_job"]:
        job = jobs[int(row["job"])]
        for finding in row["findings"]:
            if finding["kind"] not in FAULTS:
                others[finding["kind"]] += 1
                continue
            right = min(finding["gpu_hours"], job.planted_hours()) * (finding["kind"] == job.fault)
            found_hours += right
            misplaced_hours += finding["gpu_hours"] - right
    planted_hours = sum(job.planted_hours() for job in jobs)
    result = {
        "cluster": "simulated",
        "jobs": len(jobs),
        "jobs_placed": len(report["by_job"]),
        "planted_hours": round(planted_hours, 1),
        "found_share": round(found_hours / planted_hours, 4),
        "hours_reported_and_not_planted": round(misplaced_hours, 1),
        "findings_of_other_kinds": others,
        **{key: round(value, 1) for key, value in cost.items()},
    }
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
