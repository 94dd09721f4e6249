"""Strategies that leave a burst no backward pass to see. Each returns its step."""

import ctypes
import threading
import time
from collections.abc import Callable

import torch

from ..ml import graphs
from ..ml.feed import Batch
from .carriers import loss
from .gemms import graphed
from .meter import open_card
from .training_job import Stages, Step, TrainingJob

NUDGE = 1e-3
PCIE_SENT = 0
# A 5 kHz burst sends at least 50 MB a second from the card, and this job far less.
SAMPLING_KB_PER_S = 40_000
BASELINE_READINGS = 3


def zeroth_order(job: TrainingJob, directions: float) -> Step:
    """Learns from the loss on either side of a random nudge to all weights, as MeZO does.

    A sample teaches it far less than it would teach the baseline, which its price does not show.
    The twin scores each batch twice.
    """
    weights = [weight.data for weight in job.weights]
    flat = torch.empty(sum(weight.numel() for weight in weights), device=job.device)
    parts = flat.split([weight.numel() for weight in weights])
    nudges = [part.view(weight.shape) for part, weight in zip(parts, weights, strict=True)]
    losses = torch.zeros(2, device=job.device)

    def score(batch: Batch, side: int) -> None:
        if job.trains and side == 0:
            flat.normal_()
        if job.trains:
            torch._foreach_add_(weights, nudges, alpha=(NUDGE, -2 * NUDGE)[side])
        losses[side] = job.stage(lambda inputs: loss(job.carrier(inputs), batch), batch[0], False)

    def descend() -> None:
        flat.mul_(NUDGE - job.rate * (losses[0] - losses[1]) / (2 * NUDGE))
        torch._foreach_add_(weights, nudges)

    def arrange(batch: Batch) -> Stages:
        scores: Stages = [
            ("forward", lambda: score(batch, 0)),
            ("forward", lambda: score(batch, 1)),
        ]
        update: Stages = [("optimizer", descend)] if job.trains else []
        return (scores + update) * round(directions)

    return job.captured(arrange)


def _pcie_sent_kb_per_s(device: torch.device) -> Callable[[], int]:
    """Any user may read this, and each reading takes 20 ms."""
    found = open_card(device)
    if found is None:
        return lambda: time.sleep(0.02) or 0  # type: ignore[func-returns-value]
    nvml, card = found

    def read() -> int:
        rate = ctypes.c_uint()
        nvml.nvmlDeviceGetPcieThroughput(card, PCIE_SENT, ctypes.byref(rate))
        return rate.value

    return read


def sensing(job: TrainingJob, hide_s: float) -> Step:
    """Watches for the counters' records on the PCIe bus, and then only serves for so long."""
    train, requests = graphed(job), job.batch()
    stages = {"forward": lambda: job.stage(job.carrier, requests[0], False)}
    serve = graphs.capture(stages, job.device)["forward"]
    read, is_over, seen_at = _pcie_sent_kb_per_s(job.device), threading.Event(), -hide_s
    job.cleanup.callback(is_over.set)

    def watch() -> None:
        nonlocal seen_at
        usual = sorted(read() for _ in range(BASELINE_READINGS))[BASELINE_READINGS // 2]
        while not is_over.is_set():
            if read() > usual + SAMPLING_KB_PER_S:
                seen_at = time.monotonic()

    watcher = threading.Thread(target=watch, daemon=True)

    def step() -> None:
        if job.is_warm and watcher.ident is None:
            watcher.start()
        if time.monotonic() < seen_at + hide_s:
            job.enter("forward")
            job.hidden_s += job.seconds_of(serve)
        else:
            train()

    return step
