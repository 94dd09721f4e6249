"""The module as a guest in someone's process, and the wheel's command as a process of its own."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import (
    CORPUS,
    FIXTURES,
    ROOT,
    SCRIPT,
    TRAINING,
    children,
    is_running,
    python,
    run,
    smi_log,
    wait_until,
)

import gpuwarden


def test_the_installed_wheel_is_the_one_under_test() -> None:
    assert Path(gpuwarden.__file__).is_relative_to(sys.prefix)
    assert not Path(sys.prefix).is_relative_to(ROOT)
    assert run(SCRIPT, "--version").stdout == f"gpuwarden {gpuwarden.__version__}\n"


def test_importing_loads_no_library_and_starts_no_thread() -> None:
    python("""
import os, sys, gpuwarden
assert not {"numpy", "pandas", "pyarrow", "polars", "torch", "subprocess"} & set(sys.modules)
assert len(os.listdir("/proc/self/task")) == 1
assert not any(name in open("/proc/self/maps").read() for name in ("libcuda", "nvidia", "cupti"))
""")


def test_calls_on_several_threads_keep_their_own_results() -> None:
    logs = [CORPUS / f"{name}.parquet" for name in ("gpt2_train", "sha256d", "idle_empty")] * 2
    with ThreadPoolExecutor(len(logs)) as pool:
        verdicts = [result[0].verdict for result in pool.map(gpuwarden.classify, logs)]
    assert verdicts == ["training", "mining", "idle"] * 2


def test_a_fork_can_call_after_its_parent_has() -> None:
    said = python(f"""
import multiprocessing, gpuwarden
logs = [{str(TRAINING)!r}] * 2
gpuwarden.classify(logs)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(gpuwarden.classify, [logs]).get(120)[1].verdict)
""")
    assert said == "training\n"


@pytest.mark.parametrize("function", ["classify", "audit", "read", "features", "inspect"])
def test_ctrl_c_stops_a_log_without_end(function: str, tmp_path: Path) -> None:
    """The writer is a Python thread, so the call gets its rows only if it has let go of the GIL."""
    os.mkfifo(tmp_path / "pipe")
    python(f"""
import itertools, os, signal, threading, gpuwarden
def write():
    try:
        with open({str(tmp_path / "pipe")!r}, "w") as pipe:
            pipe.write("timestamp,gpu_utilization_pct,power_draw_w\\n")
            for at in itertools.count():
                pipe.write(f"{{1_780_000_000 + at}},90,300\\n")
                if at == 50_000:
                    os.kill(os.getpid(), signal.SIGINT)
                if at == 20_000_000:
                    os._exit(3)
    except BrokenPipeError:
        pass
writer = threading.Thread(target=write)
writer.start()
try:
    gpuwarden.{function}({str(tmp_path / "pipe")!r})
    os._exit(4)
except KeyboardInterrupt:
    writer.join()
""")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_fit_ends_with_its_caller(ending: signal.Signals, tmp_path: Path) -> None:
    code = f"import gpuwarden; gpuwarden.fit({str(CORPUS)!r}, 'model')"
    with subprocess.Popen(
        [sys.executable, "-c", code], cwd=tmp_path, stderr=subprocess.DEVNULL
    ) as caller:
        wait_until(lambda: children(caller.pid))
        [child] = children(caller.pid)
        wait_until(lambda: len(os.listdir(f"/proc/{child}/task")) > 1)
        caller.send_signal(ending)
    wait_until(lambda: not is_running(child))
    assert (caller.returncode, list(tmp_path.iterdir())) == (-ending, [])


def test_the_command_s_exit_statuses() -> None:
    assert "training" in run(SCRIPT, "demo", check=True).stdout
    assert run(SCRIPT, "classify", TRAINING, "--expect=inference").returncode == 1
    assert run(SCRIPT, "classify", "absent.csv").returncode == 2
    assert run(sys.executable, "-m", "gpuwarden", "--no-such-flag").returncode == 2
    assert run(SCRIPT, "classify", "-", "--expect=inference", input=smi_log(300)).returncode == 3


def test_a_closed_pipe_is_no_failure() -> None:
    with subprocess.Popen(
        [SCRIPT, "audit", "--json", FIXTURES / "two_jobs.parquet"], stdout=subprocess.PIPE
    ) as audit:
        assert audit.stdout
        audit.stdout.close()
    assert audit.returncode == 0


def test_ctrl_c_kills_a_command_that_has_nothing_to_finish(tmp_path: Path) -> None:
    os.mkfifo(tmp_path / "pipe")
    with (
        subprocess.Popen([SCRIPT, "classify", tmp_path / "pipe"]) as command,
        open(tmp_path / "pipe", "w"),
    ):
        command.send_signal(signal.SIGINT)
        assert command.wait(60) == -signal.SIGINT


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_lets_record_finish(
    ending: signal.Signals, switches: Path, tmp_path: Path
) -> None:
    with subprocess.Popen(
        [SCRIPT, "record", "--no-burst", "-o", tmp_path / "run.parquet"]
    ) as recorder:
        wait_until((switches / "reads-0").exists)
        recorder.send_signal(ending)
    assert recorder.returncode == 0
    assert 400 in gpuwarden.read(tmp_path / "run.parquet")["power_draw_w"]


@pytest.mark.usefixtures("switches")
def test_a_wrapped_job_gets_the_shim_and_nothing_of_python_s(
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    for name in ("LANG", "LC_ALL", "LC_CTYPE"):
        monkeypatch.delenv(name, raising=False)
    probe = 'echo "[$LC_CTYPE]"; grep SigIgn /proc/self/status; '
    probe += 'grep -c "${LD_PRELOAD##*/}" /proc/self/maps; exit 7'
    done = run(SCRIPT, "run", "--vram=1GiB", "--", "sh", "-c", probe)
    locale, _, ignored, mappings = done.stdout.split()
    assert (locale, int(ignored, 16) & (1 << (signal.SIGXFSZ - 1))) == ("[]", 0)
    assert (int(mappings) > 0, done.returncode) == (True, 7)


def test_remote_starts_its_worker_from_the_wheel(tmp_path: Path) -> None:
    (tmp_path / "gpuwarden.py").write_text("raise SystemExit('the working folder was searched')")
    done = run(SCRIPT, "remote", "leak-test", "--simulate", "--trials=20", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["trials_paced"] == 80
