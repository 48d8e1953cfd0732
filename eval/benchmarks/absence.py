"""How often a search by words says that nothing fits, when its subject is present and when not.

The rule's bar was chosen on every other subject of each kind, and the rest are held out. A subject
counts as present in a photo if its class or its caption names it. The translations are a model's.
"""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import typer

from nearpix.eval import datasets
from nearpix.eval.benchmarks.timing import markdown
from nearpix.index.arrays import Array
from nearpix.retrieval.encoders import runtime
from nearpix.retrieval.encoders.models import SIGLIP2
from nearpix.retrieval.search.absence import fits
from nearpix.retrieval.sources.decoding import decode
from nearpix.retrieval.sources.walk import images_in

# The subject's number, whether it is present, the kind of trial, the words, and the archive.
Trials = Iterator[tuple[int, bool, str, str, Array]]

SMALL = 20
CAPTIONS = 600
# Caltech-101 has these subjects twice.
SAME = {
    "Faces_easy": "Faces",
    "cougar_face": "cougar_body",
    "crocodile_head": "crocodile",
    "flamingo_head": "flamingo",
    "windsor_chair": "chair",
}
# In English, German, Spanish, Russian, Chinese, Japanese and Arabic.
NOUNS = (
    "giraffe,Giraffe,jirafa,жираф,长颈鹿,キリン,زرافة",
    "zebra,Zebra,cebra,зебра,斑马,シマウマ,حمار وحشي",
    "elephant,Elefant,elefante,слон,大象,象,فيل",
    "pizza,Pizza,pizza,пицца,披萨,ピザ,بيتزا",
    "toilet,Toilette,inodoro,унитаз,马桶,トイレ,مرحاض",
    "cat,Katze,gato,кошка,猫,ねこ,قطة",
    "horse,Pferd,caballo,лошадь,马,馬,حصان",
    "train,Zug,tren,поезд,火车,電車,قطار",
    "airplane,Flugzeug,avión,самолёт,飞机,飛行機,طائرة",
    "banana,Banane,plátano,банан,香蕉,バナナ,موز",
    "skateboard,Skateboard,monopatín,скейтборд,滑板,スケートボード,لوح تزلج",
    "laptop,Laptop,portátil,ноутбук,笔记本电脑,ノートパソコン,حاسوب محمول",
    "cow,Kuh,vaca,корова,奶牛,牛,بقرة",
    "sheep,Schaf,oveja,овца,绵羊,羊,خروف",
    "cake,Kuchen,pastel,торт,蛋糕,ケーキ,كعكة",
    "bed,Bett,cama,кровать,床,ベッド,سرير",
    "motorcycle,Motorrad,motocicleta,мотоцикл,摩托车,オートバイ,دراجة نارية",
    "beach,Strand,playa,пляж,海滩,砂浜,شاطئ",
    "kitchen,Küche,cocina,кухня,厨房,台所,مطبخ",
    "refrigerator,Kühlschrank,nevera,холодильник,冰箱,冷蔵庫,ثلاجة",
)
# Long, but with no more to go on than the noun. The languages are those of `NOUNS`.
REQUESTS = (
    "the photo with the {} that I took last summer",
    "das Foto mit {}, das ich letzten Sommer gemacht habe",
    "la foto con {} que hice el verano pasado",
    "фотография с прошлого лета, на которой есть {}",
    "我去年夏天拍的那张有{}的照片",
    "去年の夏に撮った{}の写真",
    "صورة {} التقطتها في الصيف الماضي",
)
# Many of these are vague, or a small part of a photo.
WORDS = (
    "man woman people table field street red water wooden building grass clock girl baseball "
    "green road yellow tennis sign snow bench food outside bird boy tree baby bear sink bus "
    "luggage city boat phone sky desk child car ocean window mirror river flowers smiling "
    "mountain fruit animal furniture night sunset hat fence tie wine vase"
)


def embed(paths: Sequence[Path]) -> Array:
    """A unit vector for each file, at normal detail."""
    pictures = (decode(path.read_bytes(), path.name) for path in paths)
    return np.array([runtime.vector(SIGLIP2, picture, "normal") for picture in pictures])


