"""Writes published clock sweeps in the form that `gpuwarden tune` reads.

Usage: python3 benchmarks/clock_sweeps.py CLOCKS OUT

CLOCKS holds a folder named OWNER+REPOSITORY for each source that docs/tune-evaluation.md credits.
"""

import csv
import gzip
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

Row = dict[str, object]
COLUMNS = ("application", "kernel", "core_mhz", "mem_mhz", "time_ms", "power_w")
HKBU = {
    "gtx980-low": "gtx980-low-dvfs-real-small-workload",
    "gtx980-high": "gtx980-high-dvfs-real-small-workload",
    "gtx1080ti": "gtx1080ti-dvfs-real",
    "v100": "v100-dvfs-real",
}
# No design is tried on this sweep. It is written to a folder of its own, and scored once.
SEALED = "gtx1080ti"
# Bytes that the memory can move in a cycle of its clock: twice the width of its bus.
BUS_BYTES = {"gtx980-low": 64, "gtx980-high": 64, "gtx1080ti": 88, "v100": 1024}
MIX = "mem_gl int_add int_bw flt_mul int_mul flt_div sp_fun mem_loc int_div flt_add"
# These sweeps hold the memory clock still and do not give it, so it serves only as a label.
A100_MEMORY_MHZ, V100_MEMORY_MHZ = 1215, 877
OPCODES = {
    "memory": "ld ldu st atom red prefetch",
    "arithmetic": "add sub mul mad fma min max abs neg",
    "special": "div rem rcp sqrt rsqrt sin cos lg2 ex2",
    "logic": "and or xor not lop3 shf shl shr",
    "move": "mov cvt cvta shfl selp",
    "control": "setp bra call ret",
    "barrier": "bar membar",
}


def lines(path: Path) -> list[str]:
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return data.decode().splitlines()


def read(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(lines(path)))


def run(
    application: str, kernel: str, clocks: Sequence[object], time_ms: object, power_w: object
) -> Row:
    return dict(zip(COLUMNS, (application, kernel, *clocks, time_ms, power_w), strict=True))


def hkbu(path: Path) -> Iterator[Row]:
    """Kernels with nvprof's counters, where the file has any."""
    names = {
        "appName": "application",
        "coreF": "core_mhz",
        "memF": "mem_mhz",
        "time/ms": "time_ms",
        "power/W": "power_w",
    }
    rows = read(path)
    kept = [k for k in rows[0] if k not in ("", "argNo", "blocks") and any(r[k] for r in rows)]
    for row in rows:
        yield {names.get(k, k): row[k] for k in kept}


def with_dram_share(rows: Iterator[Row], bus_bytes: int) -> Iterator[Row]:
    """Adds the share of the memory's peak, which `tune measure` and `ncu` give and nvprof lacks."""
    for row in rows:
        gb_s = sum(float(str(row[f"dram_{way}_throughput"])) for way in ("read", "write"))
        yield row | {"dram_active_pct": 1e5 * gb_s / (bus_bytes * int(str(row["mem_mhz"])))}


def unnamed(rows: Iterator[Row]) -> Iterator[Row]:
    """The same counters, under names that say nothing."""
    for row in rows:
        yield {
            name if name in COLUMNS else f"counter_{place}": cell
            for place, (name, cell) in enumerate(row.items())
        }


def zeus(path: Path) -> Iterator[Row]:
    """Training jobs by power limit. Each batch size and optimiser is a job of its own."""
    for row in read(path):
        yield {
            "job": " ".join(row[key] for key in ("network", "dataset", "batch_size", "optimizer")),
            "power_limit_w": row["power_limit"],
            "time_ms": 1e3 * float(row["time_per_epoch"]),
            "power_w": row["average_power"],
        }


def synergy(folder: Path) -> Iterator[Row]:
    """Kernels with a static instruction mix. Sizes and precisions are one application."""
    for path in sorted(folder.glob("*.csv*")):
        stem = path.name.partition(".")[0]
        for row in read(path):
            seconds = float(row["kernel-time [s]"])
            yield run(
                re.sub(r"_(fp|int)\d+$|\d$", "", stem),
                f"{stem} {row['kernel-name']}",
                (row["core-freq"], row["memory-freq"]),
                1e3 * seconds,
                float(row["mean-energy [J]"]) / seconds,
            ) | {f"static_{name}": row[name] for name in MIX.split()}


