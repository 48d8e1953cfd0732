"""From a `Query` to its answer in an index: which gallery, which examples, and which steps."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial

from nearpix.retrieval.encoders import session
from nearpix.retrieval.measures import spaces
from nearpix.retrieval.measures.comparison import Comparison
from nearpix.retrieval.measures.spaces import Space
from nearpix.retrieval.search import absence, filters, ranking, raw_vectors, results
from nearpix.retrieval.search.examples import Identified, identify
from nearpix.retrieval.search.galleries import Galleries
from nearpix.retrieval.search.queries import Filter, Options, Query
from nearpix.retrieval.search.results import Ranking
from nearpix.retrieval.search.stored import StoredImages
from nearpix.retrieval.search.words import Words

Prepared = tuple[StoredImages, Callable[[int], Ranking]]
"""What a query searches, and the function that gives its best so many."""


def prepare(
    galleries: Galleries,
    query: Query,
    mask_of: Callable[[StoredImages, Filter], filters.Mask] = filters.mask,
) -> Prepared:
    """Describe a query's images and read its words. `mask_of` resolves its filter."""
    if query.image is None and query.text is None and query.vector is None:
        images = galleries.current().source
        listed = results.by_date(images.snapshot, filters.passing_files(images, query))
        return images, lambda top: listed.only(slice(top))
    comparison = query.comparison() if query.has_words else galleries.comparison(query)
    vector = None if query.vector is None else raw_vectors.checked(query.vector)
    if vector is not None:
        comparison = raw_vectors.comparison(vector, comparison, query.measure)
    space = spaces.JOINED if query.has_words else comparison.probes.space
    gallery = galleries.current(space, joined=vector is None)
    images, words, fits, verify = gallery.source, None, None, None
    good = [identify(images, query.image, query.box)] if query.image is not None else []
    good += [identify(images, image) for image in query.also]
    bad = [identify(images, image).example for image in query.unlike]
    mask = mask_of(images, query)
    is_new = good and good[0].example.row is None and comparison.probes.space
    with _describing(good[0], gallery.space) if is_new else nullcontext():
        by_image = good and (vector is None or query.image is not None)
        if by_image and uses_geometry(query, comparison):
            verify = verifier(galleries, images, good[0])
    examples = [one.example for one in good]
    if vector is not None:
        examples.insert(int(query.image is not None), raw_vectors.example(vector, gallery))
    if query.has_words and len(gallery.snapshot):
        words = Words.scan(gallery.snapshot, query.text, query.unwanted)
    if words is not None and query.text is not None:
        fits = absence.fits(
            query.text, words.cosines[slice(None) if mask.rows is None else mask.rows]
        )
        # Context draws like subjects together, and blurs the very details that words ask for.
        query = replace(query, context=bool(query.context))

    def best(top: int) -> Ranking:
        options = replace(query, top=top)
        found = ranking.rank(gallery, comparison, options, examples, bad, mask, words, verify)
        return replace(found, fits=fits)

    return images, best


@contextmanager
def _describing(image: Identified, space: Space) -> Iterator[None]:
    """Run each model on a core of its own meanwhile. The last one is the largest, so it leads."""
    with ThreadPoolExecutor(len(space.descriptors)) as threads:
        described = threads.map(image.example.read, reversed(space.descriptors))
        if space.encoders:
            session.library()  # Imports take turns, and the models should wait for no other.
        yield
        list(described)


def uses_geometry(options: Options, comparison: Comparison) -> bool:
    """Unless told, only the default ranking does: words and outlines ask for something else."""
    if options.geometry is not None:
        return options.geometry
    if options.measure is not None or (isinstance(options, Query) and options.has_words):
        return False
    return comparison.probes.space not in (None, spaces.SHAPE)


def verifier(galleries: Galleries, images: StoredImages, query: Identified) -> ranking.Verify:
    """What finds, among `images`, those that show the same object as `query`."""
    from nearpix.retrieval.search import verified

    if query.example.row is None:
        query.example.read("keypoints")  # Now, while any models are still at work on it.
    return partial(verified.matches, images, galleries.inverted_file(), query)
