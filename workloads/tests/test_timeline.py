"""Steps and phases, on a pretend device whose clock the test moves."""

from dataclasses import dataclass, field

import pytest

from gpuwarden_workloads import timeline as timeline_module
from gpuwarden_workloads.timeline import Timeline

EPOCH_NS = 1_700_000_000 * 10**9
MS = 10**6


@dataclass
class Device:
    timeline: Timeline = field(default_factory=Timeline)
    now_ms: int = 0
    waited_for_ms: list[int] = field(default_factory=list)

    def train(self, steps: int) -> None:
        for _ in range(steps):
            self.timeline.enter("forward")
            self.now_ms += 10
            self.timeline.enter("backward")
            self.now_ms += 30
            self.timeline.end_step()


@dataclass
class Event:
    device: Device
    at_ms: int = 0

    def record(self) -> None:
        self.at_ms = self.device.now_ms

    def synchronize(self) -> None:
        self.device.waited_for_ms.append(self.at_ms)

    def elapsed_time(self, end: "Event", /) -> float:
        return end.at_ms - self.at_ms


@pytest.fixture
def device(monkeypatch: pytest.MonkeyPatch) -> Device:
    device = Device()
    device.timeline.use_events(lambda: Event(device))
    monkeypatch.setattr("time.time_ns", lambda: EPOCH_NS + device.now_ms * MS)
    return device


def test_nothing_is_logged_without_a_mark(device: Device) -> None:
    device.train(3)
    assert device.timeline.phases() == []
    assert device.timeline.steps_per_second() is None


def test_only_steps_after_the_first_mark_are_logged_and_in_unix_time(device: Device) -> None:
    device.train(2)
    for _ in range(2):
        device.timeline.mark()
        device.train(1)
    spans = [
        (phase["name"], (phase["start_ns"] - EPOCH_NS) / MS, (phase["end_ns"] - EPOCH_NS) / MS)
        for phase in device.timeline.phases()
    ]
    assert spans == [
        ("forward", 80, 90),
        ("backward", 90, 120),
        ("forward", 120, 130),
        ("backward", 130, 160),
    ]
    assert device.timeline.step_ends_ns() == [EPOCH_NS + 120 * MS, EPOCH_NS + 160 * MS]
    assert device.timeline.steps_per_second() == pytest.approx(25)


@pytest.mark.parametrize("marked", [False, True])
def test_the_loop_waits_only_for_the_step_before_the_last(device: Device, marked: bool) -> None:
    if marked:
        device.timeline.mark()
    device.train(3)
    assert device.waited_for_ms == [40, 80]


def test_a_long_run_stops_logging_phases_but_still_counts_steps(
    device: Device, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(timeline_module, "MAX_PHASES", 10)
    device.timeline.mark()
    device.train(100)
    assert 10 <= len(device.timeline.phases()) <= 14
    assert len(device.timeline.step_ends_ns()) == 100
