"""Says what a GPU is really doing, from its counters alone.

    gpuwarden.classify("gpu.csv")[0].verdict

    with gpuwarden.watch() as run:
        train()
    run.verdict, run.energy_j

Each function runs the code of the command that it is named after. Its keywords are that command's
flags, and its result's `json` is what `--json` prints.
"""

# `_call` turns keywords into flags, and the extension module's answers into exceptions and
# warnings. Every other module holds a function or two, with the classes of their results.
from ._audit import Audit, Range, Totals, audit
from ._call import Error, Warning
from ._classify import Classification, GpuVerdict, classify
from ._evidence import Verification, verify
from ._inspect import Anatomy, Inspection, inspect
from ._native import VERSION as __version__
from ._samples import read
from ._study import Evaluation, Model, evaluate, features, fit
from ._table import Table
from ._watch import Run, watch

__all__ = [
    "Anatomy",
    "Audit",
    "Classification",
    "Error",
    "Evaluation",
    "GpuVerdict",
    "Inspection",
    "Model",
    "Range",
    "Run",
    "Table",
    "Totals",
    "Verification",
    "Warning",
    "__version__",
    "audit",
    "classify",
    "evaluate",
    "features",
    "fit",
    "inspect",
    "read",
    "verify",
    "watch",
]

for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
