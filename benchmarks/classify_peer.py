"""The job of `gpuwarden classify` in pandas and scikit-learn, for classify_speed.py to time."""

import argparse
import json
import pickle
import time
from pathlib import Path

import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier

WINDOW = "30s"
IDLE_PCT = 2
SIGNALS = {
    "utilization.gpu [%]": "busy",
    "utilization.memory [%]": "bandwidth",
    "memory.used [MiB]": "memory",
    "memory.total [MiB]": "capacity",
    "power.draw [W]": "power",
    "power.limit [W]": "limit",
    "clocks.current.sm [MHz]": "clock",
}


def read(log: Path) -> pd.DataFrame:
    """Reads only the columns that it needs, with Arrow's parser, the fastest that pandas has."""
    names = {"timestamp": "time", " index": "gpu"} | {f" {k}": v for k, v in SIGNALS.items()}
    rows = pd.read_csv(log, engine="pyarrow", usecols=list(names)).rename(columns=names)
    for name in SIGNALS.values():
        if not pd.api.types.is_numeric_dtype(rows[name]):
            rows[name] = rows[name].astype("string[pyarrow]").str.strip(" %MiBWHz").astype(float)
    # A round of GPUs shares one time, so each time is parsed once.
    codes, times = pd.factorize(rows["time"])
    rows["time"] = pd.to_datetime(times, format="%Y/%m/%d %H:%M:%S.%f").floor(WINDOW)[codes]
    return rows


def features(rows: pd.DataFrame) -> pd.DataFrame:
    """Moments, correlations and ratios, with a row for each window of each GPU."""
    rows["paused"] = rows["busy"] < 10
    rows["power_by_busy"] = rows["power"] * rows["busy"]
    rows["power_by_last"] = rows["power"] * rows.groupby("gpu")["power"].shift()
    windows = rows.groupby(["gpu", "time"])
    mean = windows.mean()
    deviation = windows[["busy", "bandwidth", "memory", "power", "clock"]].std(ddof=0)
    power_noise = deviation["power"] + 0.01 * mean["power"]
    covariance = mean["power_by_busy"] - mean["power"] * mean["busy"]
    power_pct = 100 * mean["power"] / mean["limit"]
    levels = mean[["busy", "bandwidth", "memory", "paused"]]
    spreads = (deviation / (mean[deviation.columns] + 1)).add_suffix("_spread")
    return levels.join(spreads).assign(
        power=power_pct,
        power_skew=windows["power"].skew(),
        power_persistence=(mean["power_by_last"] - mean["power"] ** 2) / power_noise**2,
        power_follows_busy=covariance / power_noise / (deviation["busy"] + 1),
        power_per_busy=power_pct / (mean["busy"] + 10),
        power_per_bandwidth=power_pct / (mean["bandwidth"] + 10),
        bandwidth_per_busy=mean["bandwidth"] / (mean["busy"] + 1),
        memory_share=mean["memory"] / mean["capacity"],
    )


def fit(log: Path, labels: Path, model: Path) -> None:
    """Fits a forest of the same size as ours. `labels` lists each GPU's class, window by window."""
    windows = features(read(log))
    classes = [name for gpu in json.loads(labels.read_text()) for name in gpu]
    forest = ExtraTreesClassifier(100, max_depth=8, n_jobs=-1, random_state=0)
    model.write_bytes(pickle.dumps(forest.fit(windows, classes)))


def classify(log: Path, model: Path) -> None:
    """Prints each GPU's verdict and timeline, and the time that they took after the imports."""
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    forest = pickle.loads(model.read_bytes())
    rows = read(log)
    samples = rows["gpu"].value_counts()
    windows = features(rows)
    working = windows[windows["busy"] > IDLE_PCT]
    votes = pd.DataFrame(forest.predict_proba(working), working.index, forest.classes_)
    votes = votes.reindex(windows.index).fillna({"idle": 1.0}).fillna(0.0)
    gpus = []
    for gpu, own in votes.groupby("gpu"):
        classes = own.droplevel("gpu").idxmax(axis="columns")
        changes = classes[classes != classes.shift()]
        gpus.append(
            {
                "samples": int(samples[gpu]),
                "probabilities": own.mean().to_dict(),
                "segments": list(zip(changes.index.astype(str), changes, strict=True)),
            }
        )
    spent = {"wall_s": time.perf_counter() - wall_s, "cpu_s": time.process_time() - cpu_s}
    print(json.dumps({"gpus": gpus, "after_imports": spent}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--fit", type=Path, metavar="LABELS", help="write the model instead")
    options = parser.parse_args()
    if options.fit:
        fit(options.log, options.fit, options.model)
    else:
        classify(options.log, options.model)


if __name__ == "__main__":
    main()
