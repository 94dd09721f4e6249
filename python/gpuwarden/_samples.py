"""`read`: a log's samples."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import _native
from ._call import Inputs, Log, LogOptions, settle
from ._table import Table

if TYPE_CHECKING:
    from typing_extensions import Unpack


def read(log: Log, **options: Unpack[LogOptions]) -> Table:
    """One log in any format, with the column names and units of `gpuwarden convert`.

    Columns that hold nothing are left out.
    """
    inputs = Inputs(log, options).required()
    answer = _native.read(inputs.arguments(), inputs.streams())
    return Table(settle(answer, answer.table))
