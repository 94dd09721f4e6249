"""True step and phase boundaries, on the GPU's own timeline.

The loop waits for the step before the one it has just queued, marked or not. Events are read
only after that wait, so marking adds neither kernels nor synchronisation.
"""

import time
from collections import deque
from collections.abc import Callable
from typing import Any, Literal, Protocol, TypedDict

PhaseName = Literal["forward", "backward", "optimizer", "other"]

MAX_PHASES = 50_000
ANCHORS = 8


class Phase(TypedDict):
    name: PhaseName
    start_ns: int
    end_ns: int


class Event(Protocol):
    """The part of `torch.cuda.Event` that is used here."""

    def record(self) -> None: ...
    def synchronize(self) -> None: ...
    def elapsed_time(self, end: Any, /) -> float: ...


class HostEvent:
    """An event for work that is complete when its call returns."""

    def __init__(self) -> None:
        self.at_ns = 0

    def record(self) -> None:
        self.at_ns = time.monotonic_ns()

    def synchronize(self) -> None:
        """Return at once: nothing is ever queued."""

    def elapsed_time(self, end: "HostEvent", /) -> float:
        return (end.at_ns - self.at_ns) / 1e6


Boundaries = list[tuple[PhaseName | None, Event]]
"""The phases that one step entered, and last its end, which has no name."""


class Timeline:
    """Paces a loop, and after `mark` logs when its steps and phases really ran."""

    def __init__(self) -> None:
        self._new_event: Callable[[], Event] = HostEvent
        self._spare: list[Event] = []
        self._current: Boundaries = []
        self._in_flight: deque[Boundaries] = deque()
        self._origin: Event | None = None
        self._steps_before_origin = 0
        self._step_ends_ms: list[float] = []
        self._phases_ms: list[tuple[PhaseName, float, float]] = []

    def use_events(self, new_event: Callable[[], Event]) -> None:
        """Switch to a device's events. Call it before the first step."""
        self._new_event = new_event

    def mark(self) -> None:
        """Start logging. Call it between steps; later calls change nothing."""
        if self._origin is None:
            self._origin = self._record()
            self._steps_before_origin = len(self._in_flight)

    def enter(self, name: PhaseName) -> None:
        """Begin a phase, which lasts until the next one or the end of the step."""
        if self._origin is not None and len(self._phases_ms) < MAX_PHASES:
            self._current.append((name, self._record()))

    def end_step(self) -> None:
        """Close the step just queued, and wait for the one before it."""
        self._in_flight.append([*self._current, (None, self._record())])
        self._current = []
        if len(self._in_flight) > 1:
            self._retire()

    def drain(self) -> None:
        """Wait for every queued step."""
        while self._in_flight:
            self._retire()

    def steps_per_second(self) -> float | None:
        """The rate at which steps have completed since the mark."""
        if not self._step_ends_ms or self._step_ends_ms[-1] <= 0:
            return None
        return len(self._step_ends_ms) / self._step_ends_ms[-1] * 1e3

    def step_ends_ns(self) -> list[int]:
        """When each step since the mark completed, in Unix nanoseconds."""
        unix_ns = self._calibrate()
        return [unix_ns(end) for end in self._step_ends_ms]

    def phases(self) -> list[Phase]:
        """The phases since the mark, in Unix nanoseconds."""
        unix_ns = self._calibrate()
        return [
            Phase(name=name, start_ns=unix_ns(start), end_ns=unix_ns(end))
            for name, start, end in self._phases_ms
        ]

    def _record(self) -> Event:
        event = self._spare.pop() if self._spare else self._new_event()
        event.record()
        return event

    def _retire(self) -> None:
        boundaries = self._in_flight.popleft()
        boundaries[-1][1].synchronize()
        if self._steps_before_origin:
            self._steps_before_origin -= 1
        elif self._origin is not None:
            times_ms = [self._origin.elapsed_time(event) for _, event in boundaries]
            self._step_ends_ms.append(times_ms[-1])
            for index, (name, _) in enumerate(boundaries):
                if name is not None:
                    self._phases_ms.append((name, times_ms[index], times_ms[index + 1]))
        self._spare.extend(event for _, event in boundaries)

    def _calibrate(self) -> Callable[[float], int]:
        """Map milliseconds since the mark to Unix time."""
        self.drain()
        estimates_ns = []
        if self._origin is not None:
            for _ in range(ANCHORS):
                anchor = self._record()
                anchor.synchronize()
                now_ns = time.time_ns()
                estimates_ns.append(now_ns - round(self._origin.elapsed_time(anchor) * 1e6))
        # The host always hears of an event late, so the earliest estimate is the best.
        origin_ns = min(estimates_ns, default=0)
        return lambda offset_ms: origin_ns + round(offset_ms * 1e6)
