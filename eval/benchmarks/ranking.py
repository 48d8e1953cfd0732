"""The table of ranking quality: nearpix beside the baseline, with and without context."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import typer

from nearpix.eval import datasets
from nearpix.eval.benchmarks import baseline
from nearpix.eval.benchmarks.timing import markdown
from nearpix.eval.experiment import Plan, evaluate
from nearpix.eval.scoring import Scores
from nearpix.retrieval.sources.walk import images_in

_OURS = {
    "default, no context": Plan(context=False),
    "**default**": Plan(),
    "`--detail high`": Plan(detail="high"),
    "`--detail fast`": Plan(detail="fast"),
    "`--probes classic`": Plan(probes=["classic"]),
}
_COMPARED = ("baseline", "baseline with our context", "**default**")


def main(simplicity: Path, caltech101: Path, caltech600: Path) -> None:
    """Each cell is mAP / P@1. Caltech-101 is cut to 20 images a class."""
    sets = {"SIMPLIcity": simplicity, "Caltech-101": caltech101, "caltech600": caltech600}
    plans = {folder: _plans(folder) for folder in sets.values()}
    done: dict[tuple[str, Path, str], Scores] = {}

    def scores(name: str, folder: Path, protocol: str = "leave-one-out") -> Scores:
        if (name, folder, protocol) not in done:
            per_class = 20 if folder == caltech101 else None
            plan = replace(plans[folder][name], protocol=protocol, per_class=per_class)
            (done[name, folder, protocol],) = evaluate(folder, plan).scores
        return done[name, folder, protocol]

    def rows() -> Iterator[list[str]]:
        for name in plans[simplicity]:
            cells = [_cell(scores(name, folder)) for folder in sets.values()]
            yield [name, *cells, _cell(scores(name, caltech101, "unbalanced"))]
        for name in _COMPARED:
            yield [
                f"queries held out: {name}",
                *(_cell(scores(name, f, "held-out")) for f in sets.values()),
                "",
            ]
        for name in _COMPARED:
            yield [
                f"confirming classes: {name}",
                *(_cell(scores(name, f), odd=True) for f in sets.values()),
                "",
            ]
        recalls = [
            scores("**default**", folder).summary()["index_recall"] for folder in sets.values()
        ]
        yield ["top 20 through HNSW, share of `--exact`", *(f"{r:.4f}" for r in recalls), ""]

    markdown(["mAP / P@1", *sets, "unbalanced"], rows())


def _plans(folder: Path) -> dict[str, Plan]:
    vectors = baseline.kept_vectors(paths := images_in(datasets.load(folder).root))
    if not vectors.exists():
        baseline.embed(paths, vectors)
    rival = Plan(vectors=[vectors])
    return {"baseline": rival, "baseline with our context": replace(rival, context=True), **_OURS}


def _cell(scores: Scores, odd: bool = False) -> str:
    """`odd` keeps the queries of the classes that played no part in choosing the settings."""
    chosen = scores.data.labels[scores.column("query")] % 2 >= odd
    precisions, hits = scores.column("average_precision"), scores.column("hits")[:, 0]
    return f"{precisions[chosen].mean():.3f} / {hits[chosen].mean():.3f}"


if __name__ == "__main__":
    typer.run(main)
