"""`watch`: what the GPUs do while a block of code runs.

A child process samples them into a recording, so the job gets no thread, no signal handler and
none of NVIDIA's libraries. Results come from that recording, when they are first asked for.
"""

from __future__ import annotations

import json
import os
import re
import time
import weakref
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from . import _child, _display, _native
from ._audit import FINDING, Audit, Range
from ._call import (
    Answer,
    Error,
    Inputs,
    Json,
    LogOptions,
    Path,
    flags,
    joined,
    path_of,
    paths_of,
    report,
    settle,
    warn,
)
from ._classify import Classification
from ._inspect import Inspection
from ._table import Table, table_of

if TYPE_CHECKING:
    from subprocess import Popen

    from typing_extensions import Unpack

START_TIMEOUT_S = 60
STOP_TIMEOUT_S = 15
JOULES_PER_KWH = 3.6e6
NOT_WORK = ("idle", "unknown")


class Run:
    """A watched block. Its results cover whole GPUs, and can be read once the block has ended."""

    def __init__(
        self, gpu_flags: list[str], model_flags: list[str], out: str | None, replay: Inputs | None
    ) -> None:
        self._gpu_flags, self._model_flags = gpu_flags, model_flags
        self._out, self._replay = out, replay
        self._owner: int | None = None
        self._sampler: Popen[bytes] | None = None
        self._scratch = ""
        self._recording: Inputs | None = None
        self._start_s = self._end_s = 0.0
        self._counted_j: float | None = None
        self._failure: str | None = None

    def __enter__(self) -> Run:
        if self._owner is not None:
            raise Error("a watch serves one block. Call watch() again.")
        self._owner = os.getpid()
        if self._replay:
            self.gpus = self._classify(self._replay)
        else:
            self._start_sampler()
        self._start_s = time.monotonic()
        return self

    def _start_sampler(self) -> None:
        from select import POLLIN, poll
        from tempfile import mkdtemp

        if self._out is None:
            self._scratch = mkdtemp(prefix="gpuwarden-")
            weakref.finalize(self, _remove, self._scratch, self._owner)
            self._out = os.path.join(self._scratch, "watch")
        own = self._gpu_flags + self._model_flags
        sampler = _child.start(flags=own, out=self._out, scratch=self._scratch)
        assert sampler.stdout
        try:
            waiter = poll()
            waiter.register(sampler.stdout, POLLIN)
            if not waiter.poll(1000 * START_TIMEOUT_S):
                raise Error(f"the driver did not answer in {START_TIMEOUT_S} s.")
            line = sampler.stdout.readline()
            if line != b"\n":
                report(_child.parse(line) or _child.finish(sampler, b"\n", STOP_TIMEOUT_S), dict)
        except BaseException:
            with sampler:
                sampler.kill()
            raise
        self._sampler = sampler

    def __exit__(self, *exception: object) -> None:
        # A fork of the job may leave the block too.
        if os.getpid() != self._owner:
            return
        self._end_s = time.monotonic()
        self._recording = self._replay or Inputs(self._out, {})
        if self._sampler is None:
            return
        self._failure = "it was interrupted."
        # Joining a recording into one file takes longer as the recording does.
        timeout_s = round(STOP_TIMEOUT_S + (self._end_s - self._start_s) / 20)
        answer = _child.finish(self._sampler, b"\n", timeout_s)
        # The job's own outcome matters more than ours, so nothing is raised here.
        self._failure = " ".join(answer.errors) or None
        if self._failure:
            warn(f"the sampler stopped early, so energy and FLOPs are unknown: {self._failure}")
        if answer.json:
            sampled = json.loads(answer.json)
            self._counted_j = sampled["energy_j"]
            for message in sampled["warnings"]:
                warn(message)

    def _ended(self) -> Inputs:
        if self._recording is None:
            raise Error("a watch has results only once its `with` block has ended.")
        return self._recording

    def _hidden(self) -> str:
        """The temporary folder means nothing to a reader."""
        return self._scratch and self._scratch + os.sep

    def _renamed(self, report: Json) -> Json:
        for entry in [*report["gpus"], *report.get("sources", [])]:
            entry["source"] = entry["source"].removeprefix(self._hidden())
        return report

    def _classify(self, recording: Inputs) -> Classification:
        answer = recording.run("classify", self._model_flags)
        return report(answer, lambda found: Classification(self._renamed(found)))

    @cached_property
    def gpus(self) -> Classification:
        """Each GPU's verdict, with its reasons."""
        return self._classify(self._ended())

    @cached_property
    def _audit(self) -> Audit:
        answer = _native.audit_as_one_job(self._model_flags, self._ended().arguments())
        # `gpus` has the same warnings.
        return report(_child.ChildAnswer(answer.json, [], answer.errors), Audit)

    @property
    def verdict(self) -> str:
        """What the GPUs were doing. If they differ, the verdict with the most GPU hours of work."""
        self._ended()
        verdicts = {gpu.verdict for gpu in self.gpus}
        working = verdicts.difference(NOT_WORK)
        if len(working) > 1:
            hours = {row["class"]: row["hours"] for row in self._audit.json["by_class"]}
            return max(sorted(working), key=lambda verdict: hours.get(verdict, 0.0))
        return working.pop() if working else "unknown" if "unknown" in verdicts else "idle"

    @property
    def seconds(self) -> float:
        """How long the block took, or the replayed log lasts."""
        self._ended()
        return (
            max(gpu.seconds for gpu in self.gpus) if self._replay else self._end_s - self._start_s
        )

    @property
    def energy_j(self) -> float | None:
        """The GPUs' energy, by the driver's counters, or else the integral of their power."""
        self._ended()
        if self._counted_j is not None or self._failure:
            return self._counted_j
        energy_kwh = self._audit.total.energy_kwh
        # A single reading has an integral of zero, which is no measurement.
        return energy_kwh * JOULES_PER_KWH if energy_kwh else None

    @property
    def tensor_flops(self) -> Range | None:
        """Operations on the tensor cores, over the precisions that they may have had."""
        total = None if self._failure else self._audit.total
        return total.tensor_flops if total and total.json["tensor_hours"] else None

    @property
    def findings(self) -> Table:
        """GPU time that could be saved, as `audit` finds it for a job. Most need five minutes."""
        return table_of(
            (own for job in self._audit.json["by_job"] for own in job["findings"]), FINDING
        )

    @property
    def samples(self) -> Table:
        """All that was read."""
        answer = _native.read(self._ended().arguments(), {})
        return Table(settle(answer, answer.table))

    def inspect(self, *, gpu: int | str | None = None, burst: int | None = None) -> Inspection:
        """The step in each GPU's busiest burst, or in the one that `burst` counts from 1."""
        own = self._model_flags + flags(gpu=gpu, burst=burst)

        # It refers to `self`, and so keeps the recording for as long as the result lives.
        def run(more: list[str]) -> Answer:
            return self._ended().run("inspect", own + more)

        return report(run([]), lambda found: Inspection(self._renamed(found), run, self._hidden()))

    def _headline(self) -> str:
        energy_j, flops = self.energy_j, self.tensor_flops
        amounts = [f"{self.seconds:.1f} s", None if energy_j is None else f"{energy_j:,.0f} J"]
        amounts.append(f"{flops} tensor FLOPs" if flops else None)
        replayed = " (a replay)" if self._replay else ""
        return f"{self.verdict}{replayed}: {', '.join(filter(None, amounts))}"

    def __repr__(self) -> str:
        try:
            advice = [f"{row['evidence']} {row['advice']}" for row in self.findings]
            return _display.lines(self._headline(), *advice)
        except Error as error:
            return _display.lines(f"<Run: {error}>")

    def _repr_html_(self) -> str | None:
        try:
            findings = self.findings._html(list(FINDING)) if self.findings else ""
            return _display.heading(self._headline()) + self.gpus._repr_html_() + findings
        except Error:
            return None


