"""The routes that review duplicates. They end in a plan, and change no photo."""

import os
import secrets
import threading
from collections import deque
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import Response
from pydantic import BaseModel

from nearpix.cli.web import replies
from nearpix.cli.web.examples import erasure_token, key_of
from nearpix.retrieval import Archive, NearpixError
from nearpix.retrieval.duplicates import extras, plans
from nearpix.retrieval.duplicates.group import Group, Groups
from nearpix.retrieval.sources.companions import Companions

_KEPT_PLANS = 4


class Choice(BaseModel):
    """What a person decided of one group. `move` says for some files whether they are to go."""

    keep: str | None = None
    move: dict[str, bool] = {}


class _Search:
    """One search for copies at a time, in the background, kept for as long as the index stays."""

    def __init__(self, archive: Archive, variants: bool) -> None:
        self._archive, self._variants, self._lock = archive, variants, threading.Lock()
        self._thread: threading.Thread | None = None
        self._found: tuple[object, Groups] | None = None
        self.progress, self._error = 0.0, ""

    def groups(self) -> Groups | None:
        """None until they are found for the index as it is now."""
        with self._lock:
            state = self._archive.images().snapshot.origin.generation, erasure_token(self._archive)
            if error := self._error:
                self._error = ""
                raise NearpixError(error)
            if self._found and self._found[0] == state:
                return self._found[1]
            if not (self._thread and self._thread.is_alive()):
                self._found, self.progress = None, 0.0
                self._thread = threading.Thread(target=self._run, args=(state,), daemon=True)
                self._thread.start()
            return None

    def _run(self, state: object) -> None:
        def report(done: int, total: int) -> None:
            self.progress = done / total

        try:
            self._found = state, self._archive.duplicates(progress=report, variants=self._variants)
        except Exception as error:  # Whatever it was, the page must not wait for ever.
            self._error = str(error) or type(error).__name__


def routes(archive: Archive) -> APIRouter:
    router, searches = APIRouter(), {one: _Search(archive, one) for one in (False, True)}

    made = deque[tuple[str, object, list[extras.Extra]]](maxlen=_KEPT_PLANS)

    def found(variants: bool) -> dict[str, Group]:
        if (groups := searches[variants].groups()) is None:
            raise HTTPException(409, "the index has changed, and its copies are being found again")
        return {_keys(group)[0]: group for group in groups}

    @router.post("/duplicates")
    def start(variants: bool = False) -> replies.Duplicates:
        """Start looking for copies, unless the index is as it was at the last look."""
        return duplicates(variants)

    @router.get("/duplicates")
    def duplicates(
        variants: bool = False,
        offset: Annotated[int, Query(ge=0)] = 0,
        limit: Annotated[int, Query(ge=1, le=500)] = 50,
    ) -> replies.Duplicates:
        """Groups of copies, each with its keeper first, and what is on the disk right now."""
        if (groups := searches[variants].groups()) is None:
            return replies.Duplicates(groups=None, progress=searches[variants].progress)
        some, companions = groups[offset : offset + limit], Companions()
        return replies.Duplicates(
            groups=[_members(group, companions) for group in some],
            whys=[group.why for group in some],
            total=len(groups),
            variants_left_out=groups.variants_left_out,
        )

    @router.get("/duplicates/{first}")
    def with_keeper(first: str, keep: str, variants: bool = False) -> replies.Review:
        """The group whose keeper is `first`, judged again against another of its files."""
        if (group := found(variants).get(first)) is None or keep not in _keys(group):
            raise HTTPException(404, "that group is no longer here")
        group = _as_chosen(group, Choice(keep=keep))
        return replies.Review(why=group.why, members=_members(group, Companions()))

    @router.post("/plans")
    def plan(choices: dict[str, Choice], variants: bool = False) -> replies.Plan:
        """Make a plan. The body has a choice for some groups, by their keepers.

        In the others, identical files and copies go. The last four plans are kept.
        """
        going, sizes, companions = [], dict[Path, int](), Companions()
        for first, group in found(variants).items():
            group = _as_chosen(group, choice := choices.get(first, Choice()))
            sizes |= dict(zip(group.paths, group.sizes, strict=True))
            wishes = dict(zip(group.paths, map(choice.move.get, _keys(group)), strict=True))
            for extra in extras.spare([group], plans.MOVABLE):
                wanted = extra.kind != "edit" if (wish := wishes[extra.path]) is None else wish
                if wanted and not _obstacle(extra, companions):
                    going.append(extra)
        made.append((name := secrets.token_hex(8), erasure_token(archive), going))
        return replies.Plan(id=name, files=len(going), bytes=sum(sizes[one.path] for one in going))

    @router.get("/plans/{name}", response_class=Response)
    def plan_file(name: str) -> Response:
        """The file for `duplicates --plan`."""
        for kept, token, going in list(made):
            if (kept, token) == (name, erasure_token(archive)):
                headers = {"Content-Disposition": 'attachment; filename="nearpix-plan.json"'}
                return Response(plans.as_json(going), 200, headers, "application/octet-stream")
        raise HTTPException(404, "that plan is no longer here")

    return router


def _keys(group: Group) -> list[str]:
    return list(map(key_of, group.images, group.paths))


def _as_chosen(group: Group, choice: Choice) -> Group:
    keys = _keys(group)
    return plans.with_keeper(group, keys.index(choice.keep)) if choice.keep in keys[1:] else group


def _obstacle(extra: extras.Extra, companions: Companions) -> str | None:
    if not os.path.isfile(extra.path):
        return "it is not on the disk"
    if not os.path.isfile(extra.keep):
        return "its keeper is not on the disk"
    return extras.objection_by_name(extra, companions)


def _members(group: Group, companions: Companions) -> list[replies.Member]:
    stays = {one.path: _obstacle(one, companions) for one in extras.spare([group], plans.MOVABLE)}
    return [
        replies.Member(
            **replies.naming(group.images[place], path),
            width=group.widths[place],
            height=group.heights[place],
            taken=group.taken[place],
            role=group.kinds[place],
            how=group.hows[place],
            bytes=group.sizes[place],
            box=group.boxes[place],
            on_disk=os.path.isfile(path),
            stays=stays.get(path),
        )
        for place, path in enumerate(group.paths)
    ]
