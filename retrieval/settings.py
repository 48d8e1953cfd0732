"""What decides how an image is described. An index has one `Settings` for life."""

from dataclasses import dataclass, replace

from nearpix.index.catalogue import DESCRIPTIONS
from nearpix.index.errors import NearpixError, UsageError
from nearpix.retrieval import segmenters
from nearpix.retrieval.encoders.models import DETAILS, DINOV2

PATCH_SIZES = range(4, 65)


@dataclass(frozen=True)
class Settings:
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
        """The defaults, but for what is given."""
        if probes not in (None, "learned", "classic"):
            raise UsageError(f"an index stores learned or classic probes, not {probes!r}")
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

    @property
    def columns(self) -> list[str]:
        """The descriptions that an index with these settings stores."""
        return [c for c in DESCRIPTIONS if c != "learned" or self.probes == "learned"]

    def describe_alike(self, other: "Settings") -> bool:
        return (self.patch, self.detail, self.method) == (other.patch, other.detail, other.method)

    def confirm(self, **asked: object) -> None:
        """Refuse a request that these settings, an existing index's, cannot meet."""
        for name, value in asked.items():
            if value is not None and value != getattr(self, name):
                raise NearpixError(
                    f"this index was made with --{name} {getattr(self, name)}, not {value}; "
                    f"leave out --{name}, or name a new index with --index"
                )
