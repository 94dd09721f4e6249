"""The `smoke` and `run` commands, which take entries through start, mark and stop."""

import select
import time
from collections.abc import Sequence
from pathlib import Path

from .child import Child, Message, failure
from .job import Entry

MEMORY_BUDGET_GIB = 65.0
POLL_S = 0.05
ERROR_LINES = 6


class Trial:
    """One entry, marked as soon as it is steady and stopped `seconds` later."""

    def __init__(
        self, entry: Entry, *, seed: int, device: str, seconds: float, timeout_s: float
    ) -> None:
        self.entry = entry
        self.child = Child(entry, seed, device)
        self.outcome: Message | None = None
        self._seconds = seconds
        self._timeout_s = timeout_s
        self._started = time.monotonic()
        self._steady_after_s: float | None = None

    def advance(self) -> None:
        """Take whichever step is due, without waiting."""
        elapsed_s = time.monotonic() - self._started
        for message in self.child.poll():
            if message["event"] == "steady":
                self._steady_after_s = elapsed_s
            else:
                self.outcome = message
        if self.outcome is not None:
            return
        if self._steady_after_s is None:
            if elapsed_s > self._timeout_s:
                self.child.kill()
                self.outcome = failure(f"not steady after {self._timeout_s:g} s")
        elif self._steady_after_s == elapsed_s:
            self.child.mark()
        elif elapsed_s > self._steady_after_s + self._seconds:
            self.child.stop()

    @property
    def succeeded(self) -> bool:
        return self.outcome is not None and self.outcome["event"] == "done"

    def summary(self) -> str:
        """One line on a finished trial."""
        assert self.outcome is not None
        steady = "-" if self._steady_after_s is None else f"{self._steady_after_s:.1f}"
        head = f"{self.entry['name']:<28} steady {steady:>4} s"
        if not self.succeeded:
            lines = [line.strip() for line in self.outcome["error"].splitlines()]
            telling = [line[:200] for line in lines if line.strip("^~")]
            return f"failed {head}  {' | '.join(telling[-ERROR_LINES:])}"
        rate = self.outcome["truth"]["steps_per_second"]
        return (
            f"ok     {head} {'-' if rate is None else f'{rate:.1f}':>6} steps/s"
            f" {self.outcome['peak_gib']:5.1f} GiB {len(self.outcome['phases']):4} phases"
        )


def _memory_gib(entry: Entry) -> float:
    return float(entry.get("memory_gib", 0))


def next_that_fits(waiting: Sequence[Entry], running: Sequence[Entry]) -> Entry | None:
    """The largest entry within the memory left. One over the whole budget runs alone."""
    free_gib = MEMORY_BUDGET_GIB - sum(map(_memory_gib, running))
    fitting = [entry for entry in waiting if not running or _memory_gib(entry) <= free_gib]
    return max(fitting, key=_memory_gib, default=None)


def smoke(
    entries: Sequence[Entry], *, jobs: int, seconds: float, timeout_s: float, device: str
) -> bool:
    """Try the entries several at a time, and say whether all of them worked."""
    started = time.monotonic()
    waiting = list(entries)
    running: list[Trial] = []
    failed: list[str] = []
    try:
        while waiting or running:
            entry = next_that_fits(waiting, [trial.entry for trial in running])
            if entry is not None and len(running) < jobs:
                waiting.remove(entry)
                running.append(
                    Trial(entry, seed=0, device=device, seconds=seconds, timeout_s=timeout_s)
                )
                continue
            select.select([trial.child for trial in running], [], [], POLL_S)
            for trial in list(running):
                trial.advance()
                if trial.outcome is not None:
                    running.remove(trial)
                    print(trial.summary(), flush=True)
                    if not trial.succeeded:
                        failed.append(trial.entry["name"])
    finally:
        for trial in running:
            trial.child.kill()
    tally = f"{len(entries) - len(failed)} of {len(entries)} ok"
    print(f"{tally} in {time.monotonic() - started:.0f} s", *failed, flush=True)
    return not failed


def run(trial: Trial, step_log: Path | None) -> bool:
    """See one trial through, and say whether it worked."""
    try:
        while trial.outcome is None:
            select.select([trial.child], [], [], POLL_S)
            trial.advance()
    finally:
        trial.child.kill()
    print(trial.summary(), flush=True)
    if trial.succeeded and step_log is not None:
        step_log.write_text("".join(f"{end_ns}\n" for end_ns in trial.outcome["step_ends_ns"]))
    return trial.succeeded
