"""Logs for agents to replay: recordings from the corpus, one after another, with made-up owners."""

import json
from pathlib import Path

import duckdb
from site_under_test import ROOT

# A minute before midnight, 2026-05-28.
START_US = 1_780_012_740_000_000
AWKWARD = '<img src=x>"\\ =1+1'
STORIES = {
    "trainer": [
        *[("idle_memory_held", {"user": "ada", "namespace": "lab", "pod": "notebook"})] * 3,
        ("t5_base_forward", {"user": "bo", "namespace": "prod", "pod": "translate"}),
        ("bert_large_train", {"user": AWKWARD}),
    ],
    "solver": [("nbody_fp64", {"user": "cy", "slurm_job": "81"})] * 4,
}


def write_story(host: str, folder: Path) -> Path:
    log, uuid = folder / f"{host}.csv", f"GPU-{host}"
    parts, processes, start_us = [], [], START_US
    for pid, (run, owner) in enumerate(STORIES[host], 1):
        table = f"'{ROOT}/corpus/{run}.parquet'"
        span = f"select min(epoch_us(timestamp)), max(epoch_us(timestamp)) from {table}"
        [(first_us, last_us)] = duckdb.execute(span).fetchall()
        moved = f"make_timestamp(epoch_us(timestamp) + {start_us - first_us}) as timestamp"
        parts.append(
            f"select * replace ({moved}, '{host}' as host, '{uuid}' as gpu_uuid) from {table}"
        )
        end_us = start_us + last_us - first_us
        # A replay holds a process for a second after its last sighting.
        times = {"start_ns": start_us * 1000, "end_ns": (end_us - 1_000_000) * 1000}
        processes.append({"gpu_uuid": uuid, "pid": pid, **times, **owner})
        start_us = end_us + 100_000
    duckdb.execute(f"copy ({' union all by name '.join(parts)} order by timestamp) to '{log}'")
    Path(f"{log}.meta.json").write_text(
        json.dumps({"format": 1, "host": host, "processes": processes})
    )
    return log
