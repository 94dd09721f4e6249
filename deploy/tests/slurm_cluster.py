"""A real Slurm with accounting, on two nodes whose GPUs are device files that lead nowhere.

`.ci/slurm` runs this in a network of its own, so pytest does not find it by its name.
"""

import contextlib
import json
import os
import socket
import stat
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest
from site_under_test import DEPLOY, GPUWARDEN, run, running, wait_for

NODES, GPUS = ["node1", "node2"], 2
FIELDS = "--format=JobID,JobIDRaw,User,Account,Start,End,NodeList,AllocTRES"
ZONE = "Asia/Kolkata"
SLURM_CONF = """ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
MpiDefault=none
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStorageTRES=gres/gpu,gres/gpu:h100
GresTypes=gpu
FirstJobId=81
Epilog={epilog}
NodeName=node1 NodeHostname={host} NodeAddr=127.0.0.1 Port=7001 CPUs=4 Gres=gpu:h100:2
NodeName=node2 NodeHostname={host} NodeAddr=127.0.0.1 Port=7002 CPUs=4 Gres=gpu:h100:2
PartitionName=all Nodes=ALL Default=YES
"""
SLURMDBD_CONF = """AuthType=auth/none
DbdHost=localhost
SlurmUser=root
PidFile={folder}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""


@dataclass
class Cluster:
    folder: Path

    def submit(self, *flags: str) -> None:
        run("sbatch", "--wait", "--account=vision", "--qos=normal", *flags, cwd=self.folder)

    def sacct(self, *flags: str, **variables: str) -> Path:
        path = self.folder / "sacct.txt"
        path.write_text(run("sacct", "--allusers", *flags, env=os.environ | variables))
        return path


def answers(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def write_agents_log(path: Path) -> None:
    """Job 81 works on one of two GPUs for five minutes, and then holds it for half an hour."""
    start_s, end_s = 1_780_012_800, 1_780_014_900
    rows = ["timestamp,gpu_index,gpu_uuid,gpu_utilization_pct,mem_used_mb,power_draw_w"]
    for second in range(start_s - 60, end_s):
        busy = start_s <= second < start_s + 300
        rows.append(f"{second},0,GPU-0,{'100,9000,630' if busy else '0,1,70'}")
        rows.append(f"{second},1,GPU-1,0,1,70")
    path.write_text("\n".join(rows) + "\n")
    times = {"start_ns": start_s * 10**9, "end_ns": (start_s + 300) * 10**9}
    process = {"gpu_uuid": "GPU-0", "pid": 7, "user": "root", "slurm_job": "81", **times}
    Path(f"{path}.meta.json").write_text(json.dumps({"format": 1, "processes": [process]}))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    """After its jobs have ended."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through .ci/slurm"
    folder = tmp_path_factory.mktemp("slurm")
    facts = {"folder": folder, "host": socket.gethostname().split(".")[0]}
    (folder / "slurm.conf").write_text(SLURM_CONF.format(epilog=DEPLOY / "slurm/epilog", **facts))
    (folder / "slurmdbd.conf").write_text(SLURMDBD_CONF.format(**facts))
    (folder / "slurmdbd.conf").chmod(0o600)
    (folder / "gres.conf").write_text(f"Name=gpu Type=h100 File={folder}/nvidia[0-1]\n")
    for gpu in range(GPUS):
        os.mknod(folder / f"nvidia{gpu}", stat.S_IFCHR | 0o600, os.stat("/dev/null").st_rdev)
    (folder / "data").mkdir()
    write_agents_log(folder / "node1.csv")
    with contextlib.ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setenv(
            "SLURM_CONF", str(folder / "slurm.conf")
        )

        def start(name: str, *command: str, ready: str) -> None:
            stack.enter_context(running(list(command), folder / f"{name}.log")).wait_for(ready)

        replay = [f"--replay={folder}/node1.csv", "--speed=1e9", "--host=node1"]
        start("agent", GPUWARDEN, "agent", *replay, ready="The replay has ended")
        database = ["--no-defaults", "--user=root", "--skip-grant-tables"]
        database += [f"--datadir={folder}/data", f"--socket={folder}/socket"]
        start("mariadb", "mariadbd", *database, ready="ready for connections")
        start("slurmdbd", "slurmdbd", "-D", ready="slurmdbd version .* started")
        start("slurmctld", "slurmctld", "-D", ready="Running as primary")
        for node in NODES:
            start(node, "slurmd", "-D", "-N", node, ready="slurmd started")
        wait_for("idle nodes", lambda: answers("sinfo", "-h", "-o%D %t") == "2 idle\n")
        # This version's `sacct --json` stops at a job that has no QOS.
        run("sacctmgr", "--immediate", "add", "account", "vision", "qos=normal")
        run("sacctmgr", "--immediate", "add", "user", "root", "account=vision", "defaultqos=normal")
        wait_for(
            "the account", lambda: "Account=vision" in answers("scontrol", "show", "assoc_mgr")
        )
        made = Cluster(folder)
        made.submit("--nodelist=node1", "--gres=gpu:2", "--wrap=sleep 4")
        made.submit("--nodes=2", "--gres=gpu:h100:2", "--wrap=srun sleep 4")
        made.submit("--array=1-2%1", "--nodelist=node2", "--gres=gpu:2", "--wrap=sleep 4")
        made.submit("--job-name=a|b", "--wrap=true")
        run("sbatch", "--hold", "--gres=gpu:1", "--wrap=true", cwd=folder)
        ended = ["sacct", "--allocations", "--noheader", "--format=State"]
        wait_for("the accounts", lambda: answers(*ended).count("COMPLETED") == 5)
        yield made


