"""The wide corpus's small networks and numerical methods, on the CPU."""

import pytest

from gpuwarden_workloads import products
from gpuwarden_workloads.child import raised
from gpuwarden_workloads.job import Context

torch = pytest.importorskip("torch")
classic = pytest.importorskip("gpuwarden_workloads.ml.classic")
SMALL = {"depth": 2, "width": 32, "batch": 4, "activation": "Tanh"}


@pytest.mark.parametrize("kind", classic.NETWORKS)
@pytest.mark.parametrize(
    ("recipe", "learns"),
    [
        ({"mode": "train"}, True),
        ({"mode": "train", "update_in_backward": True}, True),
        ({"mode": "gradient"}, False),
    ],
)
def test_only_training_changes_the_weights(kind, recipe, learns, monkeypatch):
    network = classic.NETWORKS[kind](2, 32, "Tanh")
    monkeypatch.setitem(classic.NETWORKS, kind, lambda *_: network)
    job = classic.network(
        Context(0, "cpu"), kind=kind, precision="fp32", optimizer="adam", **SMALL, **recipe
    )
    before = [weight.clone() for weight in network.parameters()]
    job.step()
    assert all(map(torch.equal, before, network.parameters())) != learns


@pytest.mark.parametrize("method", products.METHODS)
def test_a_method_gives_the_same_in_both_libraries(method):
    pytest.importorskip("jax")
    jobs = (
        products.solve(Context(0, "cpu"), method=method, size=64, precision="float32", library=name)
        for name in ("torch", "jax")
    )
    by_torch, by_jax = (torch.tensor(job.step().tolist()) for job in jobs)
    assert (by_torch - by_jax).abs().max() < 1e-2 * by_torch.abs().max()


def test_a_failure_names_no_folder():
    try:
        products.solve(Context(0, "cpu"), method="?", size=1, precision="", library="torch")
    except KeyError:
        error = raised()["error"]
    assert 'File "products.py"' in error