class Bench:
    """Each public method gives trials. The arguments are those of `main`."""

    def __init__(self, caltech101: Path, captions: Path, oxford: Path, simplicity: Path) -> None:
        classes = datasets.load(caltech101).labelled()
        self.classes = np.array([SAME.get(name, name) for name in classes.values()])
        with (captions / "captions.csv").open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        self.captions = [row["caption"] for row in rows]
        self.caltech = embed(list(classes))
        self.coco = embed([captions / "images" / row["image"] for row in rows])
        self.oxford, self.simplicity = embed(images_in(oxford)), embed(images_in(simplicity))
        self.random = np.random.default_rng(0)

    def names(self) -> Trials:
        """Caltech-101's classes, by their names."""
        for i, name in enumerate(np.unique(self.classes)):
            text, members = name.replace("_", " ").lower(), self.classes == name
            one, others = self._some(self.caltech[members], 1), self.caltech[~members]
            few = self._some(others, SMALL - 1)
            yield i, True, "class name, in Caltech", text, self.caltech
            yield i, True, "class name, one image left", text, np.r_[one, others]
            yield i, True, f"class name, one image of {SMALL}", text, np.r_[one, few]
            yield i, False, "class name, its class removed", text, others
            yield i, False, f"class name, in {SMALL - 1} others", text, few
            if name != "Faces" and not self._showing(text.split()[-1].removesuffix("s")).size:
                yield i, False, "class name, in COCO", text, self.coco
                yield i, False, "class name, in SIMPLIcity", text, self.simplicity

    def sentences(self) -> Trials:
        """COCO's captions."""
        for i, text in enumerate(self.captions[:CAPTIONS]):
            few = np.r_[self.coco[[i]], self._some(self.coco, SMALL - 1)]
            yield i, True, "caption, in COCO", text, self.coco
            yield i, True, f"caption, one image of {SMALL}", text, few
            yield i, False, "caption, in Oxford", text, self.oxford
            yield i, False, "caption, in Caltech", text, self.caltech

    def languages(self) -> Trials:
        """`NOUNS`, alone and within `REQUESTS`."""
        for i, nouns in enumerate(line.split(",") for line in NOUNS):
            for noun, request in zip(nouns, REQUESTS, strict=True):
                one = np.r_[self._some(self._showing(nouns[0]), 1), self.oxford]
                for kind, text in ("noun", noun), ("request", request.format(noun)):
                    yield i, True, f"{kind} in 7 languages, in COCO", text, self.coco
                    yield i, True, f"{kind} in 7 languages, one image added to Oxford", text, one
                    yield i, False, f"{kind} in 7 languages, in Oxford", text, self.oxford

    def words(self) -> Trials:
        """`WORDS`, which captions use."""
        for i, text in enumerate(WORDS.split()):
            if (showing := self._showing(text)).size:
                few = np.r_[self._some(showing, 1), self._some(self.caltech, SMALL - 1)]
                yield i, True, "common word, in COCO", text, self.coco
                yield i, True, f"common word, one image of {SMALL}", text, few

    def _showing(self, word: str) -> Array:
        return self.coco[[bool(re.search(rf"\b{word}s?\b", c.lower())) for c in self.captions]]

    def _some(self, images: Array, count: int) -> Array:
        return images[self.random.choice(len(images), count, replace=False)]


def main(caltech101: Path, captions: Path, oxford: Path, simplicity: Path) -> None:
    """Each is a data set's folder. `captions` has `images`, and `captions.csv`: image, caption."""
    bench = Bench(caltech101, captions, oxford, simplicity)
    vector = cache(lambda text: runtime.text_vector(SIGLIP2, text))
    said: dict[tuple[bool, str], tuple[list[bool], list[bool]]] = defaultdict(lambda: ([], []))
    for trials in bench.names, bench.sentences, bench.languages, bench.words:
        for subject, present, kind, text, images in trials():
            said[present, kind][subject % 2].append(not fits(text, images @ vector(text)))
    for wanted, title in (
        (True, "Present, but told that nothing fits"),
        (False, "Absent, and told so"),
    ):
        rows = (
            [kind, *(f"{sum(half)} of {len(half)} ({np.mean(half):.0%})" for half in halves)]
            for (present, kind), halves in said.items()
            if present == wanted
        )
        markdown([title, "chosen on", "held out"], rows)


if __name__ == "__main__":
    typer.run(main)
