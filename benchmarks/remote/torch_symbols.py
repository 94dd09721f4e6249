"""Checks under `remote run` that gpuwarden's library has every CUDA symbol that PyTorch imports.

One that went to NVIDIA's own library would be given handles that mean nothing there.
"""

import ctypes
import importlib.util
import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

OURS = re.compile(r"_*(cuda|cublasLt|cublas|cudnn|cu)(?!File)[A-Z]\w*")


def imports(package: str) -> set[str]:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        sys.exit(f"{package} is not installed")
    libraries = map(str, Path(spec.origin).parent.rglob("*.so"))
    command = ["nm", "--dynamic", "--undefined-only", *libraries]
    listing = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return set(re.findall(r" U (\w+)", listing))


def main() -> None:
    driver = ctypes.CDLL(os.environ["GPUWARDEN_REMOTE_SOCKETS"] + "/libcuda.so.1")
    found = filter(None, map(OURS.fullmatch, imports("torch") | imports("torchvision")))
    names = {match[0]: match[1] for match in found}
    missing = sorted(name for name in names if not hasattr(driver, name))
    counts = Counter(names.values())
    passed = len(counts) == 5 and not missing
    print(json.dumps({"imports": counts, "missing": missing, "passed": passed}))


if __name__ == "__main__":
    main()
