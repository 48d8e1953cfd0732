"""The commands that make an index and look after it."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from nearpix.cli import options, output
from nearpix.cli.filtering import filtered
from nearpix.cli.output import counted
from nearpix.retrieval import Archive
from nearpix.retrieval.search.queries import Filter
from nearpix.retrieval.settings import Settings

if TYPE_CHECKING:
    from nearpix.retrieval.ingest.run import Report

COUNTS = ("added", "updated", "moved", "missing", "unchanged")
_KINDS_NAMED = 12


def ingest(
    folders: Annotated[
        list[str] | None, Argument(metavar="[FOLDER]...", show_default=False)
    ] = None,
    probes: Annotated[
        str | None,
        Option(metavar="KIND", help="learned (the default), or classic, which needs no model."),
    ] = None,
    words: Annotated[
        bool | None,
        Option(
            "--words/--no-words",
            help="Run the larger model, which lets words search and ranks better. "
            "Default: on for a new index.",
        ),
    ] = None,
    detail: options.Detail = None,
    patch: options.Patch = None,
    method: options.RegionMethod = None,
    encoder: Annotated[
        list[Path] | None,
        Option(metavar="FILE.onnx", help="Add your own model, for --probes STEM. Repeatable."),
    ] = None,
    vectors: Annotated[
        list[Path] | None,
        Option(metavar="FILE.npz", help="Add your own vectors, for --probes STEM. Repeatable."),
    ] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="STEM", help="Remove your own model or vectors.")
    ] = None,
    exclude: Annotated[
        list[str] | None,
        Option(metavar="PATTERN", help="Pass over matching files and folders, now and later."),
    ] = None,
    clear_excludes: Annotated[
        bool, Option("--clear-excludes", help="Drop the remembered patterns first.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would change.")] = False,
    workers: options.Workers = None,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Describe the images on this Dask cluster.")
    ] = None,
    index: options.Index = None,
    style: options.Format = "table",
) -> None:
    """Add folders of photos, or with none, refresh the known ones.

    Example: nearpix ingest ~/Pictures --exclude 'Screenshot*'
    """
    report = run_ingest(
        Archive(index),
        *folders or (),
        probes=probes,
        words=words,
        detail=detail,
        patch=patch,
        method=method,
        encoders=encoder or (),
        vectors=vectors or (),
        drop=drop or (),
        exclude=exclude or (),
        clear_excludes=clear_excludes,
        dry_run=dry_run,
        workers=workers,
        cluster=cluster,
    )
    counts = {name: getattr(report, name) for name in COUNTS}
    if style == "json":
        reasons = {
            name: [{"path": path, "reason": reason} for path, reason in listed.items()]
            for name, listed in (("skipped", report.skipped), ("failed", report.failed))
        }
        notes = [{"path": path, "note": note} for path, note in report.notes.items()]
        output.print_json({**counts, **reasons, "notes": notes, "ignored": report.ignored})
    elif style == "csv" or not report.failed or any(counts.values()):
        output.print_rows(style, [*COUNTS, "skipped"], [[*counts.values(), len(report.skipped)]])
    if report.ignored and style != "json":
        kinds = [f"{n:,} {suffix or 'with no suffix'}" for suffix, n in report.ignored.items()]
        more = f", and {len(kinds) - _KINDS_NAMED} more kinds" * (len(kinds) > _KINDS_NAMED)
        total = counted(sum(report.ignored.values()), "other file")
        output.say(f"Ignored {total}: {', '.join(kinds[:_KINDS_NAMED])}{more}.")
    if dry_run:
        output.say("This was a dry run: the index has not changed.")
    if report.failed:
        raise Exit(1)


def run_ingest(archive: Archive, *folders: str | Path, **settings: Any) -> "Report":
    """Ingest with a progress bar, and say what was skipped and why."""
    with output.progress("Describing") as progress:
        report = archive.ingest(*folders, progress=progress, **settings)
    wanting = Counter(reason for reason in report.skipped.values() if "needs an extra" in reason)
    for path, reason in report.skipped.items():
        if reason not in wanting:
            output.say(f"skipping {path}: {reason}")
    for reason, count in wanting.items():
        output.say(f"skipping {counted(count, 'file')}: {reason}")
    for path, note in report.notes.items():
        output.say(f"{path}: {note}")
    for path, reason in report.failed.items():
        if archive.catalogue.exists() and bytes(path) in archive.catalogue.header().scope.roots:
            remedy = "the index keeps what it had; check the drive, or use relocate or forget"
        else:
            remedy = "name a folder of photos"
        output.say(f"nearpix: cannot ingest {path} ({reason}); {remedy}")
    return report


def folder_archive(folder: Path, learned: bool) -> Archive:
    """The index that nearpix keeps of one folder, brought up to date."""
    settings = Settings.choose("learned" if learned else "classic")
    archive = Archive.cached(folder, settings)
    if run_ingest(archive, folder, probes=settings.probes).failed:
        raise Exit(1)
    return archive


def info(index: options.Index = None, style: options.Format = "table") -> None:
    """Show what the index holds, and the settings that made it.

    Example: nearpix info --format json
    """
    held = Archive(index).info()
    facts = asdict(held)
    if style == "json":
        output.print_json(facts)
        return
    if style == "table":
        facts["bytes"] = f"{facts['bytes']:,}"
    facts |= facts.pop("settings")
    facts["own"] = list(map(str, held.settings.own))
    lists = [(name, item) for name in ("own", "folders", "excludes") for item in facts.pop(name)]
    output.print_rows(
        style, ("name", "value") if style == "csv" else None, [*facts.items(), *lists]
    )


def check(index: options.Index = None, style: options.Format = "table") -> None:
    """Read the whole index for damage, and rebuild bad caches.

    Example: nearpix check
    """
    health = Archive(index).check()
    rows = [("rebuilt", what) for what in health.repaired]
    rows += [("problem", what) for what in health.problems]
    if style == "json":
        output.print_json({"ok": not health.problems, **asdict(health)})
    else:
        header = ("finding", "detail") if style == "csv" else None
        output.print_rows(style, header, rows or [("ok", "the index is sound")])
    if health.problems:
        output.say(
            "nearpix: the index is damaged; if no remedy is given above, "
            "restore it, or ingest into a new index"
        )
        raise Exit(1)


def compact(
    drop_missing: Annotated[
        bool, Option("--drop-missing", help="Also erase what is kept for files that have gone.")
    ] = False,
    index: options.Index = None,
) -> None:
    """Shrink the index.

    Example: nearpix compact --drop-missing
    """
    output.say(f"Freed {Archive(index).compact(drop_missing=drop_missing) / 1e6:.1f} MB.")


def forget(folder: Annotated[str, Argument(metavar="FOLDER")], index: options.Index = None) -> None:
    """Erase a folder from the index. Its photos stay on the disk.

    Example: nearpix forget ~/Pictures/private
    """
    archive = Archive(index)
    output.say(f"Forgot {counted(archive.forget(folder), 'file')}.")
    if any(Path(folder).resolve().is_relative_to(root) for root in archive.info().folders):
        output.say("It stays out of the index until you name it again: nearpix ingest FOLDER")


def relocate(
    old: Annotated[str, Argument(metavar="OLD")],
    new: Annotated[str, Argument(metavar="NEW")],
    index: options.Index = None,
) -> None:
    """Tell the index that a folder has moved.

    Example: nearpix relocate /media/disk/photos /mnt/nas/photos
    """
    output.say(f"Relocated {counted(Archive(index).relocate(old, new), 'file')}.")


@filtered
def export(
    wanted: Filter,
    out: Annotated[Path, Argument(metavar="OUT", help="A .parquet or .npz file.")],
    probes: Annotated[
        str | None,
        Option(
            metavar="KIND",
            help="learned, words, classic, shape or your model's stem. Default: the index's.",
        ),
    ] = None,
    index: options.Index = None,
) -> None:
    """Write every file's path, facts and vector.

    Example: nearpix export photos.parquet
    """
    output.say(
        f"Wrote {counted(Archive(index).export(out, probes, **vars(wanted)), 'file')} to {out}."
    )
