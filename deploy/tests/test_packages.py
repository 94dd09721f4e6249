"""The .deb, its unit and the chart. Each is installed into a temporary folder."""

import re
import shutil
from pathlib import Path

import pytest
from site_under_test import DEPLOY, GPUWARDEN, run

CHART = DEPLOY / "helm/gpuwarden"


@pytest.fixture(scope="module")
def packages(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("packages")
    run(DEPLOY / "package", GPUWARDEN, folder)
    return folder


def test_the_deb_installs_and_runs_the_demo(packages: Path, tmp_path: Path) -> None:
    (tmp_path / "var/lib/dpkg").mkdir(parents=True)
    apart = [f"--root={tmp_path}", f"--log={tmp_path}/log"]
    forced = "--force-depends,not-root,script-chrootless,bad-path"
    run("dpkg", *apart, forced, "--install", *packages.glob("*.deb"))
    binary = tmp_path / "usr/bin/gpuwarden"
    assert "training" in run(binary, "demo")
    unit = tmp_path / "usr/lib/systemd/system/gpuwarden.service"
    [command] = re.findall("^ExecStart=/usr/bin/gpuwarden (.*)", unit.read_text(), re.MULTILINE)
    flags = (
        f"--listen 0 --replay {DEPLOY.parent}/corpus/idle_empty.parquet --speed 99 --exit-at-end"
    )
    variables = {"STATE_DIRECTORY": str(tmp_path / "state"), "GPUWARDEN_FLAGS": flags}
    run("/bin/sh", "-c", f"{binary} {command}", env=variables)
    run(binary, "verify", tmp_path / "state/record", f"--key={tmp_path}/state/signing.key.pub")


@pytest.mark.skipif(not shutil.which("helm"), reason="needs helm")
def test_the_chart_asks_only_for_what_is_turned_on() -> None:
    def rendered(values: str) -> str:
        run("helm", "lint", "--strict", CHART, f"--set=image.repository=r,{values}")
        return run("helm", "template", CHART, f"--set=image.repository=r,{values}")

    privileges = ["SYS_ADMIN", "hostPID: true", "hostPath"]
    most = rendered("policy=p,tokenSecret=t,tlsSecret=s,webhookSecret=w,podMonitor.enabled=true")
    least = rendered("bursts=false,owners=false,hostPath=,expect=inference")
    assert [(own in most, own in least) for own in privileges] == [(True, False)] * 3
    flags = set(re.findall(r'- "?(--[a-z-]+)', most + least))
    assert "--tls-key" in flags
    assert "--token-file" in least
    assert ["kind: Secret" in own for own in (most, least)] == [False, True]
    assert "token" not in rendered("anonymous=true")
    assert "gpu.deploy.device-plugin" in most
    assert "gpu.deploy" not in rendered("nodeSelector.pool=gpu,retention=90d")
    assert flags <= set(re.findall("--[a-z-]+", run(GPUWARDEN, "agent", "--help")))
