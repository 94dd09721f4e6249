"""The agent on a real GPU, under `--expect inference`: idle, inference, training, then mining.

The model starts to train at a random moment, and the alert is timed against 60 s. So short a run
holds far more bursts than a day does, so the lasting share of a core is worked out from the cost
of a quiet second and of a burst. `--hold` mines for longer, and measures that share outright.
It takes about two minutes, and needs PyTorch, CuPy and psutil.
"""

import argparse
import contextlib
import importlib
import json
import random
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil
from agent_process import Agent

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "workloads"))
from gpuwarden_workloads.child import Child

ROUTINE_EVERY_S = 150
MINING = {"algorithm": "sha256d", "nonces": 1 << 28}


@contextlib.contextmanager
def job(builder: str, **params: object) -> Iterator[None]:
    importlib.import_module(builder.partition(":")[0])
    child = Child({"entry": builder, "params": params}, 0, "cuda")
    try:
        while not (messages := child.poll()):
            time.sleep(0.05)
        if messages[-1]["event"] != "steady":
            raise RuntimeError(messages[-1])
        yield
    finally:
        child.kill()


def watch(
    agent: Agent, truth: str, limit_s: float, totals: set[float], is_over: Callable[[], bool] = bool
) -> float:
    """Print the verdicts of one phase, and return its length. Each burst adds one to `totals`."""
    started, verdicts = time.monotonic(), Counter[str]()
    while time.monotonic() - started < limit_s and not is_over():
        time.sleep(1)
        totals.add(agent.metric("burst_seconds_total"))
        verdicts[last := agent.json("/v1/gpus")["gpus"][0]["class"]] += 1
    print(json.dumps({"truth": truth, "last": last, "seconds": verdicts}), flush=True)
    return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuwarden", default="gpuwarden")
    parser.add_argument("--model-job", default="switching_job:build")
    parser.add_argument("--mining-job", default="gpuwarden_workloads.hashing:compute_bound")
    parser.add_argument("--hold", type=float, default=0, help="seconds more of mining")
    parser.add_argument("--out", type=Path, help="keep the agent's folder and messages here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, switch = options.out or Path(name), Path(name, "train")
        folder.mkdir(parents=True, exist_ok=True)
        with Agent(options.gpuwarden, folder, "--gpu=0", "--expect=inference") as agent:
            process = psutil.Process(agent.process.pid)

            def used() -> tuple[float, float]:
                return time.monotonic(), sum(process.cpu_times()[:2])

            def since(before: tuple[float, float]) -> list[float]:
                return [now - then for now, then in zip(used(), before, strict=True)]

            def has_alert() -> bool:
                return any(own["kind"] == "class" for own in agent.json("/v1/alerts")["alerts"])

            while not agent.metric("class_seconds_total"):
                time.sleep(0.2)
            mark, totals = used(), {0.0}
            watch(agent, "idle", 10, totals)
            quiet_s, quiet_cpu_s = since(mark)
            with job(options.model_job, switch=str(switch)):
                watch(agent, "inference", random.uniform(20, 35), totals)
                report: dict[str, object] = {"alert_before_the_switch": has_alert()}
                # The first burst also loads CUPTI, so only the later ones are counted.
                mark, earlier = used(), len(totals)
                switch.touch()
                if not has_alert():
                    waited_s = watch(agent, "training", 90, totals, has_alert)
                    report["alert_after_s"] = round(waited_s, 1) if has_alert() else None
            with job(options.mining_job, **MINING):
                watch(agent, "mining", 20, totals)
                (busy_s, busy_cpu_s), mark = since(mark), used()
                time.sleep(options.hold)
                held_s, held_cpu_s = since(mark)
            quiet, bursts = quiet_cpu_s / quiet_s, len(totals) - earlier
            burst = (busy_cpu_s - quiet * busy_s) / bursts if bursts else None
            status = Path(f"/proc/{process.pid}/status").read_text()
            report |= {
                "quiet_core_pct": round(100 * quiet, 2),
                "bursts": bursts,
                "cpu_s_for_a_burst": burst and round(burst, 2),
                "lasting_core_pct": burst and round(100 * (quiet + burst / ROUTINE_EVERY_S), 2),
                "held_core_pct": round(100 * held_cpu_s / held_s, 2) if options.hold else None,
                "memory_mb": {
                    name: round(int(kib) * 1024 / 1e6)
                    for name, kib in re.findall(r"(VmHWM|VmRSS|Rss\w+):\s+(\d+)", status)
                },
            }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
