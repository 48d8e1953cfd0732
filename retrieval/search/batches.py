"""Many queries at once: their images are described on every core, and their filters shared."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import fields

from nearpix.retrieval.search import answering, filters
from nearpix.retrieval.search.answering import Prepared
from nearpix.retrieval.search.filters import Mask
from nearpix.retrieval.search.galleries import Galleries
from nearpix.retrieval.search.queries import Filter, Query
from nearpix.retrieval.search.stored import StoredImages

# A prepared query holds its picture, so only this many for each thread wait to be ranked.
_AHEAD = 2
_limiting = threading.Lock()


def prepared(galleries: Galleries, queries: Iterable[Query]) -> Iterator[Prepared]:
    """`answering.prepare` of each query, in order.

    The caller ranks them one by one. So a large archive turns from scans to its graph at the same
    query as in a loop, and the results are the same.
    """
    from loky import cpu_count

    masks: dict[tuple[StoredImages, str], Mask] = {}

    def mask(images: StoredImages, wanted: Filter) -> Mask:
        key = images, repr([getattr(wanted, one.name) for one in fields(Filter)])
        if key not in masks:
            masks[key] = filters.mask(images, wanted)
        return masks[key]

    queries, cores = iter(queries), cpu_count()
    if (first := next(queries, None)) is None:
        return
    yield answering.prepare(galleries, first, mask)  # Alone, so that each model is loaded once.
    waiting: deque[Future[Prepared]] = deque()
    with _one_blas_thread(), ThreadPoolExecutor(cores) as threads:
        for query in queries:
            waiting.append(threads.submit(answering.prepare, galleries, query, mask))
            if len(waiting) > _AHEAD * cores:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """After each product, BLAS's other threads would spin on the cores that the models need.

    The limit is the whole process's. Two batches that both set it could not both put it back.
    """
    from threadpoolctl import threadpool_limits

    with ExitStack() as undo:
        if _limiting.acquire(blocking=False):
            undo.callback(_limiting.release)
            undo.enter_context(threadpool_limits(1, "blas"))
        yield
