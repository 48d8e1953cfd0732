"""The baseline: the deep-embedding script that a Python user would write.

It needs PyTorch and transformers, runs in an environment of its own, and imports no nearpix.
MODELS is dinov2, or dinov2,siglip2 for the two-model baseline. Each runs as published, in float32.

    baseline_script.py embed MODELS OUT.npz < paths      prints the seconds taken, start-up aside
    baseline_script.py read siglip2 OUT.npz < texts      the same for lines of text
    baseline_script.py image MODELS VECTORS.npz IMAGE    prints the ten nearest paths
    baseline_script.py words siglip2 VECTORS.npz TEXT    the same for words
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

REPOSITORIES = {"dinov2": "facebook/dinov2-small", "siglip2": "google/siglip2-base-patch16-224"}
BATCH = 16

Embed = Callable[[list[Any]], Any]


def image_model(name: str) -> Embed:
    processor = AutoImageProcessor.from_pretrained(REPOSITORIES[name])
    model = AutoModel.from_pretrained(REPOSITORIES[name]).eval()
    tower = getattr(model, "vision_model", model)
    return lambda pictures: unit(tower(**processor(images=pictures, return_tensors="pt")))


def text_model(name: str) -> Embed:
    tokenizer = AutoTokenizer.from_pretrained(REPOSITORIES[name])
    tower = AutoModel.from_pretrained(REPOSITORIES[name]).eval().text_model

    def embed(texts: list[str]) -> Any:
        lowered = [text.lower() for text in texts]
        padded = tokenizer(lowered, padding="max_length", max_length=64, return_tensors="pt")
        return unit(tower(padded["input_ids"]))

    return embed


def unit(output: Any) -> Any:
    return torch.nn.functional.normalize(output.pooler_output).numpy()


def main(task: str, names: str, file: str, *asked: str) -> None:
    of_images = task in ("embed", "image")
    models = {name: (image_model if of_images else text_model)(name) for name in names.split(",")}
    lines, start = list(asked) or sys.stdin.read().splitlines(), time.perf_counter()
    batches: dict[str, list[Any]] = {name: [] for name in models}
    for at in range(0, len(lines), BATCH):
        inputs = [Image.open(s).convert("RGB") if of_images else s for s in lines[at : at + BATCH]]
        for name, embed in models.items():
            batches[name].append(embed(inputs))
    vectors: dict[str, Any] = {name: np.concatenate(some) for name, some in batches.items()}
    if asked:
        archive = np.load(file)
        cosines = sum(archive[name] @ vector[0] for name, vector in vectors.items())
        print(*archive["path"][np.argsort(-cosines)[:10]], sep="\n")
    else:
        np.savez(file, path=lines, **vectors)
        print(time.perf_counter() - start)


if __name__ == "__main__":
    with torch.inference_mode():
        main(*sys.argv[1:])
