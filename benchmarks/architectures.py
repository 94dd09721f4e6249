"""How often forward passes look mirrored by chance. This is simulated, and needs no GPU.

It traces timm's architectures on PyTorch's meta device, writes each one's GEMMs as a fine burst
with exact counts, and has `gpuwarden inspect` score the best alignment of twin pairs. Each is
traced in training too, for comparison. Real kernels pad their tiles, so real twins match less well.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import pandas
import timm
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

FLOPS_PER_TENSOR_CYCLE = 1024
BATCH = 32
ITERATIONS = 2
ROW_NS = 10_000
THRESHOLDS = (5, 10, 20, 40)


class Gemms(TorchDispatchMode):  # type: ignore[misc]
    """Notes the FLOPs of each GEMM and convolution."""

    def __init__(self) -> None:
        super().__init__()
        self.flops: list[float] = []

    def __torch_dispatch__(self, operation: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operation(*args, **kwargs or {})
        if count := flop_registry.get(operation._overloadpacket):
            # One call finds both of a convolution's gradients, in a kernel each.
            is_pair = operation._overloadpacket is torch.ops.aten.convolution_backward
            kernels = max(1, sum(args[-1][:2])) if is_pair else 1
            self.flops += [count(*args, **kwargs or {}, out_val=result) / kernels] * kernels
        return result


def trace(name: str) -> dict[str, list[float]]:
    with torch.device("meta"):
        network = timm.create_model(name).eval()
        images = torch.empty(BATCH, *network.pretrained_cfg["input_size"])
    with Gemms() as gemms:
        output = network(images)
        forward = list(gemms.flops)
        output.sum().backward()
    return {"forward": forward, "training": gemms.flops}


def mirror_score(gpuwarden: str, flops: list[float], path: Path) -> float:
    """Each GEMM is a row with its launch, a row with its work and a quiet row."""
    cycles = [round(each / FLOPS_PER_TENSOR_CYCLE) for each in flops * ITERATIONS]
    rows = pandas.DataFrame(
        [row for count in cycles for row in ((1, 0), (0, count), (0, 0))],
        columns=["fine_launches", "fine_tensor_cycles"],
    ).assign(fine_ns=ROW_NS, fine_fma_inst=0, fine_blocks=0)
    rows["timestamp"] = pandas.Timestamp("2026-01-01", tz="UTC") + pandas.to_timedelta(
        rows.fine_ns.cumsum()
    )
    rows.to_parquet(path)
    said = subprocess.run([gpuwarden, "inspect", path, "--json"], capture_output=True, check=True)
    step = json.loads(said.stdout)["gpus"][0]["step"]
    return float(step["mirror_score"]) if step else 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuwarden", default="gpuwarden")
    parser.add_argument("--one-in", type=int, default=2, help="of timm's list of models")
    options = parser.parse_args()
    scores, untraced = {}, []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "burst.parquet")
        for name in timm.list_models()[:: options.one_in]:
            try:
                passes = trace(name)
            except (RuntimeError, NotImplementedError):
                untraced.append(name)
                continue
            scores[name] = {
                kind: mirror_score(options.gpuwarden, flops, path) for kind, flops in passes.items()
            }
    table = pandas.DataFrame(scores).T
    print(f"{len(table)} architectures. {len(untraced)} more need real values to run.")
    print(pandas.DataFrame({f"over {nats}": (table > nats).sum() for nats in THRESHOLDS}))
    print(table.forward.nlargest(10).to_string())


if __name__ == "__main__":
    main()
