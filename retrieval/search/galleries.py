"""The galleries that one process has open, each kept for as long as its snapshot is current."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from nearpix.index import locks
from nearpix.index.catalogue import Catalogue
from nearpix.index.errors import NearpixError
from nearpix.retrieval import folders
from nearpix.retrieval.description import settings_of
from nearpix.retrieval.measures import spaces
from nearpix.retrieval.measures.comparison import Comparison
from nearpix.retrieval.measures.spaces import SPACES, Space
from nearpix.retrieval.search.caches import KEYPOINTS, Caches
from nearpix.retrieval.search.gallery import Gallery
from nearpix.retrieval.search.queries import Options
from nearpix.retrieval.search.snapshots import Origin, VectorSnapshot
from nearpix.retrieval.search.stored import IndexGallery, StoredImages
from nearpix.retrieval.settings import Settings

if TYPE_CHECKING:
    from nearpix.retrieval.matching.inverted_file import InvertedFile


class Galleries:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue, self.caches = catalogue, Caches(catalogue)
        self._open: dict[Space, tuple[str, IndexGallery]] = {}
        self._inverted_file: InvertedFile | None = None

    def current(self, space: Space | None = None, *, joined: bool = True) -> IndexGallery:
        """The gallery in a space, or by default in the best one that holds every image.

        The vectors of learned probes are joined with those of words wherever every image has both,
        unless `joined` is False.
        """
        settings = self.settings()
        if space is not None and not space.encoders <= set(settings.encoders):
            raise self._lacks(space)
        choices = spaces.defaults(settings)
        if space is not None:
            choices = choices[:-1] if joined and space is spaces.LEARNED else [space]
        for choice in choices:
            if not (lacking := (gallery := self._current(choice)).snapshot.origin.lacking):
                return gallery
        name = choice.own.name if choice.own else choice.name
        lack = "words" if "words" in choice.descriptors else f"{name} probes"
        reason = f"they lack {lack} until an ingest reads them"
        if choice.own and choice.own.kind == "vectors":
            reason = f"{name} has no vectors for them"
        logging.getLogger("nearpix").warning(
            "%s files are left out, as %s.", f"{lacking:,}", reason
        )
        return gallery

    def comparison(self, options: Options) -> Comparison:
        """How images are compared here under these options."""
        # A wrong name is reported before a missing index.
        own = self.settings().own if options.probes and self.catalogue.exists() else ()
        comparison = options.comparison(own=own)
        needs_model = options.probes is None and comparison.probes.needs_model
        if needs_model and self.current().space is spaces.CLASSIC:
            return options.comparison(spaces.CLASSIC.name)
        return comparison

    def inverted_file(self) -> "InvertedFile":
        """That of the keypoints, which is brought up to date only when it is needed."""
        from nearpix.retrieval.matching.inverted_file import InvertedFile

        held = self._inverted_file
        if held is None or Origin.read(held.arrays).stamp != self.catalogue.stamp():
            held = self._inverted_file = InvertedFile(self.caches.current(KEYPOINTS))
        return held

    def settings(self) -> Settings:
        """The index's. A current snapshot has them too, which spares a query the catalogue."""
        stamp = self.catalogue.stamp()
        for _, gallery in list(self._open.values()):
            if gallery.snapshot.origin.stamp == stamp:
                return gallery.source.settings
        for origin in map(Origin.read, filter(None, map(self.caches.published, SPACES))):
            if origin.stamp == stamp or locks.is_being_written(self.catalogue.folder):
                return Settings.stored(origin.settings).kept_in(self.catalogue.folder)
        return settings_of(self.catalogue.header()).kept_in(self.catalogue.folder)

    def distrust(self, damaged: Path) -> None:
        """Use no snapshot again that has this file."""
        self.caches.damaged.add(damaged.name)
        self._open, self._inverted_file = {}, None

    def _lacks(self, space: Space) -> NearpixError:
        words = "words" in space.descriptors
        options = ["--words"] if words else ["--probes", "learned"]
        command = folders.command(self.catalogue.folder, "ingest", *options)
        lack = (
            "has no words" if words else "was made with --probes classic and has no learned probes"
        )
        return NearpixError(f"this index {lack}; add them with: {command}")

    def _current(self, space: Space) -> IndexGallery:
        state = f"{self.catalogue.stamp()} {self.caches.stamp(space.name)}"
        known_state, gallery = self._open.get(space, ("", None))
        if gallery is None or known_state != state:
            arrays = self.caches.current(space.name)
            origin = Origin.read(arrays)
            if gallery is None or gallery.snapshot.origin != origin:
                gallery = Gallery(StoredImages(self.catalogue, VectorSnapshot(arrays)), space)
            # A snapshot that lags behind a running ingest must be asked for again.
            self._open[space] = state if origin.stamp == self.catalogue.stamp() else "", gallery
        return gallery
