"""The command that learns to clean scans, and cleans them."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nearpix.cli import options, output
from nearpix.index.errors import NearpixError, UsageError
from nearpix.retrieval import cleaning
from nearpix.retrieval.cleaning import writing
from nearpix.retrieval.cleaning.examples import by_stem


def clean(
    images: Annotated[
        list[Path],
        Argument(metavar="IMAGE...", help="Scans, or folders of them. With --learn, BEFORE AFTER."),
    ],
    model: options.ModelFile,
    learn: Annotated[
        bool,
        Option("--learn", help="Make the model from pairs of a scan and its corrected form."),
    ] = False,
    out: Annotated[
        Path | None,
        Option("--out", metavar="PATH", help="A new .png or .tif file, or a folder."),
    ] = None,
) -> None:
    """Learn from corrected scans, and clean others alike.

    Example: nearpix clean --learn scan.png corrected.png --model forms.npz

    Then: nearpix clean scans --model forms.npz --out cleaned
    """
    if learn:
        if out is not None:
            raise UsageError("--learn writes only the model; use --out in a second command")
        _learn(images, model)
    elif out is None:
        raise UsageError("say where to write with --out, or make a model with --learn")
    elif len(images) == 1 and not images[0].is_dir() and out.suffix and not out.is_dir():
        cleaning.Cleaner.load(model).clean_file(images[0], out)
        output.say(f"Wrote {out}.")
    else:
        _clean_into(out, images, cleaning.Cleaner.load(model))


def _learn(images: list[Path], model: Path) -> None:
    if len(images) % 2:
        raise UsageError("--learn takes pairs: a scan, then its corrected form")
    writing.check_new(model)
    cleaning.learn(zip(images[::2], images[1::2], strict=True)).save(model)
    output.say(f"Wrote {model}.")


def _clean_into(folder: Path, images: list[Path], cleaner: cleaning.Cleaner) -> None:
    """A scan that cannot be cleaned does not stop the others."""
    targets, failures = _targets(folder, images), 0
    with output.progress("Cleaning") as progress:
        for done, (target, scan) in enumerate(targets.items()):
            progress(done, len(targets))
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                cleaner.clean_file(scan, target)
            except NearpixError as error:
                output.say(f"skipping {scan}: {error}")
                failures += 1
    output.say(f"Wrote {output.counted(len(targets) - failures, 'file')} in {folder}.")
    if failures:
        raise NearpixError(f"{output.counted(failures, 'file')} could not be cleaned")


def _targets(folder: Path, images: list[Path]) -> dict[Path, Path]:
    """The scan for each file that is to be written. A TIFF stays one, and any other is a PNG."""
    if not folder.is_dir() and (folder.exists() or folder.suffix.lower() in writing.SUFFIXES):
        raise UsageError(f"{folder} names a file; for these scans, --out takes a folder")
    targets: dict[Path, Path] = {}
    for image in images:
        if image.is_dir() and folder.resolve().is_relative_to(image.resolve()):
            # A second run would take the cleaned pages for scans.
            raise UsageError(f"--out must lie outside the folder of scans, {image}")
        for stem, scan in (by_stem(image) if image.is_dir() else {Path(image.stem): image}).items():
            suffix = scan.suffix if scan.suffix.lower() in writing.TIFF_SUFFIXES else ".png"
            target = folder / f"{stem}{suffix}"
            if targets.setdefault(target, scan) != scan:
                raise UsageError(f"{targets[target]} and {scan} would both be written to {target}")
    return targets
