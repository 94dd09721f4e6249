"""Paths and tables in, and tables and views out."""

import pickle
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import pandas
import polars
import pyarrow
import pytest
from support import CORPUS, FINE, FIXTURES, TRAINING, smi_log

import gpuwarden


def without_source(result: gpuwarden.Classification) -> list[Any]:
    return [gpu.json | {"source": None} for gpu in result]


@pytest.fixture
def smi(tmp_path: Path) -> Path:
    path = tmp_path / "gpu.csv"
    path.write_text(smi_log(90))
    return path


def test_each_library_s_frame_is_judged_as_its_file(smi: Path) -> None:
    dated = pandas.read_csv(smi, parse_dates=["timestamp"])
    frames = [
        pandas.read_csv(smi),
        dated.set_index("timestamp"),
        dated.astype({" power.draw [W]": "category"}),
        polars.read_csv(smi),
        pyarrow.table(dated),
        pyarrow.table(dated).to_reader(7),
        gpuwarden.read(smi).to_pandas(),
        gpuwarden.read(smi).to_polars(),
    ]
    result = gpuwarden.classify(frames)
    assert without_source(result) == without_source(gpuwarden.classify(smi)) * len(frames)
    assert [gpu.source for gpu in result[:2]] == ["<table 1>", "<table 2>"]


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_duration_keeps_its_unit(smi: Path, unit: str) -> None:
    frame = pandas.read_csv(smi, parse_dates=["timestamp"])
    assert gpuwarden.classify(frame.astype({"timestamp": f"M8[{unit}]"}))[0].seconds == 89
    frame["timestamp"] = (frame.timestamp - frame.timestamp[0]).dt.as_unit(unit)
    assert gpuwarden.classify(frame)[0].seconds == 89


def test_columns_that_parquet_cannot_hold_are_passed_over(smi: Path) -> None:
    table = gpuwarden.read(smi).to_arrow()
    kinds, values = pyarrow.array([0] * 90, pyarrow.int8()), pyarrow.array(range(90))
    odd = table.append_column("a", pyarrow.UnionArray.from_sparse(kinds, [values]))
    odd = odd.append_column("b", pyarrow.array([{}] * 90))
    assert gpuwarden.classify(odd) == gpuwarden.classify(table)


def test_a_table_keeps_a_recording_s_bursts_and_jobs() -> None:
    table = gpuwarden.read(TRAINING)
    assert without_source(gpuwarden.classify(table)) == without_source(gpuwarden.classify(TRAINING))
    jobs = gpuwarden.audit(gpuwarden.read(FIXTURES / "two_jobs.parquet"), by="job").totals
    assert (jobs["user"], jobs["verdict"]) == (["mallory", "cy"], ["mining", "training"])


def test_a_table_is_shared_and_not_copied(smi: Path) -> None:
    table = gpuwarden.read(smi)
    first, second = (
        own["power_draw_w"].chunk(0) for own in (table.to_arrow(), pyarrow.table(table))
    )
    del table
    assert first.buffers()[1].address == second.buffers()[1].address
    assert first.to_pylist()[:2] == [420, 421]


def test_a_signal_that_starts_late_is_null_before_then(tmp_path: Path) -> None:
    rows = [f"{1_780_000_000 + at},90,{'' if at < 70_000 else 300}\n" for at in range(70_010)]
    (tmp_path / "log.csv").write_text(
        "timestamp,gpu_utilization_pct,power_draw_w\n" + "".join(rows)
    )
    table = gpuwarden.read(tmp_path / "log.csv")
    assert table["power_draw_w"] == [None] * 70_000 + [300] * 10
    assert "temperature_c" not in table


def test_options_say_what_a_log_does_not(smi: Path, tmp_path: Path) -> None:
    start = gpuwarden.read(smi, timezone="Europe/Berlin")["timestamp"][0]
    assert start == datetime(2026, 3, 14, 8, tzinfo=timezone.utc)
    frame = pandas.read_csv(smi, parse_dates=["timestamp"])
    assert gpuwarden.read(frame, timezone="Europe/Berlin")["timestamp"][0] == start
    (tmp_path / "bare").write_text("97, 420\n" * 11)
    names = ["utilization.gpu", "power.draw"]
    [gpu] = gpuwarden.classify(tmp_path / "bare", columns=names, interval=timedelta(seconds=2))
    assert gpu.seconds == 20


