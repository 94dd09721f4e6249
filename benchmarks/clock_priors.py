"""Fits the priors behind `tune measure`'s first answer, and tests them on cards that they lack.

Usage: python3 benchmarks/clock_priors.py CLOCKS crates/tune/priors.json

CLOCKS is as for clock_sweeps.py. Only sources whose licence allows it are fitted on. A prior gives
the 5th, 50th and 95th percentiles of the slowdown and the saving, at shares of the job's own clock
or power draw. A clock's highest slowdown is never less than the clock's own.
"""

import json
import math
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from clock_sweeps import HKBU, SEALED, Row, hkbu, prefill, programs, read, titan, zeus

CLOCK_SHARES = (0.95, 0.9, 0.8, 0.7, 0.6)
LIMIT_SHARES = (1.0, 0.9, 0.8, 0.7)
# A job that draws less of its card's limit is hardly touched by any limit that can be set.
MIN_DRAW_SHARE = 0.5
ZEUS = {"a40": "A40", "p100": "P100", "rtx6000": "RTX 6000", "v100": "V100"}


@dataclass(frozen=True, order=True)
class Point:
    share: float
    slowdown_pct: float
    saving_pct: float


Curve = list[Point]


def number(row: Row, column: str) -> float:
    return float(str(row[column]))


def curve(rows: list[Row], knob: str, reference: float) -> Curve:
    """Against the last row, which is the one at the card's defaults."""
    time, power = number(rows[-1], "time_ms"), number(rows[-1], "power_w")
    points = []
    for row in rows:
        ratio = number(row, "time_ms") / time
        energy = ratio * number(row, "power_w") / power
        points.append(Point(number(row, knob) / reference, 100 * (ratio - 1), 100 * (1 - energy)))
    return sorted(points)


def grouped(rows: Iterable[Row], keys: tuple[str, ...], knob: str) -> list[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return [sorted(own, key=lambda row: number(row, knob)) for own in groups.values()]


def by_clock(sweep: Iterable[Row], reached: str = "core_mhz") -> list[Curve]:
    """`reached` is the clock that the card really ran at, which its power limit may hold down."""
    rows = list(sweep)
    highest = max(number(row, "mem_mhz") for row in rows)
    rows = [row for row in rows if number(row, "mem_mhz") == highest]
    groups = grouped(rows, ("application", "kernel"), "core_mhz")
    return [curve(own, reached, number(own[-1], reached)) for own in groups]


def by_limit(trace: Iterable[Row]) -> list[Curve]:
    return [
        curve(own, "power_limit_w", draw)
        for own in grouped(trace, ("job",), "power_limit_w")
        if (draw := number(own[-1], "power_w")) >= MIN_DRAW_SHARE * number(own[-1], "power_limit_w")
    ]


def with_reached_clock(path: Path) -> Iterable[Row]:
    reached = {row["time"]: row["avg_freq"] for row in read(path)}
    return (row | {"reached_mhz": reached[str(row["time_ms"])]} for row in prefill(path))


def at(curves: list[Curve], share: float) -> list[Point]:
    """Each curve that reaches this share, interpolated."""
    points = []
    for own in curves:
        for low, high in pairwise(own):
            if low.share <= share < high.share:
                part = (share - low.share) / (high.share - low.share)
                slowdown = low.slowdown_pct + part * (high.slowdown_pct - low.slowdown_pct)
                saving = low.saving_pct + part * (high.saving_pct - low.saving_pct)
                points.append(Point(share, slowdown, saving))
    return points


def spread(points: list[Point], figure: str) -> dict[str, float]:
    cuts = statistics.quantiles([getattr(point, figure) for point in points], n=20)
    least = 0.0 if figure == "slowdown_pct" else -100.0
    places = {"low": 0, "likely": 9, "high": 18}
    return {name: round(max(cuts[place], least), 1) for name, place in places.items()}


def row_at(curves: list[Curve], share: float, is_clock: bool) -> dict[str, dict[str, float]]:
    row = {figure: spread(at(curves, share), figure) for figure in ("slowdown_pct", "saving_pct")}
    if is_clock:
        # Work that only the cores bound slows as much as they do.
        ceiling_pct = math.ceil(1000 / share - 1000) / 10
        row["slowdown_pct"]["high"] = max(row["slowdown_pct"]["high"], ceiling_pct)
    return row


def fit(cards: dict[str, list[Curve]], shares: tuple[float, ...]) -> dict[str, object]:
    curves = [own for card in cards.values() for own in card]
    rows = [{"share": share, **row_at(curves, share, shares is CLOCK_SHARES)} for share in shares]
    return {"cards": list(cards), "jobs": len(curves), "rows": rows}


def report(name: str, known: list[Curve], new: list[Curve], shares: tuple[float, ...]) -> None:
    """Prints how often the new card's outcomes are no worse than the range's bad end."""
    slow, lean, inside = [], [], []
    for share in shares:
        slowdown, saving = row_at(known, share, shares is CLOCK_SHARES).values()
        for point in at(new, share):
            slow.append(point.slowdown_pct <= slowdown["high"])
            lean.append(point.saving_pct >= saving["low"])
            inside.append(saving["low"] <= point.saving_pct <= saving["high"])
    cells = " | ".join(f"{statistics.mean(hits):.0%}" for hits in (slow, lean, inside))
    print(f"| {name} | {len(new)} | {cells} |")


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    clocks, out = map(Path, sys.argv[1:])
    programs_csv = "datasets/gtxtitanx/realbenchmarks/aggregated_dataset_gtxtitanx.csv"
    a100 = "yifueve+energaizer-ispass26-artifact/test/data/measurements/dvfs/nvml/nvml_parsed.csv"
    traces = clocks / "ml-energy+zeus/examples/research_reproducibility/zeus_nsdi23/trace"
    swept = {
        "GTX Titan X": by_clock(titan(clocks / "hpc-ulisboa+gpuPTXModel" / programs_csv)),
        "A100": by_clock(with_reached_clock(clocks / a100), "reached_mhz"),
    }
    limited = {
        name: by_limit(zeus(traces / f"summary_power_{card}.csv")) for card, name in ZEUS.items()
    }
    priors = {
        "credit": [
            "hpc-ulisboa/gpuPTXModel (BSD-3-Clause)",
            "yifueve/energaizer-ispass26-artifact (MIT)",
            "ml-energy/zeus (Apache-2.0)",
        ],
        "min_draw_share": MIN_DRAW_SHARE,
        "core_clock": fit(swept, CLOCK_SHARES),
        "power_limit": fit(limited, LIMIT_SHARES),
    }
    out.write_text(json.dumps(priors, indent=1) + "\n")

    print("| Card held out | Jobs | No slower | Saves no less | Saving in range |")
    print("|---|--:|--:|--:|--:|")
    for name, new in limited.items():
        others = [own for other, card in limited.items() if other != name for own in card]
        report(f"Power limit, {name}", others, new, LIMIT_SHARES)
    raw = clocks / "HKBU-HPML+NV-DVFS-Benchmark/csvs/raw"
    tests = {"V100 programs": programs(clocks / "zyjopensource+GPU-DVFS-Dataset")} | {
        name: hkbu(raw / f"{stem}-Performance-Power.csv.gz")
        for name, stem in HKBU.items()
        if name != SEALED
    }
    for name, sweep in tests.items():
        known = [own for card in swept.values() for own in card]
        report(f"Core clock, {name}", known, by_clock(sweep), CLOCK_SHARES)


if __name__ == "__main__":
    main()
