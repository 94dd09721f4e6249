"""Waiting on a condition, however loaded the machine is."""

import time
from collections.abc import Callable

PATIENCE_S = 60


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {PATIENCE_S} s")
        time.sleep(0.01)
