"""From a `Query` to its answer in an index: which gallery, which examples, and which steps."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from nearpix.retrieval.measures import spaces
from nearpix.retrieval.measures.comparison import Comparison
from nearpix.retrieval.search import absence, filters, ranking
from nearpix.retrieval.search.examples import Identified, identify
from nearpix.retrieval.search.galleries import Galleries
from nearpix.retrieval.search.queries import Options, Query
from nearpix.retrieval.search.results import Ranking
from nearpix.retrieval.search.stored import IndexGallery, StoredImages
from nearpix.retrieval.search.words import Words


class Answer:
    """A query, with its images described and its words read, ready to be ranked to any depth."""

    def __init__(self, galleries: Galleries, query: Query) -> None:
        if query.has_words:
            comparison = query.comparison()
            gallery: IndexGallery = galleries.current(spaces.JOINED)
        else:
            comparison = galleries.comparison(query)
            gallery = galleries.current(comparison.probes.space)
        images = self.images = gallery.source
        good = [identify(images, query.image, query.box)] if query.image is not None else []
        good += [identify(images, image) for image in query.also]
        if query.text is not None and query.context is None:
            # Context draws like subjects together, and blurs the very details that words ask for.
            query = replace(query, context=False)
        verify = None
        if good and uses_geometry(query, comparison):
            verify = verifier(galleries, images, good[0])
        if good and good[0].example.row is None and comparison.probes.space:
            _describe_at_once(good[0], gallery.space.descriptors + ("keypoints",) * bool(verify))
        mask, words = filters.mask(images, query), None
        self._query, self._fits = query, None
        if query.has_words and len(gallery.snapshot):
            words = Words.scan(gallery.snapshot, query.text, query.unwanted)
        if words is not None and query.text is not None:
            searched = words.cosines if mask.rows is None else words.cosines[mask.rows]
            self._fits = absence.fits(query.text, searched)
        self._rank = partial(
            ranking.rank,
            gallery,
            comparison,
            good=[one.example for one in good],
            bad=[identify(images, image).example for image in query.unlike],
            mask=mask,
            words=words,
            verify=verify,
        )

    def best(self, top: int) -> Ranking:
        return replace(self._rank(options=replace(self._query, top=top)), fits=self._fits)


def _describe_at_once(image: Identified, descriptors: tuple[str, ...]) -> None:
    """Each model runs on one core, and neither they nor OpenCV hold Python's lock."""
    with ThreadPoolExecutor(len(descriptors)) as threads:
        list(threads.map(image.example.read, descriptors))


def uses_geometry(options: Options, comparison: Comparison) -> bool:
    """Unless told, only the default ranking does: words ask for something else than the image."""
    if options.geometry is not None:
        return options.geometry
    if options.measure is not None or (isinstance(options, Query) and options.has_words):
        return False
    return comparison.probes.space is not None


def verifier(galleries: Galleries, images: StoredImages, query: Identified) -> ranking.Verify:
    """What finds, among `images`, those that show the same object as `query`."""
    from nearpix.retrieval.search import verified

    return partial(verified.matches, images, galleries.inverted_file(), query)
