"""For studies: the features of windows, and fitting and evaluating gpuwarden's own model."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from . import _child, _display, _native
from ._call import Inputs, LogOptions, Logs, Path, flags, path_of, paths_of, report, settle
from ._result import Key, Result
from ._table import Table, table_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

GROUP = {"set": str, "split": str, "view": str}
RATES = ["decided", "correct", "training_recall", "false_accusations"]


def features(logs: Logs, **options: Unpack[LogOptions]) -> Table:
    """A row for each window of work, of about 30 s, that the model would be asked about.

    The columns up to `end` say whose window it is, with the recording's `label` and `family`. The
    rest are the features, which are null where the log lacks their signals.
    """
    inputs = Inputs(logs, options).required()
    answer = _native.features(inputs.arguments(), inputs.streams())
    batches = answer.table
    return settle(answer, None if batches is None else Table(batches))


class Model(Result):
    """A model's file. Give it as `model=`, or its path as `--model`."""

    id = Key[str]("`sha256:` and the file's hash, as reports name it.", key="model")
    path = Key[str]("The file.", key="out")
    runs = Key[dict[str, int]]("How many runs of each class it learnt from.")

    def __fspath__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        runs = ", ".join(f"{number} {name}" for name, number in self.runs.items())
        return _display.lines(f"{self.path}, fitted on these runs: {runs}", self.id)

    def _repr_html_(self) -> str:
        return _display.paragraph(repr(self).splitlines())


def fit(
    corpus: Path | Iterable[Path],
    out: Path,
    *,
    seed: int = 0,
    sealed: bool = False,
    force: bool = False,
) -> Model:
    """Fits a model on labelled recordings or folders of them, as `gpuwarden lab train` does.

    `sealed` learns from a plan's sealed families too, and `force` replaces `out`.
    """
    own = flags(out=os.path.abspath(path_of(out)), seed=seed, sealed=sealed, force=force)
    return report(_child.command(["lab", "train", "--json", *own, "--", *paths_of(corpus)]), Model)


class Evaluation(Result):
    """How often models were right about runs that they had not seen."""

    @property
    def scores(self) -> Table:
        """A row for each folder, split and view of the signals. Each rate has its 95% interval."""
        return table_of(self.json["scores"], GROUP, without=["by_class"])

    @property
    def verdicts(self) -> Table:
        """Each run's truth and verdict, in each split and view."""
        return table_of(
            self.json["verdicts"], GROUP | {"source": str, "truth": str, "verdict": str}
        )

    def _summary(self) -> dict[str, list[object]]:
        scores = self.json["scores"]
        return {name: [score[name] for score in scores] for name in GROUP} | {
            name: ["{count}/{total}".format(**score[name]) for score in scores] for name in RATES
        }

    def __repr__(self) -> str:
        return _display.text_table(self._summary())

    def _repr_html_(self) -> str:
        return _display.html_table(self._summary())


def evaluate(
    corpus: Path | Iterable[Path],
    *,
    test: Path | Iterable[Path] | None = None,
    seed: int = 0,
    sealed: bool = False,
) -> Evaluation:
    """Cross-validates by family and by run, as `gpuwarden lab evaluate` does.

    `test` is also judged, by a model of the whole corpus. So are the sealed families with `sealed`.
    """
    own = flags(test=paths_of(test), seed=seed, sealed=sealed)
    arguments = ["lab", "evaluate", "--json", *own, "--", *paths_of(corpus)]
    return report(_child.command(arguments), Evaluation)
