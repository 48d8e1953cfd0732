"""The model's published weights. This download is the only use of the network."""

import hashlib
import logging
import os
from pathlib import Path

from safetensors.numpy import load

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.retrieval.encoders.models import DINOV2

FILE = "model.safetensors"
REMEDY = f"set NEARPIX_MODEL to a folder that holds its {FILE}, or use --probes classic"


def fetch() -> dict[str, Array]:
    try:
        folder = os.environ.get("NEARPIX_MODEL")
        path = Path(folder, FILE) if folder else _download()
        data = path.read_bytes()
    except Exception as error:  # The hub passes on its HTTP client's errors, of many kinds.
        cause = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise NearpixError(
            f"cannot fetch the model {DINOV2.repository} ({cause}); {REMEDY}"
        ) from error
    if hashlib.sha256(data).hexdigest() != DINOV2.sha256:
        raise NearpixError(f"{path} is not the published {DINOV2.repository}; {REMEDY}")
    return load(data)


def _download() -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    return Path(hf_hub_download(DINOV2.repository, FILE, revision=DINOV2.revision, token=False))
