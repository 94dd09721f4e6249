"""How much the 1 Hz recorder slows a PyTorch training job, beside nvitop's collector.

One job trains throughout. In each short period one watcher runs, or neither, while the rest are
suspended. A block of periods goes ABCCBA, which cancels a steady drift such as the card warming
up, and gives one estimate for each watcher. The interval is Student's, over the blocks.

A resumed watcher polls at once as well as on its schedule, so the figures err on the high side.
"""

import argparse
import itertools
import json
import math
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import psutil
from recorder_cost import watchers

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "workloads"))
from gpuwarden_workloads import catalogue
from gpuwarden_workloads.job import Context, Job, advance, build, warm_up

ALONE = "alone"
MIN_BLOCKS = 6

Block = dict[str, float]
"""Seconds a step, under each condition."""


def seconds_a_step(job: Job, context: Context, period_s: float) -> float:
    """Train for a period, from one empty GPU queue to the next."""
    started, steps = time.perf_counter(), 0
    while time.perf_counter() - started < period_s:
        advance(job, context)
        steps += 1
    context.timeline.drain()
    return (time.perf_counter() - started) / steps


def run_block(
    order: Sequence[str], watched: Mapping[str, psutil.Popen], period: Callable[[], float]
) -> Block:
    block = dict.fromkeys(order, 0.0)
    for condition in [*order, *reversed(order)]:
        for name, process in watched.items():
            if name == condition:
                process.resume()
            else:
                process.suspend()
        block[condition] += period() / 2
    return block


def student_975(freedom: int) -> float:
    """The 97.5th percentile of Student's t, within 0.1% from 5 degrees of freedom up."""
    z = statistics.NormalDist().inv_cdf(0.975)
    terms = [
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    ]
    return math.fsum(term / freedom**power for power, term in enumerate(terms))


def slowdown(blocks: Sequence[Block], name: str) -> dict[str, object]:
    return interval([100 * (block[name] / block[ALONE] - 1) for block in blocks])


def interval(estimates: Sequence[float]) -> dict[str, object]:
    mean, count = statistics.fmean(estimates), len(estimates)
    margin = student_975(count - 1) * statistics.stdev(estimates) / math.sqrt(count)
    return {
        "slowdown_pct": round(mean, 3),
        "ci95_pct": [round(mean - margin, 3), round(mean + margin, 3)],
        "estimates_pct": [round(estimate, 3) for estimate in estimates],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuwarden", default="gpuwarden")
    parser.add_argument("--workload", default="resnet50_amp_train", help="a catalogue entry")
    parser.add_argument("--catalogue", type=Path, default=catalogue.DEFAULT_PATH)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--blocks", type=int, default=12, help="each is six periods long")
    parser.add_argument("--period", type=float, default=1.0, help="in seconds")
    options = parser.parse_args()
    if options.blocks < MIN_BLOCKS or options.period <= 0:
        parser.error(f"give at least {MIN_BLOCKS} blocks, and a period above zero")
    (entry,) = catalogue.select(catalogue.load(options.catalogue), [options.workload])
    context = Context(seed=0, device=options.device)
    job = build(entry, context)
    warm_up(job, context)

    def period() -> float:
        return seconds_a_step(job, context, options.period)

    with watchers(options.gpuwarden) as watched:
        # The card's clocks have dropped while the watchers started.
        seconds_a_step(job, context, 3 * options.period)
        # Every condition takes every place in a block equally often.
        orders = itertools.cycle(itertools.permutations([ALONE, *watched]))
        blocks = [run_block(next(orders), watched, period) for _ in range(options.blocks)]
    report = {
        "workload": options.workload,
        "period_s": options.period,
        "steps_per_second": round(1 / statistics.fmean(block[ALONE] for block in blocks), 3),
        **{name: slowdown(blocks, name) for name in watched},
    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
