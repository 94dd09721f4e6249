"""Replays labelled logs under `--expect` of their true class, and counts the false alerts.

Each table is a CSV beside its logs, with the columns `file` and `class`, or `name` and `label`.
"""

import argparse
import csv
import json
import tempfile
import time
from collections import Counter
from pathlib import Path

from agent_process import Agent

TRUE_CLASS = {"disguised": "training"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuwarden", default="gpuwarden")
    parser.add_argument("tables", type=Path, nargs="+")
    options = parser.parse_args()
    for table in options.tables:
        rows, hours, flagged = list(csv.DictReader(table.open())), 0.0, Counter[str]()
        for row in rows:
            log, label = (
                row.get("file") or f"{row['name']}.parquet",
                row.get("class") or row["label"],
            )
            flags = [f"--replay={table.parent / log}", f"--expect={TRUE_CLASS.get(label, label)}"]
            with (
                tempfile.TemporaryDirectory() as name,
                Agent(options.gpuwarden, Path(name), "--speed=1e9", *flags) as agent,
            ):
                while not agent.said("The replay has ended"):
                    time.sleep(0.05)
                hours += agent.metric("class_seconds_total") / 3600
                lines = agent.log.read_text().splitlines()
                flagged.update(log for line in lines if "firing" in line and "not allow" in line)
        report = {"logs": len(rows), "gpu_hours": round(hours, 2), "false_alerts": flagged.total()}
        print(json.dumps({**report, "by_log": flagged}), flush=True)


if __name__ == "__main__":
    main()
