"""`verify`: whether evidence is as it was signed."""

from __future__ import annotations

from collections.abc import Iterable

from . import _child, _display
from ._call import Path, flags, path_of, paths_of, report
from ._result import Key, Result
from ._table import Table, table_of

FAULT = {"kind": str, "path": str, "message": str}


class Verification(Result):
    """The outcome of a check. It is true only if the evidence holds."""

    holds = Key[bool]("Whether nothing was changed, added or removed.")
    pinned = Key[bool]("Whether a key or a hash said whose it must be.")
    replay = Key[bool]("Whether any log was written from a recording, and not from a live GPU.")

    @property
    def faults(self) -> Table:
        """All that is wrong."""
        return table_of(self.json["faults"], FAULT)

    @property
    def logs(self) -> Table:
        """A row for each agent's signed log."""
        return table_of(self.json["logs"], {"name": str, "entries": int, "head_hash": str})

    def __bool__(self) -> bool:
        return self.holds

    def _sentences(self) -> list[str]:
        sentences = [f"The evidence {'holds' if self.holds else 'fails'}."]
        if self.replay:
            sentences.append("It is from a replay, and shows nothing about a live GPU.")
        if self.holds and not self.pinned:
            sentences.append(
                "Anyone can sign with a key of their own. Give key= to check whose this is."
            )
        unpinned = [log["name"] for log in self.json["logs"] if self.pinned and not log["pinned"]]
        sentences += [f"No key that was given has signed the log {name}." for name in unpinned]
        unchecked = self.json.get("unchecked_logs", [])
        return sentences + [f"The entries of {path} were not checked." for path in unchecked]

    def __repr__(self) -> str:
        faults = [": ".join(filter(None, map(fault.get, FAULT))) for fault in self.json["faults"]]
        return f"{_display.lines(*self._sentences())}\n{_display.listing(faults)}".rstrip()

    def _repr_html_(self) -> str:
        headline, *rest = self._sentences()
        faults = "" if self.holds else self.faults._html(list(FAULT))
        return _display.heading(headline) + _display.paragraph(rest) + faults


def verify(
    path: Path,
    *,
    key: Path | Iterable[Path] | None = None,
    sha256: str | None = None,
    head: str | Iterable[str] | None = None,
) -> Verification:
    """Checks a bundle, or an agent's folder. Evidence that fails is no exception: look at `holds`.

    `key` demands a signer: a .pub file, or `ed25519:HEX`. `sha256` demands a bundle's hash, and
    `head` an entry's, which rules out that a log's end was cut off.
    """
    own = flags(key=paths_of(key), sha256=sha256, head=head)
    return report(_child.command(["verify", "--json", *own, "--", path_of(path)]), Verification)
