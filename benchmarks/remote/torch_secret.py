"""A transformer that reads texts of a secret length on a schedule. Each trial is a line of JSON.

Every text is padded to one size before it is uploaded, and every result has one size, so the secret
shows only in the work that the GPU does.
"""

import argparse
import json
import random
import time

import torch
from torch import nn

LENGTHS = [1024, 2048, 3072, 4096]
WIDTH = 1024
VOCABULARY = 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, required=True)
    parser.add_argument("--slot-ms", type=int, required=True)
    parser.add_argument("--seed", type=int, required=True)
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    with torch.device("cuda"):
        layer = nn.TransformerEncoderLayer(WIDTH, 8, 4 * WIDTH, batch_first=True)
        model = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), layer).eval()
    text = torch.randint(VOCABULARY, (1, max(LENGTHS)))

    def read(length: int) -> None:
        model(text.cuda()[:, :length]).mean(1).cpu()

    for length in 3 * LENGTHS:
        read(length)
    slot_ns, trials = options.slot_ms * 10**6, []
    for secret in random.Random(options.seed).choices(range(len(LENGTHS)), k=options.trials):
        start_ns = (time.time_ns() // slot_ns + 1) * slot_ns
        time.sleep(max(0, start_ns - time.time_ns()) / 1e9)
        read(LENGTHS[secret])
        trials.append({"class": secret, "start_ns": start_ns})
    print("\n".join(map(json.dumps, trials)))


if __name__ == "__main__":
    main()
