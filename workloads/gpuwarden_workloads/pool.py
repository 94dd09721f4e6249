"""The `pool` command: thousands of very short runs, with the GPU seldom left waiting.

Workers keep their CUDA context from one run to the next, and warm up side by side. While one of
them is being sampled the others are suspended, so that the card does its work alone.
"""

import contextlib
import gc
import json
import multiprocessing
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait

from .child import Message, failure, raised, send
from .job import Context, Entry, Job, advance, build, warm_up
from .preload import preload, versions

WARM_UP_LIMIT_S = 150.0
REPLY_LIMIT_S = 20.0
POLL_S = 0.02
PROMPT_S = 0.0008
"""A time slice lasts about two milliseconds."""
QUIET_PROBES = 4
QUIET_LIMIT_S = 5.0
ITERATIONS_SAMPLED = 2.4
"""However a burst falls, this holds a whole iteration and the start of the next."""


def _run(entry: Entry, context: Context, pipe: Connection) -> Message:
    job = build(entry, context)
    warm_up(job, context)
    pipe.send({"event": "warm"})
    pipe.recv()
    timeline = context.timeline
    # The first step after a wait is slow.
    for _ in range(2):
        began = time.monotonic()
        advance(job, context)
        timeline.drain()
    seconds = (time.monotonic() - began) * (1 + (ITERATIONS_SAMPLED - 1) / job.iterations)
    timeline.mark()
    pipe.send({"event": "steady", "name": entry["name"], "seconds": seconds})
    while not pipe.poll():
        advance(job, context)
    pipe.recv()
    return _account(job, context)


def _account(job: Job, context: Context) -> Message:
    context.timeline.drain()
    message = {"event": "done", "truth": job.truth(context), "phases": context.timeline.phases()}
    job.close()
    return message


def _work(pipe: Connection, device: str) -> None:
    """Take runs until one fails, which may have spoilt the CUDA context."""
    os.setpgid(0, 0)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        while True:
            entry, seed = pipe.recv()
            pipe.send(_run(entry, Context(seed, device), pipe))
            gc.collect()
            if jax := sys.modules.get("jax"):
                jax.clear_caches()
            if torch := sys.modules.get("torch"):
                torch.compiler.reset()
                torch.cuda.empty_cache()
    except BaseException:
        pipe.send(raised())
    finally:
        os._exit(0)


def _watch(pipe: Connection, device: str) -> None:
    """Answer each message once the card is quiet.

    A suspended worker's queue goes on running. While it does, a tiny kernel of ours waits for the
    end of that worker's time slice.
    """
    os.setpgid(0, 0)
    try:
        import torch

        speck = torch.zeros(1, device=device)
        while pipe.recv():
            prompt, deadline = 0, time.monotonic() + QUIET_LIMIT_S
            while prompt < QUIET_PROBES and time.monotonic() < deadline:
                time.sleep(PROMPT_S / 2)
                began = time.monotonic()
                speck.add_(1).item()
                prompt = prompt + 1 if time.monotonic() - began < PROMPT_S else 0
            pipe.send({"event": "quiet"} if prompt == QUIET_PROBES else failure("the card is busy"))
    finally:
        os._exit(0)


class Worker:
    """A process group that answers through a pipe."""

    def __init__(self, device: str, work: Callable[[Connection, str], None] = _work) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self.pid = os.fork()
        if self.pid == 0:
            work(theirs, device)
        theirs.close()
        with contextlib.suppress(OSError):
            os.setpgid(self.pid, self.pid)

    def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def ask(self, command: object) -> Message:
        with contextlib.suppress(OSError):
            self.pipe.send(command)
        return self.hear(REPLY_LIMIT_S)

    def hear(self, limit_s: float) -> Message:
        try:
            return self.pipe.recv() if self.pipe.poll(limit_s) else failure("no answer in time")
        except (EOFError, OSError):
            return failure("the worker died")

    def retire(self) -> None:
        self.signal(signal.SIGKILL)
        self.pipe.close()


@dataclass
class Turn:
    """A run that has been given to a worker."""

    worker: Worker
    entry: Entry
    deadline: float
    is_warm: bool = False


class Pool:
    """Keeps its workers warming up runs, and gives the GPU to one at a time."""

    def __init__(self, request: Message, device: str) -> None:
        self._waiting = deque((run["workload"], run["seed"]) for run in request["runs"])
        self._size, self._memory_gib = request["workers"], request["memory_gib"]
        self._device = device
        self._idle: list[Worker] = []
        self._turns: list[Turn] = []
        self._current: Turn | None = None
        self._watcher = Worker(device, _watch)

    def next(self) -> Message:
        """Bring a run to its steady state, alone on the GPU, or tell of one that failed."""
        while True:
            self._assign()
            if not self._turns:
                return {"event": "finished"}
            if failed := self._listen():
                return failed
            if turn := next((turn for turn in self._turns if turn.is_warm), None):
                break
        self._current = turn
        self._signal_others(signal.SIGSTOP)
        reply = self._watcher.ask("wait")
        reply = turn.worker.ask("go") if reply["event"] == "quiet" else reply
        return reply if reply["event"] == "steady" else self._finish(turn, reply)

    def stop(self) -> Message:
        """End the current run, and let the others go on."""
        if self._current is None:
            return failure("stop came while nothing was running")
        return self._finish(self._current, self._current.worker.ask("stop"))

    def close(self) -> None:
        for worker in [self._watcher, *self._idle, *(turn.worker for turn in self._turns)]:
            worker.retire()

    def _assign(self) -> None:
        while self._waiting and len(self._turns) < self._size:
            entry, seed = self._waiting[0]
            held_gib = sum(turn.entry["memory_gib"] for turn in self._turns)
            if self._turns and held_gib + entry["memory_gib"] > self._memory_gib:
                return
            self._waiting.popleft()
            is_fresh = entry.get("alone") or not self._idle
            worker = Worker(self._device) if is_fresh else self._idle.pop()
            worker.pipe.send((entry, seed))
            self._turns.append(Turn(worker, entry, time.monotonic() + WARM_UP_LIMIT_S))

    def _listen(self) -> Message | None:
        warming = [turn for turn in self._turns if not turn.is_warm]
        limit_s = POLL_S if len(warming) == len(self._turns) else 0
        ready = wait([turn.worker.pipe for turn in warming], limit_s)
        for turn in warming:
            if turn.worker.pipe in ready or time.monotonic() > turn.deadline:
                reply = turn.worker.hear(0)
                if reply["event"] != "warm":
                    return self._finish(turn, reply)
                turn.is_warm = True
        return None

    def _finish(self, turn: Turn, reply: Message) -> Message:
        self._signal_others(signal.SIGCONT)
        self._turns.remove(turn)
        self._current = None
        if reply["event"] == "done" and not turn.entry.get("alone"):
            self._idle.append(turn.worker)
        else:
            turn.worker.retire()
        self._assign()
        return {**reply, "name": turn.entry["name"]}

    def _signal_others(self, number: int) -> None:
        for turn in self._turns:
            if turn is not self._current:
                turn.worker.signal(number)


def serve(device: str) -> None:
    """Read the runs from the first line of stdin, and obey `next` and `stop` from the rest."""
    replies = os.dup(1)
    os.dup2(2, 1)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    preload()
    send(replies, {"event": "ready", "versions": versions()})
    pool = Pool(json.loads(sys.stdin.readline()), device)
    commands = {"next": pool.next, "stop": pool.stop}
    try:
        for line in sys.stdin:
            send(replies, commands[json.loads(line)["command"]]())
    finally:
        pool.close()
