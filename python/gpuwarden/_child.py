"""Work in a process of its own: the sampler, and commands that have no point to stop at.

A child is given one JSON argument, and the last line of its stdout is its answer.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from . import _native

if TYPE_CHECKING:
    from subprocess import Popen


class ChildAnswer(NamedTuple):
    json: str | None
    warnings: list[str]
    errors: list[str]


def python_command(module: str) -> list[str]:
    """Calls a module's `main` in this very package, whatever the working folder holds."""
    site = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    code = f"import sys; sys.path[:] = [*filter(None, sys.path), {site!a}]\n"
    return [sys.executable, "-S", "-c", f"{code}from gpuwarden.{module} import main; main()"]


def start(**task: object) -> Popen[bytes]:
    """In a session of its own, the child gets no Ctrl-C but through its parent."""
    from subprocess import PIPE, Popen

    # CUPTI is looked for beside each folder on PATH, and a notebook's environment is seldom there.
    path = os.pathsep.join([*os.get_exec_path(), os.path.join(sys.prefix, "bin")])
    return Popen(
        [*python_command("_child"), json.dumps(task | {"parent": os.getpid()})],
        bufsize=0,
        stdin=PIPE,
        stdout=PIPE,
        env=os.environ | {"PATH": path},
        start_new_session=True,
    )


def finish(
    child: Popen[bytes], last_words: bytes = b"", timeout_s: float | None = None
) -> ChildAnswer:
    """Waits for the answer. However this ends, the child is gone."""
    from subprocess import TimeoutExpired

    with child:
        try:
            said, _ = child.communicate(last_words, timeout_s)
        except TimeoutExpired:
            return ChildAnswer(None, [], [f"gpuwarden's process hung for {timeout_s} s."])
        finally:
            child.kill()
    return parse(said) or ChildAnswer(
        None, [], [f"gpuwarden's process ended with status {child.returncode}."]
    )


def parse(said: bytes) -> ChildAnswer | None:
    try:
        return ChildAnswer(**json.loads(said.splitlines()[-1]))
    except (IndexError, TypeError, ValueError):
        return None


def command(arguments: Sequence[str]) -> ChildAnswer:
    return finish(start(command=arguments))


def main() -> None:
    import shutil
    import signal

    task = json.loads(sys.argv[1])

    def is_orphan() -> bool:
        return bool(os.getppid() != task["parent"])

    if "command" in task:
        # A notebook's restart must not leave a fit running.
        signal.signal(signal.SIGALRM, lambda *_: os._exit(1) if is_orphan() else None)
        signal.setitimer(signal.ITIMER_REAL, 1, 1)
        answer = _native.command(task["command"], {})
    else:
        answer = _native.sample(task["flags"], task["out"])
    if not is_orphan():
        print(
            json.dumps(ChildAnswer(answer.json, answer.warnings, answer.errors)._asdict()),
            flush=True,
        )
    elif task.get("scratch"):
        shutil.rmtree(task["scratch"], ignore_errors=True)
    # A thread may be stuck in the driver, whose own handlers would then hold up a normal exit.
    os._exit(0)
