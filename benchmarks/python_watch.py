"""`gpuwarden.watch` around a PyTorch training loop on GPU 0: its verdict, energy and slowdown.

It needs PyTorch and gpuwarden's wheel, changes no setting of the card, and prints a line of JSON
for each part. A part that fails costs only its own line, and the whole ends within --limit seconds.
"""

import argparse
import ctypes
import faulthandler
import itertools
import json
import signal
import statistics
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gpuwarden

Report = dict[str, Any]
VOCABULARY = 8192
WATCHED_S, UNWATCHED_S = 5.0, 2.5
# Student's t for a 95% interval, by the number of pairs.
T_95 = {2: 12.71, 3: 4.30, 4: 3.18, 5: 2.78, 6: 2.57, 7: 2.45, 8: 2.36}


class Trainer:
    """A transformer with random weights, fed random tokens by two forked workers."""

    def __init__(self, device: str) -> None:
        import torch
        from torch import nn

        self.torch, self.device = torch, device
        width, depth, self.batch, length = (1024, 8, 32, 512) if device == "cuda" else (64, 1, 2, 8)
        layers = [
            nn.TransformerEncoderLayer(width, 16, 4 * width, 0.0, "gelu", batch_first=True)
            for _ in range(depth)
        ]
        ends = nn.Embedding(VOCABULARY, width), nn.Linear(width, VOCABULARY)
        self.model = nn.Sequential(ends[0], *layers, ends[1]).to(device)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 1e-4)
        self.tokens = torch.randint(VOCABULARY, (1 << 14, length))
        weights = 12 * depth * width**2 + VOCABULARY * width
        self.step_flops = self.batch * length * (6 * weights + 14 * depth * length * width)

    def batches(self) -> Iterator[Any]:
        loader = self.torch.utils.data.DataLoader(
            self.tokens, self.batch, num_workers=2, multiprocessing_context="fork"
        )
        return itertools.chain.from_iterable(itertools.repeat(loader))

    def train(self, batches: Iterator[Any], seconds: float) -> tuple[int, float]:
        """Returns the steps, and the seconds until the GPU had done them."""
        torch, steps, start = self.torch, 0, time.perf_counter()
        while time.perf_counter() - start < seconds:
            tokens = next(batches).to(self.device, non_blocking=True)
            with torch.autocast(self.device, torch.bfloat16):
                logits = self.model(tokens).flatten(0, 1)
                loss = torch.nn.functional.cross_entropy(logits, tokens.roll(-1, 1).flatten())
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            steps += 1
        if self.device == "cuda":
            torch.cuda.synchronize()
        return steps, time.perf_counter() - start


def driver_energy_j() -> float:
    """Read here, with none of gpuwarden's code."""
    nvml, device, energy_mj = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
    statuses = [
        nvml.nvmlInit_v2(),
        nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(device)),
        nvml.nvmlDeviceGetTotalEnergyConsumption(device, ctypes.byref(energy_mj)),
    ]
    if any(statuses):
        raise RuntimeError(f"NVML answered {statuses}")
    return energy_mj.value / 1e3


def outcome(run: gpuwarden.Run) -> Report:
    gpu = run.gpus[0]
    report = {"card": gpu.name, "verdict": run.verdict, "confidence": gpu.confidence}
    return report | {"bursts": gpu.json["bursts"], "seconds": run.seconds, "energy_j": run.energy_j}


def with_loader(trainer: Trainer, out: Path, report: Report) -> None:
    driver_energy_j()
    with gpuwarden.watch(gpu=0, out=out / "loader") as run:
        start_j = driver_energy_j()
        batches = trainer.batches()
        steps, seconds = trainer.train(batches, 9)
        used_j = driver_energy_j() - start_j
    report |= outcome(run) | {"driver_energy_j": used_j, "reasons": run.gpus[0].reasons}
    report |= {"tensor_flops": run.tensor_flops, "model_flops": steps * trainer.step_flops}
    report["steps_per_second"] = steps / seconds
    report["power_integral_j"] = 3.6e6 * (gpuwarden.audit(out / "loader").total.energy_kwh or 0)
    if used_j and run.energy_j is not None:
        report["energy_error_pct"] = 100 * (run.energy_j / used_j - 1)
    step = run.inspect()
    report |= {"inspect": repr(step), "kernels": len(step.kernels)}


