"""What the results of commands share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar, overload

from ._call import Json

T = TypeVar("T")


class Result:
    json: Json
    """All that the command's `--json` gives."""

    def __init__(self, json: Json) -> None:
        self.json = json

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.json == other.json


class Key(Generic[T]):
    """An attribute that is a key of its result's JSON: the one of its own name, unless told."""

    def __init__(self, doc: str, key: str = "") -> None:
        self.__doc__, self._key = doc, key

    def __set_name__(self, owner: type, name: str) -> None:
        self._key = self._key or name

    @overload
    def __get__(self, result: None, owner: type) -> Key[T]: ...
    @overload
    def __get__(self, result: Result, owner: type) -> T: ...
    def __get__(self, result: Result | None, owner: type) -> Any:
        return self if result is None else result.json.get(self._key)


class OfGpu(Result):
    source = Key[str]("The log's path.")
    host = Key[str | None]("The machine's name.")
    index = Key[int | None]("The GPU's index on that machine.")
    uuid = Key[str | None]("The card's UUID.")
    name = Key[str | None]("The card's product name.")
    mig_instance = Key[int | None]("The MIG instance, if this is one.")

    def _title(self) -> str:
        instance = "" if self.mig_instance is None else f"/{self.mig_instance}"
        gpu = "GPU" if self.index is None else f"GPU {self.index}{instance}"
        return ", ".join(filter(None, [self.source, self.host, gpu]))


class PerGpu(Result, Sequence[T]):
    """A result with an item for each GPU."""

    _items: list[T]

    @overload
    def __getitem__(self, at: int) -> T: ...
    @overload
    def __getitem__(self, at: slice) -> list[T]: ...
    def __getitem__(self, at: int | slice) -> T | list[T]:
        return self._items[at]

    def __iter__(self) -> Iterator[T]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)
