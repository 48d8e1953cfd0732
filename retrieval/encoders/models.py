"""The models, as data."""

from collections.abc import Mapping
from dataclasses import dataclass

DETAILS = ("fast", "normal", "high")


@dataclass(frozen=True)
class Schedule:
    """The model sees `side` × `side` tokens. In layer i, like ones merge until `keep[i]` stay."""

    side: int
    keep: Mapping[int, int]


@dataclass(frozen=True, eq=False)
class Encoder:
    """A published vision transformer, pinned by its hash, with a schedule for each detail."""

    repository: str
    revision: str
    sha256: str
    schedules: Mapping[str, Schedule]


DINOV2 = Encoder(
    repository="facebook/dinov2-small",
    revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    schedules={
        "fast": Schedule(9, {5: 60, 8: 44, 11: 32}),
        "normal": Schedule(13, {4: 140, 6: 100, 8: 72, 11: 32}),
        "high": Schedule(20, {6: 300, 8: 220, 10: 160, 11: 48}),
    },
)