def titan(path: Path) -> Iterator[Row]:
    """A line with a program's name stands above its rows. Variants are one application."""
    name, seen = "", Counter[str]()
    for cells in csv.reader(lines(path)):
        if len(cells) == 1:
            seen[cells[0]] += 1
            name = cells[0] if seen[cells[0]] == 1 else f"{cells[0]}_{seen[cells[0]]}"
        elif cells:
            memory, core, time, power, _ = cells
            yield run(name.partition("_")[0].lower(), name, (core, memory), time, power)


def titan_with_mix(root: Path) -> Iterator[Row]:
    """Each program with the shares of its PTX opcodes. Both `stencil2d` get the FP32 one's."""
    folder = root / "datasets/gtxtitanx/realbenchmarks"
    opcodes = (root / "assembly_info/ptx_isa.txt").read_text().split()
    for row in titan(folder / "aggregated_dataset_gtxtitanx.csv"):
        counts = Counter[str]()
        listing = (
            folder / str(row["kernel"]).removesuffix("_2") / "outputOccurrences_per_kernel.csv"
        )
        for _, *cells in csv.reader(lines(listing)):
            counts.update(dict(zip(opcodes, map(int, cells), strict=True)))
        yield row | {
            f"static_{kind}": sum(counts[opcode] for opcode in members.split()) / counts.total()
            for kind, members in OPCODES.items()
        }


def prefill(path: Path) -> Iterator[Row]:
    """LLM prefill, by the clock that was asked for. A workload needs a run at the highest."""
    rows = []
    for row in read(path):
        workload, _, rest = row["workload"].partition("_freq")
        clocks = (int(rest.partition("_")[0]), A100_MEMORY_MHZ)
        power_w = 1e3 * float(row["energy"]) / float(row["time"])
        rows.append(run(workload.partition("_")[0], workload, clocks, row["time"], power_w))
    highest = max(int(str(row["core_mhz"])) for row in rows)
    complete = {row["kernel"] for row in rows if row["core_mhz"] == highest}
    return (row for row in rows if row["kernel"] in complete)


def programs(folder: Path) -> Iterator[Row]:
    """Whole programs. Only speeds are given, so each takes 1 ms at the highest clocks."""
    tables = (read(folder / f"dataset_{name}.csv") for name in ("performance", "power"))
    for speeds, powers in zip(*tables, strict=True):
        name = speeds.pop("frequency(MHz)")
        family = re.sub(r"_.*|(?<=ResN)\d+", "", name).replace("DeiT", "ViT")
        for core, speed in speeds.items():
            yield run(family, name, (core, V100_MEMORY_MHZ), 1 / float(speed), powers[core])


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    clocks, out = map(Path, sys.argv[1:])
    raw = clocks / "HKBU-HPML+NV-DVFS-Benchmark/csvs/raw"
    provided = clocks / "unisa-hpc+synergy-sc-ae/models-validation/provided-data"
    ptx = clocks / "hpc-ulisboa+gpuPTXModel"
    schedule = clocks / "HKBU-HPML+GPU-DVFS-Job-Schedule/csvs"
    measurements = clocks / "yifueve+energaizer-ispass26-artifact/test/data/measurements"
    traces = clocks / "ml-energy+zeus/examples/research_reproducibility/zeus_nsdi23/trace"
    sweeps: dict[str, Iterator[Row]] = {}
    for name, stem in HKBU.items():
        path = raw / f"{stem}-Performance-Power.csv.gz"
        folder = "sealed" if name == SEALED else "counters"
        sweeps[f"{folder}/{name}"] = with_dram_share(hkbu(path), BUS_BYTES[name])
        if name != SEALED:
            sweeps[f"nvprof/{name}"] = hkbu(path)
            sweeps[f"unnamed/{name}"] = unnamed(hkbu(path))
    for card in ("a40", "p100", "rtx6000", "v100"):
        sweeps[f"limits/{card}"] = zeus(traces / f"summary_power_{card}.csv")
    sweeps |= {
        "static/v100-synergy": synergy(provided / "testing-data"),
        "static/v100-synergy-micro": synergy(provided / "training-data"),
        "static/titanx": titan_with_mix(ptx),
        "bare/rtx2070s": hkbu(schedule / "gtx2070s-dvfs-real-Performance-Power.csv"),
        "bare/titanx-micro": titan(
            ptx / "datasets/gtxtitanx/microbenchmarks/aggregated_dataset_gtxtitanx.csv.gz"
        ),
        "bare/a100-prefill": prefill(measurements / "dvfs/nvml/nvml_parsed.csv"),
        "bare/v100-programs": programs(clocks / "zyjopensource+GPU-DVFS-Dataset"),
    }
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
