"""The baseline: the deep-embedding script that a Python user would write.

It needs PyTorch and transformers, runs in an environment of its own, and imports no nearpix.

    baseline_script.py embed OUT.npz < paths      prints the seconds taken, start-up aside
    baseline_script.py query VECTORS.npz IMAGE    prints the ten nearest paths
"""

import sys
import time
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel

MODEL = "facebook/dinov2-small"
BATCH = 16


def main(task: str, file: str, *images: str) -> None:
    processor = AutoImageProcessor.from_pretrained(MODEL)  # Short side 256, centre crop 224.
    model = AutoModel.from_pretrained(MODEL).eval()

    def embed(paths: list[str]) -> Any:
        pictures = [Image.open(path).convert("RGB") for path in paths]
        with torch.inference_mode():
            output = model(**processor(images=pictures, return_tensors="pt"))
        return torch.nn.functional.normalize(output.pooler_output).numpy()

    if task == "embed":
        paths, start = sys.stdin.read().splitlines(), time.perf_counter()
        vectors = [embed(paths[at : at + BATCH]) for at in range(0, len(paths), BATCH)]
        np.savez(file, path=paths, vector=np.concatenate(vectors))
        print(time.perf_counter() - start)
    else:
        archive = np.load(file)
        print(
            *archive["path"][np.argsort(-archive["vector"] @ embed(list(images))[0])[:10]], sep="\n"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
