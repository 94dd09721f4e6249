"""How closely our recordings agree with a log that `nvidia-smi dmon` wrote at the same time.

Write the log with: nvidia-smi dmon -s pucmt -o DT --gpm-metrics 2,3,4,5,10,11,12,13

dmon stamps a row with a whole second, somewhere within which it read the card. A reading of the
moment is paired with our median over that second. A GPM rate covers a second and is printed a row
late (that lag fits best in two separate sets of H200 runs), so it is paired with our mean over the
second that starts 1.5 s before the stamp. dmon's PCIe figures cover only 20 ms, so they agree with
a longer average only where the traffic is even.
"""

import argparse
import sys
from pathlib import Path

import pandas as pd

MOMENTS = {
    "sm": "gpu_utilization_pct",
    "mem": "mem_utilization_pct",
    "fb": "mem_used_mb",
    "pwr": "power_draw_w",
    "gtemp": "temperature_c",
    "pclk": "sm_clock_mhz",
    "mclk": "mem_clock_mhz",
    "enc": "encoder_util_pct",
    "dec": "decoder_util_pct",
    "txpci": "pcie_tx_mbps",
    "rxpci": "pcie_rx_mbps",
}
RATES = {
    "smutil": "sm_active_pct",
    "smocc": "sm_occupancy_pct",
    "mmaact": "tensor_active_pct",
    "dram": "dram_active_pct",
    "fp64": "fp64_active_pct",
    "fp32": "fp32_active_pct",
    "fp16": "fp16_active_pct",
    "intutil": "int_active_pct",
}
SIGNALS = MOMENTS | RATES
GPM_LAG_S = 1.5


def unix_seconds(times: pd.Series) -> pd.Series:
    return (times - pd.Timestamp(0, tz="UTC")) // pd.Timedelta(seconds=1)


def read_dmon(path: Path, timezone: str) -> pd.DataFrame:
    """The log under our column names, indexed by GPU and second."""
    lines = path.read_text().splitlines()
    names = next((line[1:].split() for line in lines if line.startswith("#Date")), None)
    if names is None:
        sys.exit(f"{path}: no header with a date. Run dmon with -o DT.")
    rows = [line.split() for line in lines if not line.startswith("#")]
    table = pd.DataFrame([row for row in rows if len(row) == len(names)], columns=names)
    times = pd.to_datetime(table["Date"] + table["Time"], format="%Y%m%d%H:%M:%S")
    keys = [table["gpu"].astype(int), unix_seconds(times.dt.tz_localize(timezone))]
    values = table.filter(SIGNALS).apply(pd.to_numeric, errors="coerce").rename(columns=SIGNALS)
    return values.groupby(keys).first().rename_axis(["gpu", "second"])


def read_recording(path: Path) -> pd.DataFrame:
    """A recording, reduced to the seconds that dmon would report."""
    table = pd.read_parquet(path)
    gpus, times = table["gpu_index"].astype(int), table["timestamp"]
    moments = table.filter(MOMENTS.values()).groupby([gpus, unix_seconds(times)]).median()
    later = unix_seconds(times + pd.Timedelta(seconds=GPM_LAG_S))
    rates = table.filter(RATES.values()).groupby([gpus, later]).mean()
    return pd.concat([moments, rates], axis=1).rename_axis(["gpu", "second"])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dmon", type=Path, help="dmon's log")
    parser.add_argument("recordings", type=Path, help="a folder of Parquet recordings")
    parser.add_argument("--timezone", default="UTC", help="that of the machine that ran dmon")
    options = parser.parse_args()
    paths = sorted(options.recordings.glob("*.parquet"))
    if not paths:
        sys.exit(f"{options.recordings} holds no Parquet file.")
    dmon = read_dmon(options.dmon, options.timezone)
    ours = pd.concat(map(read_recording, paths)).groupby(level=["gpu", "second"]).mean()
    if dmon.index.intersection(ours.index).empty:
        sys.exit("The log and the recordings share no second. Check --timezone.")
    print("| Signal | Paired seconds | Median absolute difference | Correlation |")
    print("|---|--:|--:|--:|")
    for signal in SIGNALS.values():
        if signal not in dmon or signal not in ours:
            continue
        pairs = pd.DataFrame({"dmon": dmon[signal], "ours": ours[signal]}).dropna()
        difference = (pairs["dmon"] - pairs["ours"]).abs().median()
        varies = pairs.nunique().min() > 1
        correlation = f"{pairs['dmon'].corr(pairs['ours']):.3f}" if varies else "constant"
        print(f"| `{signal}` | {len(pairs)} | {difference:.2f} | {correlation} |")


if __name__ == "__main__":
    main()
