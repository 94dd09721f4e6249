"""How well a site's model names work from logs alone, with each run held out in turn.

A table of labelled logs stands for the site. Their licences are left out, so that they count as the
site's own. The models are only scored, and none is kept.

Published logs seldom repeat a workload, as a site does. With `--halves`, the first two quarters of
each log stand for two earlier runs, and the model judges the second half. That flatters it, since
two runs differ more than the halves of one. It needs pandas and pyarrow.
"""

import argparse
import csv
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import pandas

CLASSES = {"training", "inference", "hpc", "mining", "rendering"}
CORPUS = Path(__file__).parent.parent / "corpus"
SPARES = [CORPUS / f"{run}.parquet" for run in ("nbody_fp64", "sha256d", "gemm_burn_bf16")]
"""What `lab train` adds to a site that has too little work other than ML."""


def link_site(table: Path, site: Path) -> None:
    with table.open() as rows, (site / "index.csv").open("w") as index:
        out = csv.writer(index)
        out.writerow(["file", "class", "family"])
        for number, row in enumerate(csv.DictReader(rows)):
            name = f"{number}-{Path(row['file']).name}"
            (site / name).symlink_to((table.parent / row["file"]).resolve())
            out.writerow([name, row["class"], row.get("family") or row["repo"]])


def judge_halves(gpuwarden: str, site: Path) -> list[Any]:
    def run(*arguments: str | Path) -> bytes:
        return subprocess.run([gpuwarden, *arguments], check=True, capture_output=True).stdout

    earlier, later, truths = site / "earlier", site / "later", dict[str, str]()
    for folder in (earlier, later):
        folder.mkdir()
    index = pandas.read_csv(site / "index.csv")
    labels = []
    for number, log in index[index["class"].isin(CLASSES)].iterrows():
        run("convert", site / log.file, "--out", site / f"{number}.parquet")
        rows = pandas.read_parquet(site / f"{number}.parquet")
        rows = rows[rows.gpu_index.isna() | (rows.gpu_index == rows.gpu_index.min())]
        quarter = pandas.cut(rows.timestamp, 4, labels=False)
        for part in (0, 1):
            rows[quarter == part].to_parquet(earlier / f"{number}-{part}.parquet")
            labels.append({**log, "file": f"{number}-{part}.parquet"})
        rows[quarter > 1].to_parquet(later / f"{number}.parquet")
        truths[f"{number}.parquet"] = log["class"]
    pandas.DataFrame(labels).to_csv(earlier / "index.csv", index=False)
    run("lab", "train", earlier, "--out", site / "site.model")
    gpus = json.loads(run("classify", later, "--model", site / "site.model", "--json"))["gpus"]
    return [gpu | {"truth": truths[Path(gpu["source"]).name]} for gpu in gpus]


def score(verdicts: list[Any]) -> dict[str, str]:
    named = [own for own in verdicts if own["class"] in CLASSES]
    training = [own for own in verdicts if own["truth"] == "training"]
    rest = [own for own in verdicts if own["truth"] != "training"]

    def share(part: list[bool]) -> str:
        return f"{sum(part)} of {len(part)}"

    return {
        "named": f"{len(named)} of {len(verdicts)}",
        "right": share([own["class"] == own["truth"] for own in named]),
        "training_found": share([own["class"] == "training" for own in training]),
        "others_called_training": share([own["class"] == "training" for own in rest]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuwarden", default="gpuwarden")
    parser.add_argument("table", type=Path, help="a CSV with file, class, and family or repo")
    parser.add_argument("--halves", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as site:
        link_site(options.table, Path(site))
        if options.halves:
            print(json.dumps(score(judge_halves(options.gpuwarden, Path(site))), indent=2))
            return
        command = [options.gpuwarden, "lab", "evaluate", "--json", site, *SPARES]
        report = json.loads(subprocess.check_output(command))
    verdicts = [own for own in report["verdicts"] if own["source"].startswith(site)]
    work = [own for own in verdicts if own["view"] == "recorded" and own["truth"] in CLASSES]
    splits = {"runs_held_out": "run", "families_held_out": "family"}
    scores = {key: score([v for v in work if v["split"] == split]) for key, split in splits.items()}
    print(json.dumps(scores, indent=2))


if __name__ == "__main__":
    main()