def with_profiler(trainer: Trainer, out: Path, report: Report) -> None:
    batches = trainer.batches()
    # Short profiles all through the block, so that some start and end within a burst.
    events = []
    with gpuwarden.watch(gpu=0, out=out / "profiler") as run:
        end = time.perf_counter() + 6
        while time.perf_counter() < end:
            with trainer.torch.profiler.profile() as profile:
                trainer.train(batches, 0.1)
            trainer.train(batches, 0.8)
            events.append(profile.profiler.kineto_results.events())
    on_gpu = [sum(event.device_type().name == "CUDA" for event in own) for own in events]
    report |= outcome(run) | {"gpu_events_in_each_profile": on_gpu}


def with_exception(trainer: Trainer, out: Path, report: Report) -> None:
    batches = trainer.batches()
    try:
        with gpuwarden.watch(gpu=0, out=out / "exception") as run:
            trainer.train(batches, 4)
            raise ZeroDivisionError
    except ZeroDivisionError:
        report |= {"exception_passed_on": True} | outcome(run)


def slowdown(trainer: Trainer, end: float, report: Report) -> None:
    """Each watch is new, so its start-up and its first burst fall in the time that is measured."""
    batches = trainer.batches()
    report |= {"pairs_pct": [], "enter_s": [], "exit_s": [], "unwatched_step_ms": []}
    runs = []

    def step_s(is_watched: bool) -> float:
        # Both follow the same work and the same pause, since a card that has rested runs faster.
        trainer.train(batches, 0.2)
        start = time.perf_counter()
        if not is_watched:
            time.sleep(report["enter_s"][-1])
            steps, seconds = trainer.train(batches, UNWATCHED_S)
            report["unwatched_step_ms"].append(1e3 * seconds / steps)
            return seconds / steps
        with gpuwarden.watch(gpu=0) as run:
            report["enter_s"].append(time.perf_counter() - start)
            steps, seconds = trainer.train(batches, WATCHED_S)
        report["exit_s"].append(time.perf_counter() - start - report["enter_s"][-1] - seconds)
        runs.append(run)
        return seconds / steps

    pairs = report["pairs_pct"]
    while len(pairs) < max(T_95) and time.monotonic() + WATCHED_S + UNWATCHED_S + 2 < end:
        order = [True, False] if len(pairs) % 2 == 0 else [False, True]
        times = {is_watched: step_s(is_watched) for is_watched in order}
        pairs.append(100 * (times[True] / times[False] - 1))
    report["mean_pct"] = statistics.mean(pairs)
    report["interval_95_pct"] = T_95[len(pairs)] * statistics.stdev(pairs) / len(pairs) ** 0.5
    report["verdicts"] = [f"{run.verdict}, {run.gpus[0].json['bursts']} bursts" for run in runs]


def attempt(name: str, part: Callable[[Report], None], limit_s: float) -> None:
    report: Report = {"part": name}
    start = time.monotonic()
    signal.alarm(max(1, int(limit_s)))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", gpuwarden.Warning)
        try:
            part(report)
        except Exception:
            report["failure"] = traceback.format_exc(limit=-2)
    signal.alarm(0)
    report["warnings"] = sorted({str(own.message)[:300] for own in caught})
    print(json.dumps(report | {"took_s": time.monotonic() - start}), flush=True)


def time_out(*_: object) -> None:
    raise TimeoutError("the part took too long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="keep the recordings in this new folder")
    parser.add_argument("--limit", type=float, default=69)
    parser.add_argument("--device", default="cuda", help="cpu tries the script on a fake driver")
    options = parser.parse_args()
    end = time.monotonic() + options.limit - 1
    faulthandler.dump_traceback_later(options.limit, exit=True)
    signal.signal(signal.SIGALRM, time_out)
    trainer = Trainer(options.device)
    for seconds in (0.1, 0.5):
        trainer.train(trainer.batches(), seconds)
    print(json.dumps({"torch": trainer.torch.__version__, "left_s": end - time.monotonic()}))
    with tempfile.TemporaryDirectory() as scratch:
        out = options.out or Path(scratch)
        attempt("forked loader", lambda report: with_loader(trainer, out, report), 16)
        attempt("exception", lambda report: with_exception(trainer, out, report), 9)
        # The profiler comes last, since it leaves a process's launches slower for good.
        pairs_end = end - 10
        attempt(
            "slowdown",
            lambda own: slowdown(trainer, pairs_end, own),
            pairs_end - time.monotonic() + 1,
        )
        attempt("profiler", lambda own: with_profiler(trainer, out, own), end - time.monotonic())


if __name__ == "__main__":
    main()
