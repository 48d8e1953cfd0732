"""Captions: each one is a query in words, whose right answer is its own image."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nearpix.eval.datasets import text_files
from nearpix.eval.datasets.dataset import Dataset, Topic
from nearpix.index.errors import NearpixError
from nearpix.retrieval.names import Names


def of(root: Path, layout: str, captions: Mapping[Path, Sequence[str]]) -> Dataset:
    """The images under `root`, each with its captions."""
    data = Dataset.unlabelled(root, layout, captions)
    topics = tuple(
        Topic(f"{data.name(image)}#{number}", np.array([image]), text=" ".join(text.split()))
        for image, path in enumerate(data.paths)
        for number, text in enumerate(captions[path])
    )
    return replace(data, topics=topics, protocol="captions")


def find_coco(root: Path) -> Path | None:
    """The JSON with "caption" in its name, in `root` or its folder of annotations, if any."""
    patterns = ("[!.]*.json", "annotations/[!.]*.json")
    found = sorted(f for p in patterns for f in root.glob(p) if "caption" in f.name.lower())
    if len(found) > 1:
        raise NearpixError(f"{root} has several files of captions; name one, such as {found[-1]}")
    return found[0] if found else None


def from_coco(file: Path, root: Path, paths: Sequence[Path]) -> Dataset:
    """The images that COCO's JSON `file` gives a caption, among the `paths` under `root`."""
    try:
        content = json.loads(text_files.read(file))
        listed = {image["id"]: str(image["file_name"]) for image in content["images"]}
        entries = [(listed[a["image_id"]], a["caption"].strip()) for a in content["annotations"]]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise NearpixError(
            f"{file} is not in the form of COCO's captions, with images (id, file_name) and "
            f"annotations (image_id, caption): {type(error).__name__} {error}"
        ) from None
    names, captions = Names(root, paths), dict[Path, list[str]]()
    for name, text in entries:
        if len(found := names.find(name)) > 1:
            raise NearpixError(f"{file}: {len(found)} images in {root} are called {name!r}")
        if found and text:
            captions.setdefault(found[0], []).append(text)
    if not captions:
        raise NearpixError(f"none of the images that have a caption in {file} is in {root}")
    return replace(of(root, f"captions in {file.name}", captions), published=len(listed))
