"""One workload in a forked process group of its own, seen from both ends."""

import contextlib
import ctypes
import json
import os
import re
import signal
import sys
import threading
import time
import traceback
from typing import Any, ClassVar, NoReturn

from .job import GIB, Context, Entry, advance, build, warm_up

Message = dict[str, Any]

STOP_GRACE_S = 10.0
GO, MARK, STOP = b"g", b"m", b"s"
PR_SET_CHILD_SUBREAPER = 36


class LineReader:
    """Whole lines from a descriptor that `select` has called readable."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.ended = False
        self._partial = b""

    def fileno(self) -> int:
        return self.descriptor

    def read(self) -> list[bytes]:
        chunk = os.read(self.descriptor, 1 << 20)
        self.ended = not chunk
        *lines, self._partial = (self._partial + chunk).split(b"\n")
        return lines


def send(descriptor: int, message: Message) -> None:
    """Write one JSON line, unbuffered, so that a fork never inherits half of it."""
    data = json.dumps(message, separators=(",", ":")).encode() + b"\n"
    while data:
        data = data[os.write(descriptor, data) :]


def failure(error: str) -> Message:
    return {"event": "failed", "error": error}


def raised() -> Message:
    """The exception being handled. Ledgers are shared, so its files are named without folders."""
    return failure(re.sub(r'(?<=File ")[^"]*/', "", traceback.format_exc(limit=-6)).strip())


class Child:
    """The parent's handle. It yields `steady` at most once, then one `done` or `failed`.

    A parked child leaves the GPU idle after its warm-up, until `go`.
    """

    private_descriptors: ClassVar[set[int]] = set()
    """The parent's pipe ends. A child that kept one open would hide the parent's death."""

    def __init__(self, entry: Entry, seed: int, device: str, *, parked: bool = False) -> None:
        if sys.platform == "linux":
            # Orphaned grandchildren then become ours, so we can wait until they free the GPU.
            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        commands, self._commands = os.pipe()
        events_in, events_out = os.pipe()
        self.private_descriptors.update((self._commands, events_in))
        sys.stdout.flush()
        self.pid = os.fork()
        if self.pid == 0:
            _child_main(entry, Context(seed, device), commands, events_out)
        # Both sides set the group, so that it exists whichever runs first.
        with contextlib.suppress(OSError):
            os.setpgid(self.pid, self.pid)
        os.close(commands)
        os.close(events_out)
        os.set_blocking(events_in, False)
        self._events = LineReader(events_in)
        self._stop_deadline: float | None = None
        self.steady = False
        self.finished = False
        if not parked:
            self.go()

    def fileno(self) -> int:
        return self._events.fileno()

    def go(self) -> None:
        self._tell(GO)

    def mark(self) -> None:
        self._tell(MARK)

    def stop(self) -> None:
        if self._stop_deadline is None:
            self._stop_deadline = time.monotonic() + STOP_GRACE_S
            self._tell(STOP)

    def poll(self) -> list[Message]:
        """What has happened since the last call. A last message means that the group is gone."""
        # Looking before reading means that the last words of a dead child are never missed.
        status = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        messages: list[Message] = []
        with contextlib.suppress(BlockingIOError):
            while not self._events.ended:
                messages.extend(json.loads(line) for line in self._events.read())
        self.steady |= any(message["event"] == "steady" for message in messages)
        if not messages or messages[-1]["event"] == "steady":
            if status is not None:
                how = "exited with status" if status.si_code == os.CLD_EXITED else "died of signal"
                messages.append(failure(f"the workload {how} {status.si_status}"))
            elif self._stop_deadline is not None and time.monotonic() > self._stop_deadline:
                messages.append(failure(f"the workload ignored stop for {STOP_GRACE_S:g} s"))
            else:
                return messages
        self.kill()
        return messages

    def kill(self) -> None:
        """End the whole group, and wait until the driver has taken its memory back."""
        if self.finished:
            return
        self.finished = True
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            while True:
                os.waitpid(-self.pid, 0)
        for descriptor in (self._commands, self.fileno()):
            self.private_descriptors.discard(descriptor)
            os.close(descriptor)

    def _tell(self, command: bytes) -> None:
        # A child that has died is reported by the next poll.
        with contextlib.suppress(BrokenPipeError):
            os.write(self._commands, command)


def _child_main(entry: Entry, context: Context, commands: int, events: int) -> NoReturn:
    try:
        os.setpgid(0, 0)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        # A background group that writes to a terminal may otherwise be suspended.
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        for descriptor in Child.private_descriptors:
            os.close(descriptor)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        send(events, _work(entry, context, commands, events))
    except BaseException:
        send(events, raised())
    finally:
        # Tearing down an interpreter that holds CUDA objects takes seconds.
        os._exit(0)


def _work(entry: Entry, context: Context, commands: int, events: int) -> Message:
    heard = {command: threading.Event() for command in (GO, MARK, STOP)}

    def listen() -> None:
        while command := os.read(commands, 1):
            heard[command].set()
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=listen, daemon=True).start()
    job = build(entry, context)
    warm_up(job, context)
    send(events, {"event": "steady"})
    heard[GO].wait()
    timeline = context.timeline
    while not heard[STOP].is_set():
        if heard[MARK].is_set():
            timeline.mark()
        advance(job, context)
    timeline.drain()
    return {
        "event": "done",
        "truth": job.truth(context),
        "phases": timeline.phases(),
        "peak_gib": context.peak_bytes() / GIB,
        "step_ends_ns": timeline.step_ends_ns(),
    }
