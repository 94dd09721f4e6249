"""Shrinks a folder of runs by about a quarter, so that hundreds fit in the repository.

Burst percentages of 2 and more become whole numbers, except `hw_xu_pct`. Empty columns are left
out. Only training keeps its phases: the first 600 of the burst, without those called `other`. The
ledger gets the new hashes, so pack a round of the red team before its score.
"""

import argparse
import hashlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy
import pyarrow
import pyarrow.parquet as parquet

KEY = b"gpuwarden"
WHOLE_FROM_PCT = 2
MAX_PHASES = 600

Phase = tuple[str, int, int]


def phases_within(phases: list[Phase], first_ns: int, last_ns: int) -> list[Phase]:
    kept, end_ns, kept_end_ns = [], 0, 0
    for name, wait_ns, length_ns in phases:
        start_ns = end_ns + wait_ns
        end_ns = start_ns + length_ns
        if name != "other" and start_ns <= last_ns and end_ns >= first_ns:
            kept.append((name, start_ns - kept_end_ns, length_ns))
            kept_end_ns = end_ns
    return kept[:MAX_PHASES]


def pack(path: Path) -> None:
    metadata = json.loads(parquet.read_metadata(path).metadata[KEY])
    table = parquet.read_table(path).replace_schema_metadata(None)
    table = table.select([name for name in table.column_names if table[name].drop_null()])
    burst = [name for name in table.column_names if name.startswith("hw_")]
    for name in burst:
        if name.endswith("_pct") and name != "hw_xu_pct":
            pct = table[name].to_numpy()
            rounded = numpy.where(pct < WHOLE_FROM_PCT, pct, pct.round())
            column = pyarrow.array(rounded, from_pandas=True)
            table = table.set_column(table.column_names.index(name), name, column)
    times = table.filter(table["hw_sm_active_pct"].is_valid())["timestamp"]
    phases = metadata["phases"] if metadata["label"] == "training" else []
    metadata["phases"] = phases_within(phases, 1000 * times[0].value, 1000 * times[-1].value)
    plain = [*burst, "timestamp"]
    write(path, table, metadata, [name for name in table.column_names if name not in plain])


def write(
    path: Path,
    table: Any,
    metadata: object,
    with_dictionary: list[str],
    by_byte: Iterable[str] = (),
) -> None:
    """Columns `by_byte` are stored a byte of each value at a time, which suits rounded counts."""
    partial = path.with_suffix(".partial")
    with parquet.ParquetWriter(
        partial,
        table.schema,
        compression="zstd",
        compression_level=19,
        use_dictionary=with_dictionary,
        column_encoding={"timestamp": "DELTA_BINARY_PACKED"}
        | dict.fromkeys(by_byte, "BYTE_STREAM_SPLIT"),
        write_statistics=False,
        store_schema=False,
    ) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({KEY: json.dumps(metadata, separators=(",", ":"))})
    partial.replace(path)


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def pack_folder(description: str, pack_file: Callable[[Path], None]) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    ledger = folder / "ledger.jsonl"
    for path in sorted(folder.glob("*.parquet")):
        before, lines = sha256(path), ledger.read_text()
        if before not in lines:
            parser.error(f"{path} is not as its ledger says")
        pack_file(path)
        ledger.write_text(lines.replace(before, sha256(path)))


if __name__ == "__main__":
    pack_folder(__doc__, pack)
