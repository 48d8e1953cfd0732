"""Copies and leaks, from the groups that `duplicates` finds."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from nearpix.eval.audit.findings import Finding
from nearpix.retrieval.duplicates.group import Group

# An edit may be meant, as when a set has a class of close-ups. A variant may be another shot.
SURENESS = {"identical": 1.0, "copy": 0.99, "edit": 0.9, "variant": 0.6}
VARIANT_NEARNESS = 0.85  # Below this, a variant is often only a like picture.
# The leak is the image in the later split, as that is the one whose score it flatters.
_SPLITS = ("train", "gallery", "val", "test", "query", "")
_WHY = {
    "identical": "the same bytes",
    "copy": "the same picture",
    "edit": "but for an edit, the same picture",
    "variant": "nearly the same picture",
}


def repeats(groups: Sequence[Group], splits: Mapping[Path, str]) -> list[Finding]:
    """One finding for each image that repeats another. A leak goes before a copy.

    `splits` gives the split of each image that counts, or nothing for one that is in none.
    """
    found = [one for group in groups for one in _of_group(group, splits)]
    found.sort(key=lambda one: (one.problem == "leak", one.sureness))
    return list({one.path: one for one in found}.values())


def _of_group(group: Group, splits: Mapping[Path, str]) -> Iterator[Finding]:
    """Each member is held against the first of its own split, and the first of each earlier one."""
    members = [
        place
        for place, path in enumerate(group.paths)
        if path in splits
        and (group.kinds[place] != "variant" or group.nearness[place] >= VARIANT_NEARNESS)
    ]
    members.sort(key=lambda place: _SPLITS.index(splits[group.paths[place]]))
    firsts: dict[str, int] = {}
    for place in members:
        path = group.paths[place]
        for split, first in firsts.items():
            kind, other = _kind(group, first, place), group.paths[first]
            if splits[path] not in (split, ""):
                why = f"in {splits[path]} and in {split}: {_WHY[kind]}"
                yield Finding(path, "leak", SURENESS[kind], why, other=other)
            elif kind != "variant":
                yield Finding(path, "copy", SURENESS[kind], _WHY[kind], other=other)
        firsts.setdefault(splits[path], place)


def _kind(group: Group, a: int, b: int) -> str:
    """Members were judged against the keeper, so two are as far apart as the farther from it."""
    if group.sha256s[a] == group.sha256s[b]:
        return "identical"
    return min((group.kinds[one] for one in (a, b) if one), key=SURENESS.__getitem__)
