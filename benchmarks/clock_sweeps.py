"""Writes published clock sweeps in the form that `gpuwarden tune` reads.

Usage: python3 benchmarks/clock_sweeps.py CLOCKS OUT

CLOCKS holds a folder named OWNER+REPOSITORY for each source that docs/tune.md credits.
"""

import csv
import gzip
import re
import sys
from collections.abc import Iterator
from pathlib import Path

Row = dict[str, object]
HKBU = {
    "gtx980-low": "gtx980-low-dvfs-real-small-workload",
    "gtx980-high": "gtx980-high-dvfs-real-small-workload",
    "gtx1080ti": "gtx1080ti-dvfs-real",
    "v100": "v100-dvfs-real",
}
MIX = "mem_gl int_add int_bw flt_mul int_mul flt_div sp_fun mem_loc int_div flt_add"


def read(path: Path) -> list[dict[str, str]]:
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return list(csv.DictReader(data.decode().splitlines()))


def hkbu(path: Path) -> Iterator[Row]:
    """Kernels with nvprof's counters."""
    names = {
        "appName": "application",
        "coreF": "core_mhz",
        "memF": "mem_mhz",
        "time/ms": "time_ms",
        "power/W": "power_w",
    }
    for row in read(path):
        yield {names.get(k, k): v for k, v in row.items() if k not in ("", "argNo", "blocks")}


def synergy(folder: Path) -> Iterator[Row]:
    """Kernels with a static instruction mix. Sizes and precisions are one application."""
    for path in sorted(folder.glob("*.csv")):
        for row in read(path):
            seconds = float(row["kernel-time [s]"])
            yield {
                "application": re.sub(r"_(fp|int)\d+$|\d$", "", path.stem),
                "kernel": path.stem,
                "core_mhz": row["core-freq"],
                "mem_mhz": row["memory-freq"],
                "time_ms": 1e3 * seconds,
                "power_w": float(row["mean-energy [J]"]) / seconds,
                **{f"static_{name}": row[name] for name in MIX.split()},
            }


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    clocks, out = map(Path, sys.argv[1:])
    raw = clocks / "HKBU-HPML+NV-DVFS-Benchmark/csvs/raw"
    sweeps = {
        f"counters/{name}": hkbu(raw / f"{stem}-Performance-Power.csv.gz")
        for name, stem in HKBU.items()
    }
    sweeps["static/v100-synergy"] = synergy(
        clocks / "unisa-hpc+synergy-sc-ae/models-validation/provided-data/testing-data"
    )
    for name, sweep in sweeps.items():
        rows = list(sweep)
        path = out / f"{name}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        print(f"{path}: {len(rows)} rows")


if __name__ == "__main__":
    main()
