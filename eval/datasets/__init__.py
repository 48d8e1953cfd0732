"""Labelled data sets, in the layouts that people download."""

import logging
from dataclasses import replace
from pathlib import Path

from nearpix.eval.datasets import captions, file_names, landmarks, subfolders, tables, voc
from nearpix.eval.datasets.dataset import Dataset, Topic
from nearpix.retrieval import folders
from nearpix.retrieval.sources.walk import images_in

__all__ = ["Dataset", "Topic", "load"]


def load(place: Path, paths: list[Path] | None = None) -> Dataset:
    """Read the data set at `place`: its folder, or its file of labels or captions.

    A caller that has already listed the images in the folder may give their `paths`.
    """
    place = folders.absolute(place)
    if place.is_file() and place.suffix.lower() == ".json":
        root = place.parent.parent if place.parent.name == "annotations" else place.parent
        return captions.from_coco(place, root, images_in(root))
    if place.is_dir() and (data := voc.read(place)):
        return data.check()
    root = place.parent if place.is_file() else place
    paths = paths or images_in(root)
    if place.is_file():
        data = tables.read(place, root, paths)
    else:
        data = landmarks.read(root, paths) or _from_a_file(root, paths) or _by_layout(root, paths)
    if unlabelled := len(paths) - len(data.paths):
        logging.getLogger("nearpix").info("Left out, as they have no label: %d images.", unlabelled)
    splits = [
        given or subfolders.split_of(path.relative_to(root))
        for given, path in zip(data.splits, data.paths, strict=True)
    ]
    if {"query", "gallery"} <= set(splits) and not data.topics:
        data = replace(data, protocol="query-gallery")
    return replace(data, splits=splits).check()


def _from_a_file(root: Path, paths: list[Path]) -> Dataset | None:
    if table := tables.find(root, paths):
        return tables.read(table, root, paths)
    if file := captions.find_coco(root):
        return captions.from_coco(file, root, paths)
    return None


def _by_layout(root: Path, paths: list[Path]) -> Dataset:
    if len({path.parent for path in paths}) == 1:
        return file_names.read(root, paths)
    return subfolders.read(root, paths)
