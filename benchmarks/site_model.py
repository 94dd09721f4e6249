"""How well a site's model names work from logs alone, with each run held out in turn.

A table of labelled logs stands for the site. Their licences are left out, so that they count as the
site's own. The models are only scored, and none is kept.
"""

import argparse
import csv
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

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
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as site:
        link_site(options.table, Path(site))
        command = [options.gpuwarden, "lab", "evaluate", "--json", site, *SPARES]
        report = json.loads(subprocess.check_output(command))
    verdicts = [own for own in report["verdicts"] if own["source"].startswith(site)]
    work = [own for own in verdicts if own["view"] == "recorded" and own["truth"] in CLASSES]
    splits = {"runs_held_out": "run", "families_held_out": "family"}
    scores = {key: score([v for v in work if v["split"] == split]) for key, split in splits.items()}
    print(json.dumps(scores, indent=2))


if __name__ == "__main__":
    main()
