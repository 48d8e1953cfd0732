"""A person's own review of duplicates: other keepers, and a file that says what is to be moved."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nearpix.index.errors import NearpixError
from nearpix.retrieval.duplicates.extras import Extra
from nearpix.retrieval.duplicates.group import Group
from nearpix.retrieval.sources import hashing

MOVABLE = ("identical", "copy", "edit")
_FORMAT = 1


def with_keeper(group: Group, place: int) -> Group:
    """The group with the file at `place` as its keeper, and the others judged against that.

    One that shows more than the new keeper is then a variant, and so is one that cannot be judged.
    """
    from nearpix.retrieval.duplicates import judging

    order = [place, *(other for other in range(len(group.paths)) if other != place)]
    lists = {n: [v[i] for i in order] for n, v in vars(group).items() if isinstance(v, list)}
    group = replace(group, **lists, why="You chose this keeper.")
    verdicts, keeper = [judging.Verdict("keep", "")], None
    for path, sha256 in zip(group.paths[1:], group.sha256s[1:], strict=True):
        verdict = judging.Verdict("variant", "offline, or changed")
        with suppress(OSError, NearpixError):
            if sha256 == group.sha256s[0]:
                verdict = judging.Verdict("identical", "")
            elif (hashing.sha256(group.keep), hashing.sha256(path)) == (group.sha256s[0], sha256):
                keeper = keeper or judging.examine(group.keep)
                verdict = judging.kind(keeper, judging.examine(path))
        verdicts.append(verdict)
    return replace(
        group,
        kinds=[verdict.kind for verdict in verdicts],
        hows=[verdict.how for verdict in verdicts],
        boxes=[verdict.box for verdict in verdicts],
        identical=[sha256 == group.sha256s[0] for sha256 in group.sha256s],
    )


def as_json(extras: Iterable[Extra]) -> str:
    """A plan, which `read` takes back."""
    moves = [vars(extra) for extra in extras]
    return json.dumps({"nearpix-plan": _FORMAT, "moves": moves}, default=str, indent=1)


def read(file: Path) -> list[Extra]:
    """The moves of a plan. They are still checked against the disk when they are made."""
    try:
        plan = json.loads(file.read_bytes())
        moves = [
            Extra(**move | {name: Path(move[name]) for name in ("path", "keep")})
            for move in plan["moves"]
        ]
        if plan["nearpix-plan"] == _FORMAT and all(move.kind in MOVABLE for move in moves):
            return moves
    except (ValueError, KeyError, TypeError) as error:
        raise NearpixError(f"{file} is no plan from nearpix's page ({error})") from None
    raise NearpixError(f"{file} has another format than {_FORMAT}, or would move a variant")
