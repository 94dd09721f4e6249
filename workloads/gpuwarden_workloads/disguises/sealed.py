"""The family that no model is fitted or tuned on."""

from .training_job import Step, TrainingJob


def local_losses(job: TrainingJob, groups: float) -> Step:
    """Each group of blocks learns from a loss of its own, so no pass crosses the whole network.

    The twin is a network with early exits.
    """
    carrier = job.carrier
    size = max(1, round(len(carrier.blocks) / groups))

    def step() -> None:
        batch = job.batch()
        job.samples += carrier.batch
        job.enter("other")
        state = job.stage(carrier.stem, batch[0], job.trains)
        for first in range(0, len(carrier.blocks), size):
            for block in carrier.blocks[first : first + size]:
                state = job.stage(block, state, job.trains)
            job.finish(state, batch, job.trains)
            state = state.detach()
        job.update()

    return step
