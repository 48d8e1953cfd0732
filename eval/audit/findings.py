"""What an audit answers with."""

from collections import Counter
from dataclasses import dataclass, field, fields
from pathlib import Path

from nearpix.eval.datasets import Dataset
from nearpix.retrieval import Archive

PROBLEMS = {
    "label": "The other images suggest another label.",
    "leak": "The same picture is in another split, so scores on this one read too high.",
    "copy": "The same picture is there twice.",
    "damaged": "The file cannot be read, or some or all of its picture is missing.",
    "blurred": "Even the strongest edges are soft.",
    "dark": "Even the brightest part is dim.",
    "odd": "Nothing else in the data set is much like it.",
}


@dataclass(frozen=True)
class Finding:
    """One problem of one image.

    Attributes:
        problem: One of `PROBLEMS`.
        sureness: From 0.5 to 1. It sets the order.
        why: A few words on what was seen.
        label: Its class. Several are joined by bars.
        likelier: For a wrong label, what it should be.
        other: For a leak or a copy, the image that it repeats.
    """

    path: Path
    problem: str
    sureness: float
    why: str
    label: str | None = None
    likelier: str | None = None
    other: Path | None = None


COLUMNS = [one.name for one in fields(Finding)]


@dataclass(frozen=True, eq=False)
class Audit:
    """The findings, surest first.

    Attributes:
        data: The images that were audited.
        notes: What could not be checked, a sentence each.
        archive: The cached index that describes the images.
    """

    findings: list[Finding]
    data: Dataset = field(repr=False)
    notes: list[str]
    archive: Archive = field(repr=False)

    def summary(self) -> str:
        """One sentence that counts the findings."""
        counts = Counter(finding.problem for finding in self.findings)
        found = ", ".join(f"{counts[name]:,} {name}" for name in PROBLEMS if counts[name]) or "none"
        return f"Images: {len(self.data.paths):,} ({self.data.layout}). Findings: {found}."
