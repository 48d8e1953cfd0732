"""The peer baseline: what rclip does to index and to search, and nothing besides.

It runs a ViT-B/32 at 256 pixels in float32 ONNX Runtime, in batches of eight and on every core,
while threads hash and decode the next files. Vectors go to SQLite. It imports no nearpix.

    peer_script.py index MODEL DATABASE FOLDER
    peer_script.py image MODEL DATABASE IMAGE    prints the ten nearest paths
    peer_script.py words MODEL DATABASE TEXT     the same, but spared the tokenizer
"""

import hashlib
import os
import sqlite3
import sys
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

SIDE, BATCH, BATCHES_AHEAD, TEXT_LENGTH = 256, 8, 3, 77


def session(model: str) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def pixels(path: Path) -> Any:
    image = Image.open(path).convert("RGB")
    scale = SIDE / min(image.size)
    width, height = (max(SIDE, round(side * scale)) for side in image.size)
    left, top = (width - SIDE) // 2, (height - SIDE) // 2
    square = image.resize((width, height)).crop((left, top, left + SIDE, top + SIDE))
    return (np.asarray(square, np.float32).transpose(2, 0, 1) - 115) / 69


def loaded(path: Path) -> tuple[str, str, Any]:
    return str(path), hashlib.sha256(path.read_bytes()).hexdigest(), pixels(path)


def index(model: str, db: sqlite3.Connection, folder: str) -> None:
    db.execute("CREATE TABLE images (path TEXT, hash TEXT, vector BLOB)")
    paths = deque(Path(folder).rglob("*.jpg"))
    ahead: deque[Future[tuple[str, str, Any]]] = deque()
    network = session(model)
    with ThreadPoolExecutor(os.cpu_count()) as loaders, db:
        while paths or ahead:
            while paths and len(ahead) < (BATCHES_AHEAD + 1) * BATCH:
                ahead.append(loaders.submit(loaded, paths.popleft()))
            batch = [ahead.popleft().result() for _ in range(min(BATCH, len(ahead)))]
            names, hashes, arrays = zip(*batch, strict=True)
            (vectors,) = network.run(None, {"input": np.stack(arrays)})
            rows = zip(names, hashes, map(bytes, vectors), strict=True)
            db.executemany("INSERT INTO images VALUES (?, ?, ?)", rows)


def main(task: str, model: str, database: str, given: str) -> None:
    db = sqlite3.connect(database)
    if task == "index":
        index(model, db, given)
        return
    tokens = np.frombuffer(given.encode().ljust(TEXT_LENGTH)[:TEXT_LENGTH], np.uint8).astype(int)
    asked = pixels(Path(given)) if task == "image" else tokens
    (vector,) = session(model).run(None, {"input": asked[None]})
    paths, blobs = zip(*db.execute("SELECT path, vector FROM images"), strict=True)
    cosines = np.frombuffer(b"".join(blobs), np.float32).reshape(len(paths), -1) @ vector[0]
    print(*(paths[row] for row in np.argsort(-cosines)[:10]), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
