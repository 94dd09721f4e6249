"""The Slurm epilog as slurmd runs it, with its requests answered by a stand-in."""

import os
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest
from site_under_test import DEPLOY, run

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="runuser needs root")


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({}, "slurm-81.out"),
        ({"SLURM_ARRAY_JOB_ID": "80", "SLURM_ARRAY_TASK_ID": "1"}, "slurm-80_1.out"),
        ({"SLURM_JOB_STDOUT": "%x-%4j-%u.log"}, "train-0081-root.log"),
        ({"SLURM_JOB_STDOUT": "a [b] *100%%.out"}, "a [b] *100%.out"),
    ],
)
def test_it_finds_the_jobs_output_without_slurm(
    tmp_path: Path, variables: dict[str, str], name: str
) -> None:
    script = (DEPLOY / "slurm/epilog").read_text()
    epilog = tmp_path / "epilog"
    epilog.write_text(script.replace("\nask() {", "\ncurl() { echo summary; }\nask() {"))
    others = [tmp_path / "slurm-82.out", tmp_path / "a b x100%.out"]
    for path in [tmp_path / name, *others]:
        path.write_text("output\n")
    job = {
        "SLURM_SCRIPT_CONTEXT": "epilog_slurmd",
        "SLURM_JOB_ID": "81",
        "SLURM_JOB_USER": "root",
        "SLURM_JOB_WORK_DIR": str(tmp_path),
    }
    run("/bin/sh", epilog, env=job | variables)
    assert (tmp_path / name).read_text() == "output\nsummary\n"
    assert [path.read_text() for path in others] == ["output\n"] * 2


def test_only_the_nodes_own_agent_is_sent_the_token(tmp_path: Path) -> None:
    class Echo(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.headers.get("Authorization", "no token").encode())

    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url, token = f"http://127.0.0.1:{server.server_port}", tmp_path / "token"
        token.write_text("secret\n")
        script = (DEPLOY / "slurm/epilog").read_text().replace("http://127.0.0.1:9843", url)
        epilog = tmp_path / "epilog"
        epilog.write_text(script.replace("/etc/gpuwarden/epilog.token", str(token)))
        job = {"SLURM_JOB_ID": "81"}
        assert run("/bin/sh", epilog, env=job) == "Bearer secret\n"
        assert run("/bin/sh", epilog, env=job | {"GPUWARDEN_AGENT": url}) == "no token\n"
        server.shutdown()
