"""Measures what the traffic reveals about a PyTorch model's input. It needs scikit-learn.

A transformer reads texts of four lengths, unpaced and then paced, through a relay that notes the
time and size of each read. As in `remote leak-test`, the observer is told when each trial starts
and the classes of earlier trials, and guesses the next ones with a forest. The status is 1 unless
it is at least twice as good as chance unpaced, and no better than chance's 95% interval paced.
"""

import csv
import math
import sys
import time
from bisect import bisect_left
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

from remote_rig import Line, RunError, say
from remote_torch_rig import TorchRig, parser
from sklearn.ensemble import RandomForestClassifier

CHANCE = 0.25
SLOT_MS = 20
PARTS = 5
"""The observer learns afresh before each of this many parts. The first is never scored."""
READS = 24
"""How many of a trial's reads in each direction it looks at one by one."""

Read = tuple[int, int]
"""Its time in nanoseconds, and its bytes."""


def reads_of(rig: TorchRig, relay: str, log: Path) -> list[list[Read]]:
    """Each direction's, once the relay has printed the totals that follow them."""
    deadline = time.monotonic() + 30
    while "up_bytes" not in (rig.folder / f"{relay}.log").read_text():
        if time.monotonic() > deadline:
            raise RunError("the relay gave no totals")
        time.sleep(0.05)
    with log.open() as file:
        rows = list(csv.DictReader(file))
    return [
        sorted((int(row["time_ns"]), int(row["bytes"])) for row in rows if row["direction"] == way)
        for way in ("up", "down")
    ]


def features(directions: list[list[Read]], start_ns: int) -> list[float]:
    values: list[float] = []
    ends = []
    for reads in directions:
        first, last = (bisect_left(reads, (start_ns + ms * 10**6, 0)) for ms in (0, SLOT_MS))
        seen = [((at - start_ns) / 1e6, size) for at, size in reads[first:last]]
        ends.append(seen[-1][0] if seen else -1)
        values += [len(seen), sum(size for _, size in seen), ends[-1]]
        values += [part for read in [*seen, *[(-1, -1)] * READS][:READS] for part in read]
    return [*values, ends[1] - ends[0]]


def accuracy(rows: list[list[float]], trials: list[Line], seed: int) -> float:
    classes, right = [trial["class"] for trial in trials], 0
    edges = [len(rows) * part // PARTS for part in range(1, PARTS + 1)]
    for start, end in pairwise(edges):
        forest = RandomForestClassifier(max_features=0.5, max_depth=12, random_state=seed)
        guesses = forest.fit(rows[:start], classes[:start]).predict(rows[start:end])
        right += int((guesses == classes[start:end]).sum())
    return right / (len(rows) - edges[0])


def main() -> int:
    flags = parser(__doc__)
    flags.add_argument("--trials", type=int, default=800, help="how many guesses to score")
    flags.add_argument("--seed", type=int, default=0)
    options, scores = flags.parse_args(), []
    total = options.trials * PARTS // (PARTS - 1)
    program = [
        "torch_secret.py",
        f"--trials={total}",
        f"--slot-ms={SLOT_MS}",
        f"--seed={options.seed}",
    ]
    with ExitStack() as stack:
        rig = TorchRig(options, stack)
        server = rig.serve()
        for profile in ("unpaced", options.profile):
            log = rig.folder / f"{profile}.csv"
            run = rig.remote(program, rig.relay(profile, server, 0, f"--reads={log}"), profile)
            directions = reads_of(rig, profile, log)
            rows = [features(directions, trial["start_ns"]) for trial in run.lines]
            scores.append(accuracy(rows, run.lines, options.seed))
            say(profile=profile, accuracy=round(scores[-1], 4), ran_late="left late" in run.stderr)
    reach = 1.96 * math.sqrt(CHANCE * (1 - CHANCE) / options.trials)
    passed = scores[0] >= 2 * CHANCE and scores[1] <= CHANCE + reach
    interval = [round(CHANCE + side * reach, 4) for side in (-1, 1)]
    say(fake=options.fake, trials=options.trials, chance_interval=interval, passed=passed)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
