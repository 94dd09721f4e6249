"""Live `classify` on a real GPU, on jobs that are not in the corpus. Each gets a JSON line."""

import argparse
import json
import select
import signal
import subprocess
import time
from pathlib import Path

import psutil
from unseen_jobs import JOBS

# isort: split
from gpuwarden_workloads.child import Child, Message

POLL_S = 0.02


def hear(child: Child, event: str) -> Message:
    """Wait for a job's next message, which must be `event`."""
    while not (messages := child.poll()):
        select.select([child], [], [], POLL_S)
    if messages[-1]["event"] != event:
        raise RuntimeError(messages[-1].get("error", f"no {event} came"))
    return messages[-1]


def classify(command: list[str], limit_s: float) -> dict[str, object]:
    """The verdict when `classify` ends by itself, or when it is interrupted at the limit."""
    started, peak_bytes = time.monotonic(), 0
    process = psutil.Popen(command, stdout=subprocess.PIPE)
    while process.poll() is None and time.monotonic() - started < limit_s:
        peak_bytes = max(peak_bytes, process.memory_info().rss)
        time.sleep(POLL_S)
    settled = process.poll() is not None
    if not settled:
        process.send_signal(signal.SIGINT)
    report = json.loads(process.communicate()[0])
    return {
        **{key: report["gpus"][0][key] for key in ("name", "class", "best_guess", "reasons")},
        "model": report["model"],
        "settled": settled,
        "seconds": round(time.monotonic() - started, 1),
        "resident_mib": peak_bytes >> 20,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuwarden", default="gpuwarden")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--limit", type=float, default=12, help="seconds allowed for a verdict")
    parser.add_argument("--plots", type=Path, help="also `inspect` the first job, into here")
    parser.add_argument("--one-in", type=int, default=1, help="take every so many of the jobs")
    options = parser.parse_args()
    failures = 0
    for entry in JOBS[:: options.one_in]:
        child = Child(entry, 0, options.device)
        try:
            hear(child, "steady")
            child.mark()
            line = {"job": entry["name"], "truth": entry["class"]}
            line |= classify([options.gpuwarden, "classify", "--json"], options.limit)
            if options.plots and entry is JOBS[0]:
                page = options.plots / f"{entry['name']}.html"
                shown = subprocess.check_output(
                    [options.gpuwarden, "inspect", "--json", "--out", page]
                )
                line["steps_per_second"] = json.loads(shown)["gpus"][0]["steps_per_second"]
            child.stop()
            line["true_steps_per_second"] = hear(child, "done")["truth"]["steps_per_second"]
            print(json.dumps(line), flush=True)
        except RuntimeError as error:
            failures += 1
            print(json.dumps({"job": entry["name"], "error": str(error)}), flush=True)
        finally:
            child.kill()
    if failures:
        raise SystemExit(f"{failures} jobs failed")


if __name__ == "__main__":
    main()
