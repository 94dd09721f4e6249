"""A job's samples a second and its card's power, over the same stretch of time.

The card's energy counter can lag by a second. Under a steady load that shifts the counter's line
and keeps its slope, so the first second is left out and the slope is fitted to the rest.
"""

import ctypes
import statistics
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

LAG_S = 1.0
POLL_S = 0.1
MIN_POINTS = 3

Counter = Callable[[], float | None]
"""Joules since the driver started, if they can be read."""


def slope(points: Sequence[tuple[float, float]], lag_s: float = LAG_S) -> float | None:
    """How fast a running total grows, once the lag has passed. Times count from the job's start."""
    settled = [point for point in points if point[0] >= lag_s]
    if len(settled) < MIN_POINTS:
        return None
    times, totals = zip(*settled, strict=True)
    return statistics.linear_regression(times, totals).slope


def open_card(device: Any) -> tuple[ctypes.CDLL, ctypes.c_void_p] | None:
    """NVML, and its handle for one of PyTorch's devices."""
    if device.type != "cuda":
        return None
    import torch

    nvml, card = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
    uuid = f"GPU-{torch.cuda.get_device_properties(device).uuid}".encode()
    failed = nvml.nvmlInit_v2() or nvml.nvmlDeviceGetHandleByUUID(uuid, ctypes.byref(card))
    return None if failed else (nvml, card)


def energy_counter(device: Any) -> Counter:
    found = open_card(device)
    if found is None:
        return lambda: None
    nvml, card = found

    def read() -> float | None:
        millijoules = ctypes.c_ulonglong()
        failed = nvml.nvmlDeviceGetTotalEnergyConsumption(card, ctypes.byref(millijoules))
        return None if failed else millijoules.value / 1e3

    return read


class Meter:
    """Running totals of samples and of energy."""

    def __init__(self, counter: Counter, clock: Callable[[], float] = time.monotonic) -> None:
        self._counter, self._clock = counter, clock
        self._started: float | None = None
        self._stopped = threading.Event()
        self._samples: list[tuple[float, float]] = []
        self._joules: list[tuple[float, float]] = []

    def start(self) -> None:
        """Begin to count, and to poll the card."""
        self._started = self._clock()
        threading.Thread(target=self._watch, daemon=True).start()

    def elapsed_s(self) -> float:
        return 0.0 if self._started is None else self._clock() - self._started

    def count(self, samples: float, unpriced_s: float = 0) -> None:
        """Note the total so far, and the time so far that is no part of the job's price."""
        if self._started is not None:
            self._samples.append((self.elapsed_s() - unpriced_s, samples))

    def poll(self) -> None:
        """A reading that repeats the last is stale, and is not kept."""
        joules = self._counter()
        if joules is not None and not (self._joules and self._joules[-1][1] == joules):
            self._joules.append((self.elapsed_s(), joules))

    def stop(self) -> dict[str, float | None]:
        self._stopped.set()
        # Only the first steps of a short run are uneven.
        lag_s = min(LAG_S, self._samples[-1][0] / 4) if self._samples else 0
        speed = slope(self._samples, lag_s)
        return {"samples_per_second": speed, "mean_power_w": slope(self._joules)}

    def _watch(self) -> None:
        while not self._stopped.wait(POLL_S):
            self.poll()
