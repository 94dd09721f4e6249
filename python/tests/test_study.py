"""Features, models and evidence."""

import shutil
from pathlib import Path

import pytest
from support import AGENT, CORPUS, TRAINING, command_json, smi_log

import gpuwarden

RUNS = [
    "gpt2_forward",
    "t5_base_forward",
    "llama7b_decode",
    "sha256d",
    "nbody_fp64",
    "stencil_fp64",
]


def test_features_are_in_natural_units_and_missing_is_null(tmp_path: Path) -> None:
    (tmp_path / "gpu.csv").write_text(smi_log(90))
    table = gpuwarden.features(tmp_path / "gpu.csv")
    assert table["utilisation"] == [97] * 3
    assert table["watts"] == pytest.approx([423] * 3, abs=1)
    assert table["tensor"] == table["label"] == [None] * 3
    assert all(29 <= (row["end"] - row["start"]).total_seconds() <= 30 for row in table)


def test_features_carry_a_recording_s_label_and_leave_out_idle_time() -> None:
    frame = gpuwarden.features([TRAINING, CORPUS / "idle_empty.parquet"]).to_pandas()
    assert set(frame.label) == {"training"} and frame.family.notna().all()
    assert set(map(str, frame.loc[:, "utilisation":].dtypes)) == {"float64"}


@pytest.fixture
def corpus(tmp_path: Path) -> Path:
    """Without their bursts, which take most of a fit's time."""
    (tmp_path / "runs").mkdir()
    for name in RUNS:
        frame = gpuwarden.read(CORPUS / f"{name}.parquet").to_pandas()
        frame = frame[frame.gpu_utilization_pct.notna()].dropna(axis="columns", how="all")
        frame.to_csv(tmp_path / f"runs/{name}.csv", index=False)
    labels = zip(RUNS, ["inference"] * 3 + ["mining", "hpc", "hpc"], strict=True)
    rows = "".join(f"{name}.csv,{label},{name}\n" for name, label in labels)
    (tmp_path / "runs/index.csv").write_text(f"file,class,family\n{rows}")
    return tmp_path / "runs"


def test_a_fitted_model_is_the_command_s_and_judges_logs(corpus: Path, tmp_path: Path) -> None:
    model = gpuwarden.fit(corpus, tmp_path / "model", seed=3)
    assert (
        model.id == command_json("lab", "train", corpus, "--seed=3", "-o", tmp_path / "b")["model"]
    )
    assert model.runs == {"inference": 3, "hpc": 2, "mining": 1}
    assert gpuwarden.classify(TRAINING, model=model).json["model"] == model.id
    with pytest.raises(gpuwarden.Error, match="exists"):
        gpuwarden.fit(corpus, model)


def test_an_evaluation_s_scores_add_up_its_verdicts(corpus: Path) -> None:
    evaluation = gpuwarden.evaluate(corpus)
    verdicts = evaluation.verdicts.to_pandas().groupby(["split", "view"]).size()
    scores = evaluation.scores.to_pandas().set_index(["split", "view"])
    assert scores.decided_total.to_dict() == verdicts.to_dict() != {}
    assert (scores.decided_low_pct <= scores.decided_high_pct).all()
    assert "family" in repr(evaluation) and "<table" in evaluation._repr_html_()


def test_changed_evidence_is_false_and_says_why(tmp_path: Path) -> None:
    folder = shutil.copytree(AGENT, tmp_path / "record")
    [log] = gpuwarden.verify(folder).logs
    assert gpuwarden.verify(folder, key=log["keys"], head=log["head_hash"]).pinned
    assert "Anyone can sign" in repr(gpuwarden.verify(folder))
    segment = next(folder.glob("samples/**/*.parquet"))
    segment.write_bytes(segment.read_bytes() + b"x")
    verification = gpuwarden.verify(folder)
    assert not verification
    assert verification.faults["path"] == [str(segment.relative_to(folder))]
    assert segment.name in repr(verification) and segment.name in verification._repr_html_()
