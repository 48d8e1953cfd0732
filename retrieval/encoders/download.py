"""Downloading from the Hugging Face Hub, which is nearpix's only use of the network.

Files are kept in the hub's own cache, where other programs share them. The hub's `hf_hub_download`
throws away what it has when it is interrupted, so its lower-level `http_get` is used here.
"""

import errno
import logging
import os
import socket
from http.client import responses
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from nearpix.index.errors import NearpixError
from nearpix.retrieval.encoders.models import Encoder, PublishedFile


class DownloadError(NearpixError):
    """A download failed. The message is the cause alone, for the caller to add a remedy to."""


def download(encoder: Encoder, file: PublishedFile) -> Path:
    """A file of the encoder's repository, checked against its hash, in the hub's cache.

    It is downloaded unless the cache has it undamaged. What an interrupted download got is kept,
    and the next one goes on from there. A terminal shows a progress bar.
    """
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import constants, hf_hub_url
    from huggingface_hub.file_download import repo_folder_name
    from huggingface_hub.utils import WeakFileLock  # type: ignore[attr-defined]

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    folder = repo_folder_name(repo_id=encoder.repository, repo_type="model")
    path = Path(constants.HF_HUB_CACHE, folder, "snapshots", encoder.revision, file.name)
    if _is_cached(file, path):
        return path
    if constants.HF_HUB_OFFLINE:
        raise DownloadError("offline mode is on: HF_HUB_OFFLINE is set")
    url = hf_hub_url(encoder.repository, file.name, revision=encoder.revision)
    partial = Path(constants.HF_HUB_CACHE, folder, f"{file.sha256[:16]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with WeakFileLock(partial.with_suffix(".lock")):
            if not _is_cached(file, path):
                _complete(partial, url, file, encoder.repository)
                partial.replace(path)
    except DownloadError:
        raise
    except Exception as error:  # The hub passes on its HTTP client's errors, of many kinds.
        cause = _cause(error, constants.ENDPOINT, constants.HF_HUB_CACHE)
        if os.path.exists(partial) and partial.stat().st_size:
            cause += "; the next try will go on from where this one stopped"
        raise DownloadError(cause) from error
    return path


def _is_cached(file: PublishedFile, path: Path) -> bool:
    return os.path.exists(path) and file.is_at(path)


def _complete(partial: Path, url: str, file: PublishedFile, repository: str) -> None:
    """Add to `partial` what it lacks of `file`, which is at `url`."""
    from huggingface_hub.file_download import http_get
    from rich.filesize import decimal

    with partial.open("ab") as sink:
        had = sink.tell()
        if had < file.size:
            rest = f", of which {decimal(file.size - had)} is left" if had else ""
            logging.getLogger("nearpix").info(
                "Downloading %s of %s: %s%s.", file.name, repository, decimal(file.size), rest
            )
            # A range counts the file's own bytes only if they are not compressed on the way.
            headers = {"Accept-Encoding": "identity"}
            http_get(url, sink, resume_size=had, headers=headers, displayed_filename=file.name)
    if not file.is_at(partial):
        partial.unlink()
        if not had:
            raise DownloadError(f"what {_host(url)} sent is not the published {file.name}")
        _complete(partial, url, file, repository)  # The fault may be in the part that was kept.


def _cause(outermost: BaseException, endpoint: str, cache: str) -> str:
    """Why a download failed. The hub wraps most causes in the same advice, so look inside."""
    hub, proxy = _host(endpoint), _proxy(endpoint)
    peer = f"the proxy {proxy}" if proxy else hub
    chain = [outermost]
    while (inner := chain[-1].__cause__ or chain[-1].__context__) and inner not in chain:
        chain.append(inner)
    for error in chain:
        match error:
            case Exception(response=response) if response is not None:  # type: ignore[misc]
                status = response.status_code
                return f"{hub} answered HTTP {status} {responses.get(status, '')}".strip()
            case socket.gaierror():
                return f"DNS cannot find {peer}: {error.strerror}"
            case ConnectionRefusedError():
                return f"{peer} refused the connection"
            case TimeoutError():
                return f"{peer} did not answer in time"
            case OSError(errno=errno.ENOSPC | errno.EDQUOT):
                return f"the disk that holds {cache} is full; HF_HOME chooses another"
            case OSError(filename=str() | Path()):
                return f"cannot write to {cache}: {error.strerror}; HF_HOME chooses another folder"
    sentence = str(chain[-1]).strip().partition("\n")[0].partition(". ")[0]
    return f"downloading from {peer}: {sentence or type(chain[-1]).__name__}"


def _proxy(endpoint: str) -> str | None:
    """The proxy through which `endpoint` is reached, if any."""
    proxies = getproxies()
    proxy = proxies.get(urlsplit(endpoint).scheme) or proxies.get("all")
    return _host(proxy) if proxy and not proxy_bypass(_host(endpoint)) else None


def _host(address: str) -> str:
    """The host and port alone: an address may also hold a password."""
    return address.rpartition("://")[2].rpartition("@")[2].partition("/")[0]
