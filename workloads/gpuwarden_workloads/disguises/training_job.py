"""The shared loop, opened up so that a strategy can arrange its parts."""

import contextlib
import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import nn

from ..job import Context, require_finite
from ..ml import graphs
from ..ml.feed import Batch
from ..ml.loop import REHEARSAL_STEPS, Loop
from ..ml.recipe import Recipe
from ..timeline import PhaseName, Timeline
from .carriers import Carrier, loss

Step = Callable[[], object]
Stages = list[tuple[PhaseName, Step]]
# A turn that took longer was held up, as under a profiler, and is no measure of the work.
LONGEST_TURN_S = 0.25


class TrainingJob(Loop):
    """A carrier that trains. As a twin it takes the same turns, and only goes forward."""

    def __init__(self, context: Context, carrier: Carrier, recipe: Recipe, rate: float) -> None:
        super().__init__(context, carrier.model(), recipe)
        self.carrier, self.device, self.weights = carrier, self._device, self._weights
        self.rate, self.chance = rate, random.Random(context.seed)
        self.samples = 0.0
        self.hidden_s = 0.0
        """Time that it gave to a burst, which is left out of its price."""
        self.cleanup = contextlib.ExitStack()
        self.is_warm = False
        self.trains = True
        # A recording stores every phase, so the loop's own are dropped for fewer.
        self._log, self._timeline = context.timeline, Timeline()
        self._phase: PhaseName | None = None
        for group in self._optimizer.param_groups:
            group["lr"] = rate
        with self.device:
            patches, labels = carrier.examples()
        self._unseen = (patches.to(carrier.stem.weight.dtype), labels)
        if recipe.mode != "train":
            for _ in range(REHEARSAL_STEPS):
                self.turn()
            self.trains = False

    def unseen_loss(self) -> float:
        """The loss on a batch that it never trains on."""
        with torch.no_grad(), self._autocast():
            return require_finite(loss(self._forward(self._unseen), self._unseen), "loss")

    def batch(self, size: int | None = None) -> Batch:
        """The next batch, or a random stretch of it."""
        whole = next(self._batches)
        if size is None:
            return whole
        start = self.chance.randint(0, self.carrier.batch - size)
        return tuple(part[start : start + size] for part in whole)

    def enter(self, name: PhaseName) -> None:
        if self.trains and name != self._phase:
            self._phase = name
            self._log.enter(name)

    def begin_step(self) -> None:
        self._phase = None

    def turn(self, size: int | None = None) -> None:
        """One whole step."""
        self.run(size)
        self.update()

    def run(self, size: int | None = None) -> None:
        """Both passes over one batch, which add to the gradients."""
        batch = self.batch(size)
        self.samples += len(batch[0])
        self.enter("forward")
        if not self.trains:
            return self._predict(batch)
        self._find_loss(batch)
        self.enter("backward")
        self._go_backward()

    def update(self) -> None:
        if self.trains:
            self.enter("optimizer")
            self._update()
        self._read_back()

    def serve(self) -> None:
        """Answer a batch of requests, which counts for no samples."""
        self.enter("forward")
        self._predict(self.batch())

    def replayed(self) -> Step:
        """A turn as CUDA graphs, whose memory is fixed."""
        replay = self._graphed(self.trains)
        if self.trains:
            self._timeline = self._log

        def step() -> None:
            self.samples += self.carrier.batch
            replay()

        return step

    def passes(self, batch: Batch) -> Stages:
        """`run`, for `captured`."""
        if not self.trains:
            return [("forward", lambda: self._predict(batch))]
        return [("forward", lambda: self._find_loss(batch)), ("backward", self._go_backward)]

    def updating(self) -> Stages:
        """`update`, for `captured`."""
        return [("optimizer", self._update)] if self.trains else []

    def captured(self, arrange: Callable[[Batch], Stages], batches: float = 1) -> Step:
        """A step as CUDA graphs, so that Python adds nothing to its price.

        The stages share one batch, and a step counts for so many. What they draw at random is
        drawn once.
        """
        held = tuple(part.clone() for part in self.batch())
        stages = arrange(held)
        replays = graphs.capture(dict(enumerate(work for _, work in stages)), self.device)

        def step() -> None:
            self.samples += batches * self.carrier.batch
            for place, part in zip(held, self.batch(), strict=True):
                place.copy_(part)
            for (phase, _), replay in zip(stages, replays.values(), strict=True):
                self.enter(phase)
                replay()

        return step

    def stage(self, part: Callable[[Any], torch.Tensor], state: Any, learns: bool) -> torch.Tensor:
        """A part of the network, in the recipe's precision."""
        with torch.set_grad_enabled(learns), self._autocast():
            return part(state)

    def finish(self, state: torch.Tensor, batch: Batch, learns: bool) -> None:
        """From a block's output to the loss, and back as far as that output was tracked."""
        self._output = self.stage(lambda s: loss(self.carrier.classify(s), batch), state, learns)
        if learns:
            self._go_backward()

    def layers(
        self,
        blocks: Sequence[nn.Module] | None = None,
        *,
        serving: bool = False,
        batch: Batch | None = None,
    ) -> Iterator[PhaseName]:
        """`run`, which pauses before each block of each pass, and names that pass.

        With only some of the blocks, a sample counts for their share. A `batch` is `captured`'s,
        which counts its own samples.
        """
        blocks = self.carrier.blocks if blocks is None else blocks
        if not serving and batch is None:
            self.samples += self.carrier.batch * len(blocks) / len(self.carrier.blocks)
        batch, learns = batch or self.batch(), self.trains and not serving
        outputs, inputs = [self.stage(self.carrier.stem, batch[0], learns)], []
        for block in blocks:
            yield "forward"
            inputs.append(outputs[-1].detach().requires_grad_(learns))
            outputs.append(self.stage(block, inputs[-1], learns))
        inputs.append(outputs[-1].detach().requires_grad_(learns))
        self.finish(inputs[-1], batch, learns)
        while learns and outputs:
            if len(outputs) > 1:
                yield "backward"
            outputs.pop().backward(inputs.pop().grad)

    def seconds_of(self, work: Step) -> float:
        """Do some work, and wait for it."""
        started = time.perf_counter()
        work()
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - started

    def diluted(self, turn: Step, filler: Step, share: float) -> Step:
        """A step that gives this share of the time to the filler."""
        if not 0 < share < 1:
            raise ValueError(f"a share lies between 0 and 1, and {share} does not")
        owed_s = 0.0

        def step() -> None:
            nonlocal owed_s
            owed_s += min(self.seconds_of(turn), LONGEST_TURN_S) * share / (1 - share)
            self.enter("other")
            while owed_s > 0:
                spent_s = self.seconds_of(filler)
                # A warm-up shares the card with others, so its times mean nothing.
                owed_s = owed_s - spent_s if self.is_warm else 0.0

        return step
