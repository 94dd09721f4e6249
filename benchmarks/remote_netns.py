"""Runs PyTorch between two network namespaces of its own, over a link with delay, jitter and loss.

The server has the fake driver. The link is a pair of TUN devices that this script joins, so the
kernel needs no netem. It keeps packets in order. The script needs root, iproute2 and util-linux,
and changes nothing outside its namespaces. The status is 1 unless results match despite losses.
"""

import argparse
import fcntl
import os
import random
import select
import struct
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import ExitStack
from pathlib import Path

from remote_rig import say
from remote_torch_rig import TorchRig, parser

TUNSETIFF, IFF_TUN_NO_PI = 0x400454CA, 0x1001
CLIENT, SERVER = "10.94.78.1", "10.94.78.2"
INSIDE = "GPUWARDEN_OWN_NAMESPACE"
JOBS = ["torch_jobs.py", "train:mlp:8:20", "deferred:mlp:8:20"]


def tun(name: str) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TUN_NO_PI))
    return device


class Link(threading.Thread):
    """Carries packets between two devices."""

    def __init__(self, one: int, other: int, options: argparse.Namespace) -> None:
        super().__init__(daemon=True)
        self.options, self.peers = options, {one: other, other: one}
        self.packets = self.lost = 0

    def run(self) -> None:
        dice, options = random.Random(0), self.options
        queues: dict[int, deque[tuple[float, bytes]]] = {device: deque() for device in self.peers}
        while True:
            due = min((queue[0][0] for queue in queues.values() if queue), default=None)
            wait = None if due is None else max(0.0, due - time.monotonic())
            for device in select.select(list(self.peers), [], [], wait)[0]:
                packet = os.read(device, 2048)
                self.packets += 1
                if dice.random() < options.loss_pct / 100:
                    self.lost += 1
                    continue
                delay_ms = options.round_trip_ms / 2 + dice.uniform(-1, 1) * options.jitter_ms
                queues[self.peers[device]].append((time.monotonic() + delay_ms / 1e3, packet))
            for device, queue in queues.items():
                while queue and queue[0][0] <= time.monotonic():
                    os.write(device, queue.popleft()[1])


def connect(options: argparse.Namespace, stack: ExitStack) -> tuple[Link, list[str]]:
    """Makes the server's namespace, and gives what goes before a command to run it there."""
    holder = subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE)
    stack.enter_context(holder)
    while Path(f"/proc/{holder.pid}/ns/net").readlink() == Path("/proc/self/ns/net").readlink():
        time.sleep(0.01)
    there, link = (
        ["nsenter", f"--target={holder.pid}", "--net"],
        Link(tun("near"), tun("far"), options),
    )
    subprocess.run(["ip", "link", "set", "far", "netns", str(holder.pid)], check=True)
    for prefix, device, own, peer in ([], "near", CLIENT, SERVER), (there, "far", SERVER, CLIENT):
        commands = [
            f"address add {own} dev {device}",
            f"link set {device} up txqueuelen 10000",
            f"route add {peer} dev {device} congctl {options.congestion}",
        ]
        subprocess.run(
            [*prefix, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True
        )
    link.start()
    return link, there


def main() -> int:
    flags = parser(__doc__)
    flags.set_defaults(profile="light", fake=True)
    flags.add_argument("--round-trip-ms", type=float, default=20)
    flags.add_argument("--jitter-ms", type=float, default=2, help="each way, more or less")
    flags.add_argument("--loss-pct", type=float, default=0.1)
    flags.add_argument("--congestion", default="bbr", help="TCP's congestion control")
    options = flags.parse_args()
    if INSIDE not in os.environ:
        command = ["unshare", "--net", sys.executable, *sys.argv]
        return subprocess.run(command, env=os.environ | {INSIDE: "1"}).returncode
    with ExitStack() as stack:
        link, there = connect(options, stack)
        rig = TorchRig(options, stack)
        server = rig.serve(prefix=there, host=SERVER)
        checks = rig.remote(["torch_checks.py"], server, options.profile).lines
        run = rig.remote(JOBS, server, options.profile)
        for line, calls in zip(run.lines, run.waits(), strict=True):
            say(job=line["job"], ms=line["ms"], waits_per_step=len(calls) / line["steps"])
        passed = bool(checks) and link.lost > 0
        ends = [
            line for line in (rig.folder / "server.log").read_text().splitlines() if "ended" in line
        ]
        say(checks_passed=len(checks), packets=link.packets, lost=link.lost, server=ends)
        say(
            fake=True,
            congestion=options.congestion,
            ran_late="left late" in run.stderr,
            passed=passed,
        )
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
