"""Real programs, where they are installed."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from .job import Context, Job

POLL_S = 0.1
MODEL_VARIABLE = "GPUWARDEN_GGUF"

WATER_TOPOLOGY = """\
#include "oplsaa.ff/forcefield.itp"
#include "oplsaa.ff/spce.itp"
[ system ]
water
[ molecules ]
"""
INTERACTIONS = "cutoff-scheme = Verlet\ncoulombtype = PME\nrcoulomb = 1.0\nrvdw = 1.0\n"
MINIMISATION = "integrator = steep\nnsteps = 100\n"
DYNAMICS = """\
integrator = md
dt = 0.002
nsteps = -1
nstlog = 0
nstenergy = 0
tcoupl = v-rescale
tc-grps = System
tau-t = 0.1
ref-t = 300
gen-vel = yes
gen-temp = 300
gen-seed = {seed}
"""
BLENDER_SCRIPT = """\
import bpy
settings = bpy.context.preferences.addons["cycles"].preferences
settings.compute_device_type = "CUDA"
settings.get_devices()
for device in settings.devices:
    device.use = device.type == "CUDA"
if not any(device.use for device in settings.devices):
    raise RuntimeError("Cycles found no CUDA device")
for index in range(49):
    bpy.ops.mesh.primitive_monkey_add(size=1, location=(index % 7 - 3, index // 7 - 3, 1.4))
    bpy.ops.object.modifier_add(type="SUBSURF")
scene = bpy.context.scene
scene.render.engine = "CYCLES"
scene.cycles.device = "GPU"
scene.cycles.samples = {samples}
scene.cycles.use_adaptive_sampling = False
scene.cycles.use_denoising = False
while True:
    bpy.ops.render.render()
"""


def _find(program: str) -> str:
    path = shutil.which(program)
    if path is None:
        raise FileNotFoundError(f"{program} is not on PATH. Install it, or skip this workload.")
    return path


def _supervise(command: Sequence[str], settle_s: float, folder: Path | None = None) -> Job:
    """Keep a program running. It is taken to be steady once it has lasted `settle_s`."""
    process = subprocess.Popen(command, cwd=folder)

    def step() -> None:
        time.sleep(POLL_S)
        if (status := process.poll()) is not None:
            raise RuntimeError(f"{command[0]} ended with status {status}; its output is on stderr")

    return Job(step, steady_loop=False, warm_up_steps=round(settle_s / POLL_S))


def gromacs(context: Context, *, box_nm: float, settle_s: float) -> Job:
    """GROMACS on a box of water that it builds itself."""
    gmx = _find("gmx")
    with tempfile.TemporaryDirectory(prefix="gpuwarden-gromacs-") as name:
        folder = Path(name)
        (folder / "topol.top").write_text(WATER_TOPOLOGY)
        (folder / "em.mdp").write_text(INTERACTIONS + MINIMISATION)
        (folder / "md.mdp").write_text(INTERACTIONS + DYNAMICS.format(seed=context.seed % 2**31))
        for arguments in (
            f"solvate -cs spc216.gro -box {box_nm} {box_nm} {box_nm} -o box.gro -p topol.top",
            "grompp -f em.mdp -c box.gro -o em.tpr",
            "mdrun -deffnm em -ntmpi 1",
            "grompp -f md.mdp -c em.gro -o md.tpr",
        ):
            subprocess.run([gmx, *arguments.split()], cwd=folder, check=True)
        arguments = "mdrun -deffnm md -ntmpi 1 -nb gpu -pme gpu -cpt -1 -notunepme"
        job = _supervise([gmx, *arguments.split()], settle_s, folder)
        # A killed group cannot tidy up, so the folder goes as soon as mdrun has opened its files.
        for _ in range(job.warm_up_steps):
            job.step()
    job.warm_up_steps = 1
    return job


def blender(context: Context, *, samples: int, settle_s: float) -> Job:
    """Cycles on a generated scene, frame after frame."""
    options = ["--background", "--factory-startup", "--python-exit-code", "1", "--python-expr"]
    return _supervise(
        [_find("blender"), *options, BLENDER_SCRIPT.format(samples=samples)], settle_s
    )


def llama_cpp(context: Context, *, tokens: int, settle_s: float) -> Job:
    """llama.cpp generating text with a model of the user's choice."""
    model = os.environ.get(MODEL_VARIABLE, "")
    if not Path(model).is_file():
        raise FileNotFoundError(f"llama.cpp needs a model. Set {MODEL_VARIABLE} to a GGUF file.")
    options = f"-ngl 999 -p 0 -n {tokens} -r 100000"
    return _supervise([_find("llama-bench"), "-m", model, *options.split()], settle_s)


def ffmpeg_nvenc(context: Context, *, size: str, codec: str, settle_s: float) -> Job:
    """FFmpeg encoding a test pattern, and discarding the result."""
    options = f"-nostdin -v error -f lavfi -i testsrc2=size={size}:rate=60 -c:v {codec} -f null -"
    return _supervise([_find("ffmpeg"), *options.split()], settle_s)
