"""The fake driver of the command's own tests: two H100s whose counters play a training step."""

import itertools
from array import array
from pathlib import Path

import pytest
from support import CORPUS, FINE, ROOT, run

import gpuwarden

LIBRARIES = {"nvml.c": "libnvidia-ml.so.1", "cuda.c": "libcuda.so.1", "cupti.c": "libcupti.so.13"}
COARSE_COLUMNS = (
    "hw_tensor_pct hw_dram_read_pct hw_dram_write_pct hw_sm_active_pct hw_launches hw_inst_pct"
)
FINE_COLUMNS = "fine_ns fine_tensor_cycles fine_launches fine_fma_inst fine_blocks"


@pytest.fixture(scope="session")
def libraries(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("lib")
    for source, name in LIBRARIES.items():
        fake = ROOT / "crates/gpuwarden/tests/cli/fakes" / source
        run("cc", "-shared", "-fPIC", "-o", folder / name, fake, check=True)
    return folder


def rows(recording: Path, names: str) -> list[tuple[float, ...]]:
    table = gpuwarden.read(recording)
    every = zip(*(table[name] for name in names.split()), strict=True)
    return [row for row in every if row[0] is not None]


@pytest.fixture
def switches(libraries: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """A file here switches on the fault of its name. Only child processes see the fakes."""
    folder = tmp_path / "switches"
    folder.mkdir()
    coarse = rows(CORPUS / "bert_large_forward.parquet", COARSE_COLUMNS)
    (folder / "burst").write_bytes(array("d", itertools.chain(*coarse)))
    columns = zip(*rows(FINE, FINE_COLUMNS), strict=True)
    totals = zip(*(itertools.accumulate(own, initial=0.0) for own in columns), strict=True)
    (folder / "fine").write_bytes(array("d", itertools.chain(*totals)))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libraries))
    monkeypatch.setenv("FAKE_GPU_SWITCHES", str(folder))
    monkeypatch.setenv("GPUWARDEN_HOST_ROOT", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return folder
