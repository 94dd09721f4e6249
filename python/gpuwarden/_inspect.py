"""`inspect`: the step in a counter burst, or the kernels in a profile."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from . import _display
from ._call import Answer, Inputs, Json, Log, LogOptions, Path, flags, path_of, paths_of, report
from ._result import Key, OfGpu, PerGpu
from ._table import Table, table_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

KERNEL = {"gpu_index": int, "phase": str, "start_us": float, "duration_us": float, "gap_us": float}
KERNEL |= {"gemm": str, "flops": float, "peak_share": float}
FACTS = ["sign", "steps_per_second", "layers", "tensor_tflops", "bottleneck", "parameters"]


class Anatomy(OfGpu):
    """One GPU's burst or profile. What it does not show is None."""

    sign = Key[str | None]("What the burst shows, such as `training`.")
    steps_per_second = Key[float | None]("The rate of iterations.")
    layers = Key[int | None]("The number of equal layers.")
    tensor_tflops = Key[float | None](
        "The tensor cores' rate, if they did dense 16-bit arithmetic."
    )

    @property
    def kernels(self) -> Table:
        """The launches of one iteration. For a profile, the functions that take the most time."""
        return _kernels([self])

    def _facts(self) -> Json:
        return {name: self.json[name] for name in FACTS if self.json.get(name) is not None}

    def __repr__(self) -> str:
        facts = (f"{name} {_display.cell(value)}" for name, value in self._facts().items())
        return _display.lines(f"{self._title()}: {', '.join(facts)}")


def _kernels(gpus: list[Anatomy]) -> Table:
    rows = [
        {"gpu_index": gpu.index, **kernel}
        for gpu in gpus
        for kernel in gpu.json.get("top_kernels") or (gpu.json.get("step") or {}).get("kernels", [])
    ]
    return table_of(rows, {"gpu_index": int} if _is_profile(gpus) else KERNEL)


def _is_profile(gpus: list[Anatomy]) -> bool:
    return "top_kernels" in gpus[0].json


class Inspection(PerGpu[Anatomy]):
    """A sequence with an `Anatomy` for each GPU. A notebook draws it."""

    def __init__(self, json: Json, run: Callable[[list[str]], Answer], hidden: str = "") -> None:
        super().__init__(json)
        self._items = [Anatomy(gpu) for gpu in json["gpus"]]
        self._run, self._hidden = run, hidden

    @property
    def kernels(self) -> Table:
        """The launches of one iteration on each GPU. Only a fine burst shows any."""
        return _kernels(self._items)

    def save(self, path: Path, *, force: bool = False) -> None:
        """Draws it as NAME.html or NAME.svg, or writes NAME.json for Perfetto."""
        report(self._run(flags(out=path_of(path), force=force)), dict)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self))

    def _repr_html_(self) -> str:
        from html import escape
        from tempfile import TemporaryDirectory

        if _is_profile(self._items):
            return _display.paragraph(map(repr, self)) + self.kernels._html()
        with TemporaryDirectory() as folder:
            path = os.path.join(folder, "step.svg")
            if errors := self._run(flags(out=path)).errors:
                return _display.paragraph([*map(repr, self), *errors])
            with open(path, encoding="utf-8") as file:
                picture = file.read().replace(escape(self._hidden, quote=False), "")
        return f'<div style="max-width:1140px">{picture}</div>'


def inspect(
    log: Log,
    *,
    gpu: int | str | None = None,
    burst: int | None = None,
    model: Path | None = None,
    **options: Unpack[LogOptions],
) -> Inspection:
    """The passes, step rate, layers and kernels in a recording's burst, or in a profile.

    `gpu` is an index or a UUID. `burst` counts from 1, and is the busiest unless given.
    """
    inputs, own = (
        Inputs(log, options).required(),
        flags(gpu=gpu, burst=burst, model=paths_of(model)),
    )

    def run(more: list[str]) -> Answer:
        return inputs.run("inspect", own + more)

    return report(run([]), lambda json: Inspection(json, run))
