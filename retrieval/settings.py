"""What decides how an index describes its images."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from nearpix.index.errors import NearpixError, UsageError
from nearpix.retrieval import segmenters
from nearpix.retrieval.encoders.models import DETAILS, DINOV2, SIGLIP2, Encoder
from nearpix.retrieval.encoders.own import OwnModel

PATCH_SIZES = range(4, 65)
_NO_WORDS: dict[str, Any] = {"words": False, "words_sha256": None}


@dataclass(frozen=True)
class Settings:
    """The options of `ingest` that an index keeps, and the models that it has run."""

    probes: str = "learned"
    patch: int = 16
    detail: str = "normal"
    method: str = "volume"
    model: str | None = DINOV2.repository
    model_sha256: str | None = DINOV2.sha256
    words: bool = True
    words_sha256: str | None = SIGLIP2.sha256
    own: tuple[OwnModel, ...] = field(default=(), repr=False)
    """The user's models. They change no other description, and so no cached index's name."""

    @classmethod
    def choose(
        cls,
        probes: str | None = None,
        patch: int | None = None,
        detail: str | None = None,
        method: str | None = None,
        words: bool | None = None,
    ) -> "Settings":
        """The defaults, but for what is given. The arguments are the options of `ingest`."""
        probes = None if probes is None else probes.strip().lower()
        if probes not in (None, "learned", "classic"):
            raise UsageError(
                f"an index stores learned or classic probes, not {probes!r}; "
                "either can be searched with others, by: nearpix query --probes"
            )
        if patch is not None and patch not in PATCH_SIZES:
            raise UsageError(
                f"a patch is {PATCH_SIZES[0]} to {PATCH_SIZES[-1]} pixels, not {patch}"
            )
        if detail not in (None, *DETAILS):
            raise UsageError(f"unknown detail {detail!r}; use one of: {', '.join(DETAILS)}")
        if method is not None:
            segmenters.check_for_index(method)
        if (probes, method) == ("classic", "learned"):
            raise UsageError(
                "--method learned needs the model, which --probes classic does without"
            )
        if probes == "classic" and words:
            raise UsageError("--words needs a model, which --probes classic does without")
        chosen = cls(
            probes or cls.probes, patch or cls.patch, detail or cls.detail, method or cls.method
        )
        if probes == "classic" or words is False:
            chosen = replace(chosen, **_NO_WORDS)
        return replace(chosen, model=None, model_sha256=None) if probes == "classic" else chosen

    @classmethod
    def stored(cls, values: Mapping[str, Any]) -> "Settings":
        """An index's settings, unless they name a model or an option that this nearpix lacks."""
        if values.keys() - {one.name for one in fields(cls)}:
            raise NearpixError("this index has settings that are unknown here; upgrade nearpix")
        own = tuple(OwnModel(**model) for model in values.get("own", ()))
        settings = cls(**{**_NO_WORDS, **values, "own": own})  # Format 1 says nothing of words.
        used = (settings.model, settings.model_sha256), ("for words", settings.words_sha256)
        for encoder, (model, sha256) in zip(settings.encoders, used, strict=False):
            if sha256 != encoder.sha256:
                raise NearpixError(
                    f"this index was made with another model ({model}, SHA-256 {sha256}) "
                    "than this nearpix's; ingest into a new index"
                )
        return settings

    def to_store(self) -> dict[str, Any]:
        """What `stored` reads back."""
        values = asdict(self)
        own = [{k: v for k, v in model.items() if k != "graph"} for model in values.pop("own")]
        return values | {"own": own} if own else values

    def kept_in(self, index: Path) -> "Settings":
        """These settings, able to run the encoders that the index in this folder holds."""
        return replace(self, own=tuple(model.kept_in(index) for model in self.own))

    @property
    def encoders(self) -> tuple[Encoder, ...]:
        """Those of nearpix's models that ingest runs."""
        return (DINOV2,) * (self.probes == "learned") + (SIGLIP2,) * self.words

    def amended(
        self,
        probes: str | None,
        patch: int | None,
        detail: str | None,
        method: str | None,
        words: bool | None,
    ) -> "Settings":
        """These settings, an existing index's, with what an ingest asks for.

        An index may gain learned probes and words, and change its detail. Its descriptions then
        still compare while it is half done, which would not hold for a patch size or a segmenter.
        """
        if self.words and words is False:
            raise NearpixError(
                "this index has words; leave out --no-words, or name a new index with --index"
            )
        asked = self.choose(
            probes or ("learned" if words else self.probes),
            patch or self.patch,
            detail or self.detail,
            method or self.method,
            words or (self.words and probes != "classic"),
        )
        fixed = ["patch", "method"]
        fixed += ["probes"] if self.encoders else []
        fixed += ["detail"] if self.method == "learned" else []
        for name in fixed:
            if (new := getattr(asked, name)) != (old := getattr(self, name)):
                raise NearpixError(
                    f"this index was made with --{name} {old}, not {new}; "
                    f"leave out --{name}, or name a new index with --index"
                )
        return replace(asked, own=self.own)

    def describe_alike(self, other: "Settings") -> bool:
        """Whether each descriptor gives the same bytes under both."""
        names = ("patch", "detail", "method", "own")
        return all(getattr(self, name) == getattr(other, name) for name in names)
