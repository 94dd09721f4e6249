"""From keywords to a command line, and from its answer to a result or an exception."""

from __future__ import annotations

import builtins
import json
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, TypeVar

from . import _native

T = TypeVar("T")


class Error(Exception):
    """What the command reports as an error, in its words.

    Where some logs could be read and others could not, `result` holds what came of the former.
    """

    result: Any = None


class Warning(builtins.UserWarning):
    """What the command reports as a warning, such as rows that it had to drop."""


class ArrowStream(Protocol):
    """A pandas or Polars frame, a PyArrow table, a DuckDB relation, or a `Table`."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Json: TypeAlias = dict[str, Any]
Path: TypeAlias = str | os.PathLike[str]
Log: TypeAlias = Path | ArrowStream
Logs: TypeAlias = Log | Iterable[Log]


class LogOptions(TypedDict, total=False):
    """What a log does not say of itself."""

    columns: Sequence[str]
    interval: float | str | timedelta
    date_order: Literal["dmy", "mdy"]
    timezone: str


class Answer(Protocol):
    """What a command would have printed, in this process or in a child."""

    @property
    def json(self) -> str | None: ...
    @property
    def warnings(self) -> list[str]: ...
    @property
    def errors(self) -> list[str]: ...


def path_of(path: Path) -> str:
    return os.path.expanduser(os.fsdecode(path))


def is_table(value: object) -> bool:
    """A frame's column, which has a dtype, is a stream too. We take that for a list of paths."""
    return hasattr(value, "__arrow_c_stream__") and not hasattr(type(value), "dtype")


def each(values: object) -> list[Any]:
    """One value, several or none, as a list."""
    if values is None:
        return []
    is_one = isinstance(values, str | bytes | Mapping) or is_table(values)
    return list(values) if isinstance(values, Iterable) and not is_one else [values]


def paths_of(paths: Path | Iterable[Path] | None) -> list[str]:
    return [path_of(path) for path in each(paths)]


def joined(values: object) -> str | None:
    """For a flag that takes a list with commas."""
    return None if values is None else ",".join(map(str, each(values)))


def flags(**keywords: object) -> list[str]:
    """`date_order="dmy"` gives `--date-order=dmy`. A list gives its flag once for each item."""
    given = []
    for keyword, values in keywords.items():
        flag = "--" + keyword.replace("_", "-")
        for value in each(values):
            if isinstance(value, timedelta):
                value = value.total_seconds()
            if value is not False:
                given.append(flag if value is True else f"{flag}={value}")
    return given


class Inputs:
    """Logs as a command takes them: paths, among which a made-up name stands for each table."""

    def __init__(self, logs: Logs | None, options: Mapping[str, object]) -> None:
        for keyword in options.keys() - LogOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {keyword!r}")
        self.flags = flags(**{**options, "columns": joined(options.get("columns"))})
        self.paths: list[str] = []
        self.tables: dict[str, ArrowStream] = {}
        for log in each(logs):
            if is_table(log):
                self.paths.append(f"<table {len(self.tables) + 1}>")
                self.tables[self.paths[-1]] = log
            elif isinstance(log, str | bytes | os.PathLike) and not hasattr(type(logs), "columns"):
                self.paths.append(path_of(os.fsdecode(log)))
            else:
                raise TypeError(
                    "give a path, a table with __arrow_c_stream__ (as from pandas 2.2, Polars 1.3 "
                    f"or PyArrow 14), or a list of those, and not {type(log).__name__}"
                )

    def required(self) -> Inputs:
        """With no path, a command would turn to this machine's GPUs."""
        if not self.paths:
            raise Error("no log was given.")
        return self

    def arguments(self) -> list[str]:
        return [*self.flags, "--", *self.paths]

    def streams(self) -> dict[str, object]:
        return {name: table.__arrow_c_stream__() for name, table in self.tables.items()}

    def run(self, command: str, own_flags: Sequence[str]) -> _native.Answer:
        return _native.command([command, "--json", *own_flags, *self.arguments()], self.streams())


def warn(message: str) -> None:
    """Blames the first line outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, Warning, stacklevel=level)


def settle(answer: Answer, result: T | None) -> T:
    """Issues the answer's warnings, and then raises its errors or returns `result`."""
    for message in answer.warnings:
        warn(message)
    if answer.errors or result is None:
        error = Error("\n".join(answer.errors))
        error.result = result
        raise error
    return result


def report(answer: Answer, wrap: Callable[[Json], T]) -> T:
    return settle(answer, wrap(json.loads(answer.json)) if answer.json else None)
