"""`classify`: a verdict for each GPU."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from . import _display
from ._call import Inputs, Json, LogOptions, Logs, Path, flags, joined, paths_of, report
from ._result import Key, OfGpu, PerGpu
from ._table import Table, table_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

MAX_EXPLAINED = 4
COLUMNS = {
    "source": str,
    "index": int,
    "verdict": str,
    "confidence": float,
    "seconds": float,
    "name": str,
    "host": str,
    "uuid": str,
    "mig_instance": int,
    "best_guess": str,
    "advice": str,
}


class GpuVerdict(OfGpu):
    """What one GPU was doing."""

    verdict = Key[str](
        "A class such as `training`, or `ml`, `other`, `busy` or `unknown` where the signals show "
        "no more.",
        key="class",
    )
    confidence = Key[float | None]("The probability that the verdict is true.")
    best_guess = Key[str | None](
        "The likeliest class, even where it is too unsure to be the verdict."
    )
    training_probability = Key[float | None]("The probability of training.")
    probabilities = Key[dict[str, float] | None]("The probability of each class.")
    reasons = Key[list[str]]("What the verdict rests on, in sentences.")
    advice = Key[str | None]("What to log for a finer verdict.")
    seconds = Key[float]("The time from the first sample to the last.")

    @property
    def segments(self) -> Table:
        """The verdicts over time."""
        leading = {"start_s": float, "end_s": float, "verdict": str, "start": str, "end": str}
        return table_of(self.json["segments"], leading)

    def _headline(self) -> str:
        sure = "" if self.confidence is None else f" (confidence {self.confidence:.2f})"
        return f"{self._title()}: {self.verdict}{sure}"

    def __repr__(self) -> str:
        return _display.lines(self._headline(), *self.reasons, self.advice)

    def _repr_html_(self) -> str:
        return _display.heading(self._headline()) + _display.paragraph([*self.reasons, self.advice])


class Classification(PerGpu[GpuVerdict]):
    """The verdicts, as a sequence with one for each GPU of each log."""

    def __init__(self, json: Json) -> None:
        super().__init__(json)
        self._items = [GpuVerdict(gpu) for gpu in json["gpus"]]

    @property
    def table(self) -> Table:
        """A row for each GPU."""
        return table_of(self.json["gpus"], COLUMNS, without=["segments", "reasons"])

    @property
    def status(self) -> str | None:
        """With `expect`, whether it was `kept`, `broken` or `unverified`."""
        policy = self.json.get("policy")
        return str(policy["status"]) if policy else None

    def _shown(self) -> list[str]:
        is_named = [
            name
            for name in ("host", "mig_instance")
            if any(gpu[name] is not None for gpu in self.json["gpus"])
        ]
        return ["source", "index", *is_named, "verdict", "confidence", "seconds", "name"]

    def _policy(self) -> str | None:
        return self.status and f"The policy is {self.status}."

    def __repr__(self) -> str:
        return "\n".join(filter(None, [self.table._text(self._shown()), self._policy()]))

    def _repr_html_(self) -> str:
        explained = self._items if len(self) <= MAX_EXPLAINED else []
        table = self.table._html(self._shown()) if len(self) > 1 else ""
        reasons = "".join(gpu._repr_html_() for gpu in explained)
        return table + reasons + _display.paragraph([self._policy()])


def classify(
    logs: Logs,
    *,
    model: Path | None = None,
    expect: str | Iterable[str] | None = None,
    **options: Unpack[LogOptions],
) -> Classification:
    """Says what the GPUs in some logs were doing. A log is a file, a folder of them, or a table.

    `model` is one from `fit`. `expect` names the classes that are allowed, and sets `status`.
    """
    own = flags(model=paths_of(model), expect=joined(expect))
    return report(Inputs(logs, options).required().run("classify", own), Classification)