@pytest.mark.parametrize(
    ("flags", "variables"),
    [
        (["--json"], {}),
        (["--parsable2", "--allocations", FIELDS], {"SLURM_TIME_FORMAT": "%s"}),
        (["--parsable", FIELDS], {"TZ": ZONE}),
    ],
)
def test_every_form_of_sacct_charges_idle_gpus_to_their_jobs(
    cluster: Cluster, flags: list[str], variables: dict[str, str]
) -> None:
    times = ["--allocations", "--noheader", "--parsable2", "--format=JobIDRaw,Start,End"]
    lines = cluster.sacct(*times, SLURM_TIME_FORMAT="%s").read_text().split()
    rows = (line.split("|") for line in lines if "Unknown" not in line)
    spans = {job: range(int(start), int(end)) for job, start, end in rows}
    log = ["timestamp,host,gpu_index,gpu_utilization_pct,mem_used_mb,power_draw_w"]
    for second in range(spans["81"].start - 5, max(own.stop for own in spans.values()) + 5):
        log += [f"{second},{node}.example,{gpu},0,1,70" for node in NODES for gpu in range(GPUS)]
    (cluster.folder / "idle.csv").write_text("\n".join(log) + "\n")
    audit = ["audit", f"{cluster.folder}/idle.csv", "--json", f"--timezone={ZONE}"]
    report = json.loads(run(GPUWARDEN, *audit, f"--sacct={cluster.sacct(*flags, **variables)}"))
    gpus = {"81": 2, "82": 4, "83": 2, "84": 2}
    wasted_s = {row["job"]: round(3600 * row["waste_hours"]) for row in report["by_job"]}
    assert wasted_s == {job: count * len(spans[job]) for job, count in gpus.items()}
    assert {(row["user"], row["account"]) for row in report["by_job"]} == {("root", "vision")}


def test_the_epilog_adds_its_findings_to_the_jobs_output(cluster: Cluster) -> None:
    note = wait_for("the note", (cluster.folder / "slurm-81.out").read_text)
    assert note.startswith("gpuwarden: job 81 on node1, 2 GPUs\n")
    assert "- unbalanced, 0.58" in note and "- idle, 0.49" in note