def test_a_column_of_paths_is_a_list_of_logs(smi: Path) -> None:
    assert len(gpuwarden.classify(pandas.Series([str(smi), str(TRAINING)]))) == 2


def test_a_path_is_never_a_flag(smi: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(smi.parent)
    smi.rename("--help")
    assert gpuwarden.classify("--help")[0].source == "--help"


def test_bad_arguments_name_their_cause(smi: Path) -> None:
    with pytest.raises(gpuwarden.Error, match="no log was given"):
        gpuwarden.classify([])
    with pytest.raises(gpuwarden.Error, match=r"^invalid value 'Mars' for '--timezone.*or UTC$"):
        gpuwarden.classify(smi, timezone="Mars")
    with pytest.raises(gpuwarden.Error, match=r"^<table 1>: .*without GPU readings"):
        gpuwarden.classify(pandas.DataFrame({"price": [1, 2]}))
    with pytest.raises(TypeError, match="time_zone"):
        gpuwarden.read(smi, time_zone="UTC")  # type: ignore[call-arg]
    for wrong in (3, {"power.draw": [1]}, polars.read_csv(smi).lazy()):
        with pytest.raises(TypeError, match="give a path"):
            gpuwarden.classify(wrong)  # type: ignore[arg-type]


def test_one_bad_log_raises_and_keeps_the_others(smi: Path) -> None:
    with pytest.raises(gpuwarden.Error, match=r"absent\.csv") as raised:
        gpuwarden.classify([smi, smi.with_name("absent.csv")])
    assert pickle.loads(pickle.dumps(raised.value)).result[0] == gpuwarden.classify(smi)[0]


def test_a_warning_points_at_the_caller(smi: Path) -> None:
    smi.write_text(smi_log(90) + "2026/03/14 09:")
    with pytest.warns(gpuwarden.Warning) as caught:
        gpuwarden.classify(smi)
    assert caught[0].filename == __file__


def test_an_audit_has_its_findings_and_violations_as_tables(tmp_path: Path) -> None:
    audit = gpuwarden.audit(
        FIXTURES / "two_jobs.parquet", expect="training", out=tmp_path / "a.html"
    )
    assert (audit.status, audit.violations["owner_users"]) == ("broken", ["mallory"])
    assert sum(audit.totals["hours"]) == pytest.approx(audit.total.hours)
    assert list(audit.findings.to_pandas()) == [
        "job",
        "user",
        "kind",
        "gpu_hours",
        "evidence",
        "advice",
    ]
    assert "mallory" in (tmp_path / "a.html").read_text()
    since = datetime(2026, 12, 30, 3, 7, tzinfo=timezone(timedelta(hours=1)))
    assert gpuwarden.audit(FIXTURES / "two_jobs.parquet", since=since).totals["verdict"] == [
        "mining"
    ]


def test_a_job_s_finding_is_shown_whole() -> None:
    audit = gpuwarden.audit(FIXTURES / "hpc_job.prom", by="job")
    [finding] = audit.findings
    assert (finding["job"], finding["kind"]) == ("4711", "never_used")
    assert finding["advice"] in repr(audit) and finding["evidence"] in audit._repr_html_()


def test_inspect_lists_kernels_and_draws_the_step(tmp_path: Path) -> None:
    step = gpuwarden.inspect(FINE)
    assert {"forward", "backward"} <= set(step.kernels["phase"])
    assert sum(filter(None, step.kernels["flops"])) == pytest.approx(step[0].json["step"]["flops"])
    assert "<svg" in step._repr_html_()
    step.save(tmp_path / "trace.json")
    with pytest.raises(gpuwarden.Error, match="exists"):
        step.save(tmp_path / "trace.json")
    assert len(gpuwarden.inspect(CORPUS / "sha256d.parquet").kernels) == 0


def test_text_from_a_log_stays_text_in_every_view() -> None:
    table = gpuwarden.read(TRAINING).to_pandas()
    table["gpu_name"] = table["host"] = "<script>$x$\x1b[2J"
    for function in (gpuwarden.read, gpuwarden.classify, gpuwarden.inspect, gpuwarden.features):
        result: Any = function(table)
        assert "&lt;script&gt;" in result._repr_html_()
        assert "<script" not in result._repr_html_()
        assert "\x1b" not in repr(result)
