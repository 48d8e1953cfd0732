"""Downloading from the Hugging Face Hub, which is nearpix's only use of the network."""

import errno
import logging
import os
import socket
from http.client import responses
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from nearpix.index.errors import NearpixError
from nearpix.retrieval.encoders.models import Encoder


class DownloadError(NearpixError):
    """A download failed. The message is the cause alone, for the caller to add a remedy to."""


def download(encoder: Encoder, name: str, again: bool = False) -> Path:
    """A file of the encoder's repository, in the hub's cache on this machine.

    Args:
        encoder: Gives the repository and its revision.
        name: The file's name there.
        again: Download it even if the cache has it.
    """
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import constants, hf_hub_download

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        path = hf_hub_download(
            encoder.repository, name, revision=encoder.revision, token=False, force_download=again
        )
    except Exception as error:  # The hub passes on its HTTP client's errors, of many kinds.
        cause = _cause(error, constants.ENDPOINT, constants.HF_HUB_CACHE)
        raise DownloadError(cause) from error
    return Path(path)


def _cause(outermost: BaseException, endpoint: str, cache: str) -> str:
    """Why a download failed. The hub wraps most causes in the same advice, so look inside."""
    from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled

    hub, proxy = _host(endpoint), _proxy(endpoint)
    peer = f"the proxy {proxy}" if proxy else hub
    chain = [outermost]
    while (inner := chain[-1].__cause__ or chain[-1].__context__) and inner not in chain:
        chain.append(inner)
    for error in chain:
        match error:
            case OfflineModeIsEnabled():
                return "offline mode is on: HF_HUB_OFFLINE is set"
            case HfHubHTTPError(response=response):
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
