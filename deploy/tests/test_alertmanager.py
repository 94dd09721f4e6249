"""Alerts from replaying agents, through the rules in a real Prometheus, to a real Alertmanager."""

import contextlib
import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import pytest
from site_under_test import DEPLOY, GPUWARDEN, running, wait_for

POLICY = """version = 1
[[rule]]
hosts = "offender"
classes = "idle"
[[rule]]
hosts = "honest"
forbid = "mining"
"""


@dataclass
class Notice:
    receiver: str
    status: str
    labels: dict[str, str]


@contextlib.contextmanager
def inbox(notices: list[Notice]) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body: Any = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            notices.extend(Notice(self.path[1:], a["status"], a["labels"]) for a in body["alerts"])
            self.send_response(200)
            self.end_headers()

        def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
            """A line for each would bury a failure."""

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def write_log(path: Path, jobs: list[tuple[str, str, int]]) -> Path:
    """Each job is a user, an id and its seconds. Utilisation shows work, and not its class."""
    rows, processes, now_s = ["timestamp,gpu_uuid,gpu_utilization_pct"], [], 1_780_012_800
    for pid, (user, job, seconds) in enumerate(jobs, 1):
        rows += [f"{now_s + second},GPU-0,100" for second in range(seconds)]
        times = {"start_ns": now_s * 10**9, "end_ns": (now_s + seconds - 2) * 10**9}
        processes.append({"gpu_uuid": "GPU-0", "pid": pid, "user": user, "slurm_job": job, **times})
        now_s += seconds
    path.write_text("\n".join(rows) + "\n")
    Path(f"{path}.meta.json").write_text(json.dumps({"format": 1, "processes": processes}))
    return path


@pytest.fixture(scope="module")
def notices(tmp_path_factory: pytest.TempPathFactory) -> Iterator[list[Notice]]:
    folder, received = tmp_path_factory.mktemp("routing"), list[Notice]()
    with contextlib.ExitStack() as stack:

        def start(name: str, *command: str, address: str) -> str:
            program = stack.enter_context(running(list(command), folder / f"{name}.log"))
            return str(program.wait_for(address)[1])

        def start_server(name: str, config: str, *flags: str) -> str:
            (folder / f"{name}.yml").write_text(config)
            common = [f"--config.file={folder}/{name}.yml", "--web.listen-address=127.0.0.1:0"]
            return start(name, name, *common, *flags, address=r'Listening on".* address=(\S+)')

        routes = (DEPLOY / "prometheus/alertmanager.yml").read_text()
        routes = routes.replace("127.0.0.1:5001", stack.enter_context(inbox(received)))
        routes = routes.replace("route:\n", "route:\n  group_wait: 1s\n  group_interval: 1s\n")
        alone = [f"--storage.path={folder}/state", "--cluster.listen-address="]
        alertmanager = start_server("prometheus-alertmanager", routes, *alone)
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(DEPLOY / "prometheus/rules.yml")],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]},
            "scrape_configs": [
                {"job_name": "gpuwarden", "file_sd_configs": [{"files": [f"{folder}/at.json"]}]}
            ],
        }
        start_server("prometheus", json.dumps(config), f"--storage.tsdb.path={folder}/tsdb")
        (folder / "policy.toml").write_text(POLICY)
        # The offender's alert lasts for 40 s, and Prometheus finds it within 10. The next job's
        # work is too short for one of its own.
        offence = write_log(folder / "offender.csv", [("cy", "81", 455), ("ada", "82", 30)])
        undecided = write_log(folder / "honest.csv", [("bo", "90", 700)])
        replays = {"offender": (offence, 10), "honest": (undecided, 1000)}
        agent, agents = [GPUWARDEN, "agent", "--listen=0", f"--policy={folder}/policy.toml"], []
        for host, (log, speed) in replays.items():
            flags = [f"--host={host}", f"--replay={log}", f"--speed={speed}"]
            agents.append(start(host, *agent, *flags, address=r"Serving http://(\S+)/metrics"))
        (folder / "at.new").write_text(json.dumps([{"targets": agents}]))
        (folder / "at.new").rename(folder / "at.json")
        yield received


def test_a_breach_pages_with_its_job_and_ends_with_it(notices: list[Notice]) -> None:
    def breaches() -> list[Notice]:
        return [own for own in notices if own.labels["alertname"] == "GpuwardenPolicyBroken"]

    wait_for("the end of the alert", lambda: any(own.status == "resolved" for own in breaches()))
    names = ["owner_user", "owner_job", "class"]
    seen = [(own.receiver, own.status, *map(own.labels.get, names)) for own in breaches()]
    assert seen == [("pager", state, "cy", "81", "busy") for state in ["firing", "resolved"]]


def test_undecided_work_pages_nobody(notices: list[Notice]) -> None:
    honest = wait_for("a digest", lambda: [n for n in notices if n.labels["host"] == "honest"])
    seen = {(own.receiver, own.labels["alertname"], own.labels["owner_job"]) for own in honest}
    assert seen == {("digest", "GpuwardenPolicyUnverified", "90")}
