"""Shrinks what `diagnosis_record.py` wrote to under half, for `measured/diagnosis`.

Fine rows are merged and rounded as the wide corpus's are, and unused counters are left out. The
jobs that followed the advice keep only their throughput.
"""

import argparse
import json
import sys
import tarfile
from pathlib import Path
from typing import Any

import numpy
import pandas
import pyarrow
import pyarrow.parquet as parquet

sys.path.append(str(Path(__file__).parent.parent / "corpus"))
from pack import KEY, write
from pack_fine import COUNTS, merged, rounded, rounded_with_carry

UNUSED = ("hw_pcie", "hw_sm_cycles", "hw_tensor_cycles", "power_instant", "energy", "host")
MAX_ROW_NS = 20_000_000
"""A reader takes rows that are 50 ms apart for two bursts."""
BUSY_COARSE_ROWS = 2000
"""Enough of a burst in which the card never paused."""


def packed_fine(fine: Any) -> Any:
    start_ns = fine.timestamp.iloc[0].value - int(fine.fine_ns.iloc[0])
    samples = numpy.round(fine.fine_ns / fine.fine_ns.quantile(0.01)).clip(1)
    fine = fine.assign(fine_ns=samples * round(fine.fine_ns.sum() / samples.sum()))
    parts = fine.groupby(fine.fine_ns.cumsum() // MAX_ROW_NS)
    fine = pandas.concat([merged(part) for _, part in parts], ignore_index=True)
    fine["fine_fma_inst"] = rounded(fine.fine_fma_inst, 7, 16)
    fine["fine_tensor_cycles"] = rounded_with_carry(fine.fine_tensor_cycles, 10, 64)
    ends_ns = start_ns + fine.fine_ns.astype("int64").cumsum()
    return fine.assign(timestamp=pandas.to_datetime(ends_ns // 1000, unit="us", utc=True))


def pack(recording: Any, out: Path) -> None:
    file = parquet.ParquetFile(recording)
    metadata, table = json.loads(file.metadata.metadata[KEY]), file.read().to_pandas()
    fine, coarse = table.dropna(subset="fine_ns"), table.dropna(subset="hw_sm_active_pct")
    polled = table.dropna(subset=["gpu_utilization_pct", "sm_active_pct"], how="all")
    polled = polled.round(dict.fromkeys(polled.select_dtypes("float"), 1))
    if (coarse.hw_sm_active_pct > 0).mean() > 0.9:
        coarse = coarse[-BUSY_COARSE_ROWS:]
    rows = pandas.concat([polled, coarse, *([packed_fine(fine)] if len(fine) else [])])
    rows = rows[[name for name in rows if not name.startswith(UNUSED)]].dropna(axis=1, how="all")
    rows = rows.assign(gpu_name=table.gpu_name.iloc[0], gpu_uuid="GPU-0", gpu_index=0)
    whole = {name: "Int64" for name in ["fine_ns", *COUNTS] if name in rows}
    packed = pyarrow.Table.from_pandas(rows.astype(whole), preserve_index=False)
    kept = {key: metadata[key] for key in ("format", "clock", "driver")}
    repeated = [name for name in rows if name.startswith(("gpu_", "hw_", "fine_ns"))]
    write(out, packed.replace_schema_metadata(None), kept, repeated)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recorded", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    jobs = json.loads((options.recorded / "jobs.json").read_text())
    with tarfile.open(options.recorded / "recordings.tar.gz") as archive:
        for job in jobs:
            job.pop("said", None)
            if job["role"] != "advised" and "error" not in job:
                pack(archive.extractfile(job["file"]), options.out / job["file"])
    (options.out / "jobs.json").write_text(json.dumps(jobs, indent=1) + "\n")


if __name__ == "__main__":
    main()
