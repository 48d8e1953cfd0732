"""What decides how an index describes its images."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from nearpix.index.errors import NearpixError, UsageError
from nearpix.retrieval import segmenters
from nearpix.retrieval.encoders.models import DETAILS, DINOV2, Encoder

PATCH_SIZES = range(4, 65)


@dataclass(frozen=True)
class Settings:
    """The options of `ingest` that an index keeps, and the model of its learned probes, if any."""

    probes: str = "learned"
    patch: int = 16
    detail: str = "normal"
    method: str = "volume"
    model: str | None = DINOV2.repository
    model_sha256: str | None = DINOV2.sha256

    @classmethod
    def choose(
        cls,
        probes: str | None = None,
        patch: int | None = None,
        detail: str | None = None,
        method: str | None = None,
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
            segmenters.find(method)
        if (probes, method) == ("classic", "learned"):
            raise UsageError(
                "--method learned needs the model, which --probes classic does without"
            )
        chosen = cls(
            probes or cls.probes, patch or cls.patch, detail or cls.detail, method or cls.method
        )
        return replace(chosen, model=None, model_sha256=None) if probes == "classic" else chosen

    @classmethod
    def stored(cls, values: Mapping[str, Any]) -> "Settings":
        """An index's settings, unless they name a model or an option that this nearpix lacks."""
        if values.keys() - {field.name for field in fields(cls)}:
            raise NearpixError("this index has settings that are unknown here; upgrade nearpix")
        settings = cls(**values)
        if settings.encoders and settings.model_sha256 != DINOV2.sha256:
            raise NearpixError(
                f"this index was made with another model ({settings.model}, SHA-256 "
                f"{settings.model_sha256}) than this nearpix's; ingest into a new index"
            )
        return settings

    @property
    def encoders(self) -> tuple[Encoder, ...]:
        """The models that ingest runs."""
        return (DINOV2,) if self.probes == "learned" else ()

    def amended(
        self, probes: str | None, patch: int | None, detail: str | None, method: str | None
    ) -> "Settings":
        """These settings, an existing index's, with what an ingest asks for.

        An index may gain learned probes, and change its detail. Its descriptions then still compare
        with each other while it is half done, which would not hold for a patch size or a segmenter.
        """
        asked = self.choose(
            probes or self.probes, patch or self.patch, detail or self.detail, method or self.method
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
        return asked

    def describe_alike(self, other: "Settings") -> bool:
        """Whether each descriptor gives the same bytes under both."""
        return (self.patch, self.detail, self.method) == (other.patch, other.detail, other.method)
