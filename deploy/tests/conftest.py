"""Two replaying agents and a stand-in for dcgm-exporter, scraped by a real Prometheus."""

import contextlib
import json
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from site_under_test import DEPLOY, GPUWARDEN, ROOT, Site, running, wait_for
from stories import STORIES, write_story

FIXTURES = ROOT / "crates/gpuwarden/tests/cli/fleet/fixtures"
CERTIFICATE, KEY = FIXTURES / "test-only.crt", FIXTURES / "test-only.key"
# Less than an audit needs, so that it must page.
MAX_SAMPLES = 300
EXPORTED = {"GPU_UTIL": 0, "FB_USED": 9000, "POWER_USAGE": 120}


class Exporter(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        labels = 'gpu="0",UUID="GPU-stock",Hostname="stock",namespace="lab",pod="notebook"'
        lines = (f"DCGM_FI_DEV_{name}{{{labels}}} {value}\n" for name, value in EXPORTED.items())
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write("".join(lines).encode())

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """A line for each scrape would bury a failure."""


def start_prometheus(folder: Path, stack: contextlib.ExitStack) -> str:
    exporter = HTTPServer(("127.0.0.1", 0), Exporter)
    threading.Thread(target=exporter.serve_forever, daemon=True).start()
    stock = [{"targets": [f"127.0.0.1:{exporter.server_port}"]}]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(DEPLOY / "prometheus/rules.yml")],
        "scrape_configs": [
            {"job_name": "dcgm", "static_configs": stock},
            {
                "job_name": "gpuwarden",
                "file_sd_configs": [{"files": [str(folder / "targets.json")]}],
                "authorization": {"credentials_file": str(folder / "token")},
                "tls_config": {"ca_file": str(CERTIFICATE)},
            },
        ],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    flags = [
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/tsdb",
        "--web.listen-address=127.0.0.1:0",
        f"--query.max-samples={MAX_SAMPLES}",
    ]
    server = stack.enter_context(running(["prometheus", *flags], folder / "prometheus.log"))
    server.wait_for("Server is ready")
    address = server.wait_for(r'Listening on".* address=(\S+)')[1]
    return f"http://{address}"


@pytest.fixture(scope="session")
def site(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    """After both replays have ended, and Prometheus has scraped their last state."""
    folder = tmp_path_factory.mktemp("site")
    (folder / "token").write_text("sesame")
    secure = [f"--tls-cert={CERTIFICATE}", f"--tls-key={KEY}", f"--token-file={folder}/token"]
    with contextlib.ExitStack() as stack:
        prometheus, agents = start_prometheus(folder, stack), {}
        for host in STORIES:
            command = [GPUWARDEN, "agent", "--listen=0", "--expect=inference", "--speed=8"]
            command += [f"--replay={write_story(host, folder)}", f"--out={folder}/out"]
            command += [f"--key={folder}/key", *(secure if host == "trainer" else [])]
            agents[host] = stack.enter_context(running(command, folder / f"{host}.log"))
        urls = {host: own.wait_for(r"Serving (\S+)/metrics")[1] for host, own in agents.items()}
        parts = (url.split("://") for url in urls.values())
        targets = [{"targets": [at], "labels": {"__scheme__": scheme}} for scheme, at in parts]
        (folder / "targets.new").write_text(json.dumps(targets))
        (folder / "targets.new").rename(folder / "targets.json")
        for agent in agents.values():
            agent.wait_for("The replay has ended")
        made = Site(folder, prometheus, urls)
        scrapes = "min(count_over_time(gpuwarden_build_info[1h])) and count(gpuwarden_build_info)>1"
        wait_for("a scrape of both", lambda: made.query(scrapes))
        before = float(made.query(scrapes)[0]["value"][1])
        wait_for("later scrapes", lambda: made.query(f"({scrapes}) > {before + 2}"))
        yield made
