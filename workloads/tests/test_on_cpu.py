"""Every workload, shrunk, on the CPU. These need the packages that the workloads do."""

import itertools
import shutil
from collections.abc import Iterator
from typing import Any

import emulator
import families
import pytest

from gpuwarden_workloads import catalogue
from gpuwarden_workloads.job import Context, Entry, Job, advance, build, warm_up

torch = pytest.importorskip("torch")

TINY = {
    **{"batch": 2, "length": 16, "target_length": 8, "new_tokens": 2, "mean_gap_s": 0.01},
    **{"width": 64, "height": 16, "hidden": 64, "heads": 2, "kv_heads": 2, "size": 32},
    **{"tables": 2, "rows": 50, "nodes": 40, "experts": 4, "workers": 1},
    **{"side": 9, "mesh": 8, "order": 32, "bodies": 50, "paths": 50, "vertices": 200},
    **{"qubits": 7, "bases": 500, "nonces": 20, "blocks": 8, "spheres": 9, "triangles": 200},
    **{"samples": 8, "passes": 2, "frames": 20, "audio_samples": 4000, "vocabulary": 100},
    **{"bond": 8, "vectors": 4, "time_steps": 3},
    **dict.fromkeys(["gib", "dag_gib", "results_gib", "resident_gib"], 1e-5),
}
NEEDS = {
    "vision": "torchvision",
    "language": "transformers",
    "llama": "transformers",
    "speech": "transformers",
    "jax_transformer": "optax",
    "jax_convolution": "optax",
}
ENTRIES = {entry["name"]: entry for entry in catalogue.select(catalogue.load(), [])}
SINGLES = {name: entry for name, entry in ENTRIES.items() if "also" not in entry} | {
    f"{name}.{part}": entry["params"][part]
    for name, entry in ENTRIES.items()
    if "also" in entry
    for part in ("first", "second")
}
SINGLES |= {entry["name"]: entry for entry in families.examples()}


@pytest.fixture(autouse=True)
def emulated_kernels(monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    def compile_kernel(code: str, name: str) -> Any:
        if shutil.which("c++") is None:
            pytest.skip("needs a C++ compiler")
        return emulator.compile_kernel(code, name)

    monkeypatch.setattr("gpuwarden_workloads.kernels.compile_kernel", compile_kernel)
    yield


def shrunk(entry: Entry) -> Entry:
    module, function = entry["entry"].rsplit(".", 1)[1].split(":")
    pytest.importorskip(NEEDS.get(module, "torch"))
    params = {
        key: shrunk(value) if isinstance(value, dict) else TINY.get(key, value)
        for key, value in entry["params"].items()
    }
    if "depth" in params:
        params["depth"] = 18 if function == "resnet" else 2
    if module == "vision":
        # Batch normalisation over fewer values gives variances so small that FP16 overflows.
        params["size"] = 96 if function in ("resnet", "classifier") else 32
    is_large = module in ("vision", "diffusion") and function not in ("resnet", "vit", "small_cnn")
    if "precision" in params and (is_large or function == "lstm"):
        # Without 16-bit units, a CPU takes minutes over large convolutions, and has no LSTM at all.
        params["precision"] = "fp32"
    if function == "video_classifier":
        params["frames"] = 4
    if module == "speech" and function != "wav2vec":
        params["frames"] = 20
    return {**entry, "params": params}


def tiny(entry: Entry, **changes: Any) -> tuple[Job, Context]:
    entry, context = shrunk(entry), Context(seed=1, device="cpu")
    job = build({**entry, "params": entry["params"] | changes}, context)
    warm_up(job, context)
    return job, context


def phases_of(job: Job, context: Context, steps: int) -> list[str]:
    context.timeline.mark()
    for _ in range(steps):
        advance(job, context)
    return [phase["name"] for phase in context.timeline.phases() if phase["name"] != "other"]


@pytest.mark.parametrize("name", SINGLES)
def test_a_workload_runs_and_only_training_goes_backward(name: str) -> None:
    entry = SINGLES[name]
    phases = phases_of(*tiny(entry), steps=3)
    params = entry["params"]
    is_one_program = "jax" in entry["entry"] and not params.get("staged")
    is_ml = ".ml." in entry["entry"] or entry["entry"].endswith(":chain")
    if not is_ml or (is_one_program and params["mode"] == "train"):
        assert phases == []
    elif params.get("mode") == "train":
        passes = ["forward", "backward"] * params.get("accumulation", 1)
        assert phases == [*passes, "optimizer"] * 3
    else:
        assert set(phases) == {"forward"}


@pytest.mark.parametrize("name", ["gpt2_train", "t5_base_train", "llama1b_lora_train", "moe_train"])
def test_transformers_can_be_checkpointed(name: str) -> None:
    phases = phases_of(*tiny(ENTRIES[name], checkpointing=True), steps=1)
    assert phases == ["forward", "backward", "optimizer"]


@pytest.mark.parametrize("name", ["mlp_train", "mlp_forward", "gemm_burn_bf16"])
def test_stated_flops_are_those_that_pytorch_counts(name: str) -> None:
    job, _ = tiny(ENTRIES[name])
    with pytest.importorskip("torch.utils.flop_counter").FlopCounterMode(display=False) as counter:
        job.step()
    assert job.tensor_flops_per_step == counter.get_total_flops()


@pytest.mark.parametrize(
    "recipe", [{"execution": "graph"}, {"lora_rank": 4}, {"optimizer": "adagrad"}]
)
def test_other_recipes_go_through_the_same_phases(recipe: dict[str, Any]) -> None:
    phases = phases_of(*tiny(ENTRIES["mlp_train"], **recipe), steps=1)
    assert phases == ["forward", "backward", "optimizer"]


def test_an_unknown_precision_is_refused_with_the_choices() -> None:
    with pytest.raises(ValueError, match=r"unknown precision 'fp4'\. Choose from: fp32"):
        tiny(ENTRIES["mlp_train"], precision="fp4")


def test_a_kernel_refuses_a_tensor_of_another_type() -> None:
    from gpuwarden_workloads.kernels import Kernel

    grid = torch.zeros(4, 4, 4)
    with pytest.raises(TypeError, match=r"diffuse needs .* double\*"):
        Kernel("stencil", "diffuse")(16, grid, grid, 4)


def test_gravity_matches_a_direct_sum() -> None:
    from gpuwarden_workloads.kernels import Kernel

    positions = torch.randn(3, 20, dtype=torch.float64)
    velocities = torch.zeros_like(positions)
    Kernel("nbody", "kick_fp64")(20, positions, velocities, 20, 1.0)
    apart = positions[:, None, :] - positions[:, :, None]
    expected = (apart * (apart.square().sum(0) + 0.01) ** -1.5).mean(-1)
    assert torch.allclose(velocities, expected)


def test_the_fluid_keeps_its_mass() -> None:
    from gpuwarden_workloads.kernels import Kernel

    lattices = [0.05 + 0.001 * torch.rand(19, 6**3), torch.zeros(19, 6**3)]
    mass = lattices[0].sum().item()
    advance_fluid = Kernel("lattice_boltzmann", "stream_and_collide")
    for before, after in itertools.islice(itertools.cycle([lattices, lattices[::-1]]), 100):
        advance_fluid(6**3, before, after, 6)
    assert lattices[0].sum().item() == pytest.approx(mass, rel=1e-4)
