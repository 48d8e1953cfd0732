"""The web API at 100,000 images: one search's time, and eight clients during an ingest."""

import http.client
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import typer

from nearpix.eval.benchmarks import baseline, race, synthetic
from nearpix.eval.benchmarks.timing import NEARPIX, markdown, seconds

CLIENTS, SECONDS = 8, 60


def main(photos: Path, count: int = 100_000) -> None:
    mixer = synthetic.Mixer(photos)
    with tempfile.TemporaryDirectory() as scratch:
        embedding = baseline.embed(mixer.queries[:48], Path(scratch, "vectors.npz")) / 48
        archive = mixer.archive(Path(scratch), count)
        archive.ingest()
        synthetic.write_crops(photos, Path(scratch, "photos/new"), 1500)
        with race.serving(archive.folder) as (server, address):
            link = http.client.HTTPConnection(address)
            times = [
                seconds(partial(_get, link, f"/api/search?image={1 + i * 97 % count}"))
                for i in range(300)
            ]
            with (
                subprocess.Popen(
                    [NEARPIX, "ingest", "--index", archive.folder], stdout=subprocess.DEVNULL
                ) as ingest,
                ThreadPoolExecutor(CLIENTS) as pool,
            ):
                clients, memory = pool.map(partial(_client, address, count), range(CLIENTS)), []
                for _ in range(6):
                    time.sleep(SECONDS / 6)
                    size = server.memory_info()
                    memory.append(f"{(size.rss - getattr(size, 'shared', 0)) / 1e6:.0f}")
                statuses, overlapped = np.concatenate(list(clients)), ingest.poll() is None
    search = statistics.median(times)
    rows = [
        ["the baseline embeds one image, ms", f"{1000 * embedding:.0f}"],
        [f"a search for 50 of {count:,} through the API, ms", f"{1000 * search:.1f}"],
        [
            f"requests from {CLIENTS} clients in {SECONDS} s, and errors",
            f"{len(statuses):,}, {(statuses != 200).sum()}",
        ],
        ["the server's MB, every 10 s", " ".join(memory)],
        ["the ingest ran throughout, and its exit code", f"{overlapped}, {ingest.returncode}"],
    ]
    markdown(["serve", ""], rows)


def _get(link: http.client.HTTPConnection, path: str) -> int:
    link.request("GET", path, headers=race.AUTHORISED)
    with link.getresponse() as reply:
        reply.read()
        return reply.status


def _client(address: str, count: int, seed: int) -> list[int]:
    """Searches, and fetches a thumbnail, which needs the catalogue that the ingest writes."""
    link, random, statuses = http.client.HTTPConnection(address), np.random.default_rng(seed), []
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        image = random.integers(1, count + 1)
        statuses += [
            _get(link, f"/api/search?image={image}"),
            _get(link, f"/api/images/{image}/thumbnail"),
        ]
    return statuses


if __name__ == "__main__":
    typer.run(main)
