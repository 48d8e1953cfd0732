"""How soon the page answers in Chromium, and how smoothly it scrolls, on a large index."""

import shutil
import statistics
import tempfile
from functools import partial
from pathlib import Path

import typer
from playwright.sync_api import Page, sync_playwright

from nearpix.eval.benchmarks import race, synthetic
from nearpix.eval.benchmarks.timing import markdown, seconds

WORDS = ("a red bus", "a lobster", "grand piano", "flamingos in water", "a watch")
_SCREEN_IS_FULL = """new Promise((resolve) => {
    const check = () => {
        const seen = [...document.querySelectorAll(SELECTOR)].filter(
            (tile) => tile.getBoundingClientRect().top < innerHeight);
        if (seen.length && seen.every((tile) => tile.querySelector("img"))) resolve();
        else requestAnimationFrame(check);
    };
    check();
})"""
_FRAME_TIMES = """async () => {
    const times = [];
    for (let frame = 0; frame < 300; frame++) {
        scrollBy(0, 40);
        times.push(await new Promise(requestAnimationFrame));
    }
    return times.slice(1).map((time, frame) => time - times[frame]);
}"""


def main(photos: Path, count: int = 100_000) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        archive = synthetic.Mixer(photos).archive(Path(scratch), count)
        archive.ingest()
        measure(archive.folder)


def measure(index: Path) -> None:
    """The server has been running for two seconds, and has had no request."""
    with race.serving(index) as (_, address), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.wait_for_timeout(2000)
        first = seconds(partial(_open, page, f"http://{address}/?token={race.TOKEN}"))
        frames = statistics.quantiles(page.evaluate(_FRAME_TIMES), n=20)
        searches = [seconds(partial(_search, page, words)) for words in WORDS]
    rows = [
        ["The first screen is full of pictures, ms", 1000 * first],
        ["A search by words fills the screen, median ms", 1000 * statistics.median(searches)],
        ["The slowest of those five, ms", 1000 * max(searches)],
        ["A frame while scrolling, median ms", frames[9]],
        ["The same, 95th percentile", frames[18]],
    ]
    markdown(["The page", ""], ([name, f"{figure:.0f}"] for name, figure in rows))


def _open(page: Page, address: str) -> None:
    page.goto(address)
    page.evaluate(_SCREEN_IS_FULL.replace("SELECTOR", "'.tile'"))


def _search(page: Page, words: str) -> None:
    page.evaluate("document.querySelector('.grid').dataset.old = ''")
    page.fill("#words", words)
    page.keyboard.press("Enter")
    page.evaluate(_SCREEN_IS_FULL.replace("SELECTOR", "'.grid:not([data-old]) .tile'"))


if __name__ == "__main__":
    typer.run(main)