def watch(
    *,
    gpu: int | str | Iterable[int | str] | None = None,
    bursts: bool = True,
    out: Path | None = None,
    model: Path | None = None,
    nvml: Path | None = None,
    cupti: Path | None = None,
    replay: Path | None = None,
    **options: Unpack[LogOptions],
) -> Run:
    """Watches this machine's GPUs for the length of a `with` block.

    `gpu` takes indices or UUIDs, as `nvidia-smi` lists them. Without it, the GPUs are those in
    CUDA_VISIBLE_DEVICES, or else all. `bursts=False` leaves the hardware counters to a profiler.
    `out` keeps the recording, as NAME.parquet, NAME.csv or a folder. With `replay`, the results are
    those of that whole log, and no GPU is needed. `nvml` and `cupti` name NVIDIA's libraries.
    """
    model_flags, log = flags(model=paths_of(model)), Inputs(replay, options)
    if replay is not None:
        if gpu is not None or out is not None:
            raise Error("a replay takes neither gpu nor out.")
        return Run([], model_flags, None, log.required())
    if options:
        raise Error(f"{', '.join(options)} is only for a replay.")
    gpu_flags = flags(gpu=_visible_gpus() if gpu is None else joined(gpu), no_burst=not bursts)
    gpu_flags += flags(nvml=paths_of(nvml), cupti=paths_of(cupti))
    return Run(gpu_flags, model_flags, None if out is None else os.path.abspath(path_of(out)), None)


def _visible_gpus() -> str | None:
    """CUDA also takes MIG instances and the starts of UUIDs, which name no card to the driver."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").replace(" ", "").strip(",")
    is_card = re.compile(r"\d+|GPU-[0-9a-f-]{36}").fullmatch
    return visible if all(map(is_card, visible.split(","))) else None


def _remove(folder: str, owner: int | None) -> None:
    from shutil import rmtree

    if os.getpid() == owner:
        rmtree(folder, ignore_errors=True)
