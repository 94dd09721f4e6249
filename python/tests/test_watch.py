"""`watch`, on the fake driver and on replays."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import FINE, TRAINING, children, is_running, python, smi_log, wait_until

import gpuwarden


def work(switches: Path, reads: int = 5) -> None:
    """Lasts until GPU 0 has been polled that many more times."""
    tally = switches / "reads-0"

    def count() -> int:
        return tally.stat().st_size if tally.exists() else 0

    enough = count() + reads
    wait_until(lambda: count() >= enough)


def test_a_burst_shows_the_training_step(switches: Path) -> None:
    # The fake's profiling tier reads as FP64 work, which needs no burst.
    (switches / "no-gpm").touch()
    with gpuwarden.watch(gpu=0) as run:
        with pytest.raises(gpuwarden.Error, match="only once"):
            run.verdict  # noqa: B018
        # The 5 kHz part, and then the fine one.
        wait_until(
            lambda: (switches / "bursts-0").exists() and (switches / "bursts-0").stat().st_size > 1
        )
        work(switches)
        assert "nvidia" not in Path("/proc/self/maps").read_text()
    assert (run.verdict, run.gpus[0].source) == ("training", "watch")
    assert "training" in repr(run) and "training" in str(run._repr_html_())
    step, folder = run.inspect(), Path(run._scratch)
    del run
    assert "backward" in step.kernels["phase"]
    assert "<svg" in step._repr_html_() and folder.name not in step._repr_html_()
    del step
    gc.collect()
    assert not folder.exists()


def test_energy_is_what_the_driver_counted_within_the_block(switches: Path) -> None:
    (switches / "energy").write_text("1000")
    with gpuwarden.watch(bursts=False) as run:
        (switches / "energy").write_text("251000")
        work(switches)
    (switches / "energy").write_text("999000")
    assert (run.energy_j, len(run.gpus)) == (2 * 250, 2)
    assert run.tensor_flops and 0 < run.tensor_flops.low < run.tensor_flops.high
    assert not (switches / "bursts-0").exists()


@pytest.mark.parametrize("counter", ["none", "1000"])
def test_without_a_running_counter_energy_is_the_integral(counter: str, switches: Path) -> None:
    (switches / "energy").write_text(counter)
    with gpuwarden.watch(gpu=0, bursts=False) as run:
        work(switches, 30)
    assert run.energy_j == pytest.approx(400 * run.gpus[0].seconds, rel=0.1)


@pytest.mark.parametrize("kind", [ZeroDivisionError, KeyboardInterrupt, SystemExit])
def test_an_exception_passes_through(
    kind: type[BaseException], switches: Path, tmp_path: Path
) -> None:
    with pytest.raises(kind), gpuwarden.watch(bursts=False, out=tmp_path / "run.parquet") as run:
        work(switches)
        raise kind
    assert 401 in run.samples["power_draw_w"]
    assert (
        run.gpus[0].json["samples"]
        == gpuwarden.classify(tmp_path / "run.parquet")[0].json["samples"]
    )
    assert children(os.getpid()) == []


@pytest.mark.filterwarnings("error::gpuwarden.Warning", "ignore::DeprecationWarning")
def test_a_forked_worker_may_outlive_the_block(switches: Path) -> None:
    worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600], daemon=True)
    with gpuwarden.watch(bursts=False) as run:
        worker.start()
        work(switches)
    assert worker.is_alive() and run.energy_j is not None
    worker.kill()
    worker.join()


@pytest.mark.usefixtures("switches")
def test_a_fork_that_leaves_the_block_or_a_ctrl_c_does_not_end_the_watch() -> None:
    python("""
import os, signal, sys, time, warnings, gpuwarden
warnings.simplefilter("error", gpuwarden.Warning)
os.setpgid(0, 0)
signal.signal(signal.SIGINT, lambda *_: None)
with gpuwarden.watch(bursts=False) as run:
    if (fork := os.fork()) == 0:
        sys.exit()
    os.waitpid(fork, 0)
    os.killpg(0, signal.SIGINT)
    time.sleep(1)
    last_s = time.time()
    time.sleep(1)
assert max(run.samples["timestamp"]).timestamp() > last_s
""")


def test_the_sampler_cleans_up_after_a_job_that_is_killed(switches: Path, tmp_path: Path) -> None:
    code = """
import os, sys, gpuwarden
with gpuwarden.watch(bursts=False):
    if os.fork():
        print(flush=True)
    sys.stdin.read()
"""
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    command, pipe = [sys.executable, "-c", code], subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, env=os.environ | {"TMPDIR": str(scratch)}
    ) as job:
        assert job.stdout and job.stdout.readline()
        [sampler] = [pid for pid in children(job.pid) if os.getsid(pid) == pid]
        assert list(scratch.iterdir())
        job.kill()
        wait_until(lambda: not is_running(sampler))
        assert list(scratch.iterdir()) == []


def test_a_dead_sampler_costs_the_figures_and_not_the_job(switches: Path) -> None:
    with (
        pytest.warns(gpuwarden.Warning, match="stopped early"),
        gpuwarden.watch(bursts=False) as run,
    ):
        wait_until(lambda: list(Path(run._scratch).glob("*/*.parquet")))
        os.kill(children(os.getpid())[0], signal.SIGKILL)
    assert (run.energy_j, run.tensor_flops, len(run.gpus)) == (None, None, 2)


def test_counters_that_a_profiler_holds_cost_only_the_bursts(switches: Path) -> None:
    (switches / "counters-busy").touch()
    (switches / "no-gpm").touch()
    with pytest.warns(gpuwarden.Warning, match="no counter burst"), gpuwarden.watch(gpu=0) as run:
        work(switches, 80)
    assert run.gpus[0].json["bursts"] == 0
    with pytest.raises(gpuwarden.Error, match="no counter burst"):
        run.inspect()


def test_the_job_s_own_gpus_are_the_default(
    switches: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    with gpuwarden.watch(bursts=False) as run:
        wait_until((switches / "reads-1").exists)
    assert [gpu.index for gpu in run.gpus] == [1]


def test_without_a_gpu_the_block_does_not_start(switches: Path) -> None:
    (switches / "no-gpus").touch()
    with pytest.raises(gpuwarden.Error, match="lists no GPU"), gpuwarden.watch():
        pytest.fail("it started")
    assert children(os.getpid()) == []


def test_a_replay_gives_the_log_s_results() -> None:
    with gpuwarden.watch(replay=TRAINING) as run:
        pass
    total = gpuwarden.audit(TRAINING).total
    assert (run.verdict, run.gpus) == ("training", gpuwarden.classify(TRAINING))
    assert total.energy_kwh and run.energy_j == pytest.approx(3.6e6 * total.energy_kwh)
    assert run.tensor_flops == pytest.approx(total.tensor_flops)
    with gpuwarden.watch(replay=FINE) as run:
        pass
    assert (run.inspect(), run.energy_j) == (gpuwarden.inspect(FINE), None)


def test_a_block_has_findings_without_a_scheduler(tmp_path: Path) -> None:
    (tmp_path / "idle.csv").write_text(smi_log(900, 0, 70).replace(" 40 %", " 0 %"))
    with gpuwarden.watch(replay=tmp_path / "idle.csv") as run:
        pass
    assert (run.verdict, run.findings["kind"], run.tensor_flops) == ("idle", ["never_used"], None)
