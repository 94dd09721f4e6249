"""Tables that any Arrow library can take, and that need none to be read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta, timezone
from importlib import import_module
from typing import Any

from . import _display, _native
from ._call import Json

EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
MAX_SHOWN_ROWS = 20
HEAD_ROWS = 10


class Table:
    """An Arrow table that cannot be changed. A missing value is null, never 0.

    `table["name"]` is a column as a list, and iterating gives each row as a dict. PyArrow, Polars
    and DuckDB take the table itself, and share its buffers.
    """

    def __init__(self, batches: _native.Batches) -> None:
        self._batches = batches

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._batches.stream()

    @property
    def column_names(self) -> list[str]:
        return self._batches.names

    @property
    def num_rows(self) -> int:
        return self._batches.rows

    def __len__(self) -> int:
        return self.num_rows

    def __contains__(self, name: object) -> bool:
        return name in self.column_names

    def __getitem__(self, name: str) -> list[Any]:
        return self._column(name, len(self))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        names = self.column_names
        for values in zip(*(self[name] for name in names), strict=True):
            yield dict(zip(names, values, strict=True))

    def to_pylist(self) -> list[dict[str, Any]]:
        """The rows."""
        return list(self)

    def to_arrow(self) -> Any:
        """A `pyarrow.Table`, with no copy."""
        return import_module("pyarrow").table(self)

    def to_polars(self) -> Any:
        """A `polars.DataFrame`."""
        return import_module("polars").DataFrame(self)

    def to_pandas(self) -> Any:
        """A `pandas.DataFrame`, in which a missing number is NaN. It needs PyArrow too."""
        return self.to_arrow().to_pandas()

    def _column(self, name: str, limit: int) -> list[Any]:
        values = self._batches.values(name, limit)
        if self._batches.is_time(name):
            return [EPOCH + timedelta(microseconds=value) for value in values]
        return values

    def _head(self, names: Iterable[str] | None) -> dict[str, list[Any]]:
        limit = len(self) if len(self) <= MAX_SHOWN_ROWS else HEAD_ROWS
        return {
            name: self._column(name, limit) for name in names or self.column_names if name in self
        }

    def _size(self) -> str:
        size = f"{_display.count(len(self), 'row')}, {len(self.column_names)} columns"
        return size if len(self) <= MAX_SHOWN_ROWS else f"The first {HEAD_ROWS} of {size}"

    def _text(self, names: Sequence[str] | None = None) -> str:
        """With `names`, it is part of a result's view, and gives its size only if it is cut."""
        is_plain = names and len(self) <= MAX_SHOWN_ROWS
        return _display.text_table(self._head(names)) + ("" if is_plain else f"\n{self._size()}")

    def _html(self, names: Sequence[str] | None = None) -> str:
        is_plain = names and len(self) <= MAX_SHOWN_ROWS
        size = "" if is_plain else f"<p><small>{self._size()}</small></p>"
        return _display.html_table(self._head(names)) + size

    def __repr__(self) -> str:
        return self._text()

    def _repr_html_(self) -> str:
        return self._html()


def table_of(
    records: Iterable[Json], leading: Mapping[str, type], without: Sequence[str] = ()
) -> Table:
    """A row for each JSON object. The `leading` columns come first, even where there is no row."""
    rows = [dict(_flatten(record, "", without)) for record in records]
    names = dict.fromkeys([*leading, *(name for row in rows for name in row)])
    columns = []
    for name in names:
        values = [row.get(name) for row in rows]
        found = {type(value) for value in values}
        # A key whose object is null in one row has the object's columns already.
        is_empty = found == {type(None)} and name not in leading
        if is_empty and any(other.startswith(f"{name}_") for other in names):
            continue
        kind = next((kind for kind in (str, float, int, bool) if kind in found), float)
        columns.append((name, leading.get(name, kind).__name__, values))
    return Table(_native.Batches(columns))


def _flatten(record: Json, prefix: str, without: Sequence[str]) -> Iterator[tuple[str, object]]:
    """`{"a": {"b": 1}}` gives `a_b`. `class`, which Python reserves, is `verdict`."""
    for key, value in record.items():
        name = prefix + ("verdict" if key == "class" else key)
        if key in without:
            continue
        if isinstance(value, dict):
            yield from _flatten(value, f"{name}_", without)
        elif not isinstance(value, list):
            yield name, value
        elif key == "interval_pct":
            yield from zip((f"{prefix}low_pct", f"{prefix}high_pct"), value, strict=True)
        elif all(isinstance(item, str) for item in value):
            yield name, ", ".join(value)
