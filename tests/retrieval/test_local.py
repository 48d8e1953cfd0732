"""Keypoints, `locate` and shared fragments."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps
from skimage import data
from skimage.draw import polygon2mask
from support import PHOTOS, draw_files, drawing, names, photo

from nearpix.eval.benchmarks import edits
from nearpix.retrieval import Archive, UsageError, describe, fragments
from nearpix.retrieval.descriptors import mops
from nearpix.retrieval.descriptors.mops import Keypoints
from nearpix.retrieval.matching import geometry, inverted_file, verification
from nearpix.retrieval.matching.fragments import affine_maps, decompose
from nearpix.retrieval.search import locate

seeds = st.integers(0, 2**32)


def polygon(outline):
    return np.array(outline) @ np.array([1, 1j])


@pytest.fixture(scope="module")
def album(tmp_path_factory):
    folder = tmp_path_factory.mktemp("album")
    draw_files(folder, range(40))
    for name in PHOTOS[:4]:
        photo(name).save(folder / name, quality=95)
    Image.new("RGB", (50, 50), "white").save(folder / "blank.png")
    archive = Archive(tmp_path_factory.mktemp("album-index"))
    archive.ingest(folder, probes="classic")
    return archive


def test_a_descriptor_is_the_haar_transform_of_an_oriented_patch():
    grey = np.asarray(photo().convert("L"))
    found = mops.detect(grey, first=1, step=0.01, most=20)
    assert len(found) >= 20
    assert pytest.approx(np.eye(64), abs=1e-6) == mops._BASIS @ mops._BASIS.T
    smooth, diagonal = cv2.GaussianBlur(grey.astype(np.float32), (7, 7), 1.1), np.hypot(*grey.shape)
    for place, frame, vector in zip(
        found.places * diagonal, found.frames * diagonal, found.vectors, strict=True
    ):
        points = [
            place - 0.5 - 0.5j + frame * complex(x - 3.5, y - 3.5) / 4
            for y in range(8)
            for x in range(8)
        ]
        patch = np.array(
            [cv2.getRectSubPix(smooth, (1, 1), (p.real, p.imag))[0, 0] for p in points]
        )
        plain = mops._BASIS @ ((patch - patch.mean()) / patch.std()) * mops._GAIN
        assert vector @ plain / np.linalg.norm(plain) > 0.995


def test_uniqueness_counts_the_neighbours_within_epsilon():
    vectors = mops.for_query(np.asarray(photo(side=100).convert("L"))).vectors
    plain = [sum(1 - a @ b < mops.UNIQUENESS_EPSILON for b in vectors) - 1 for a in vectors]
    assert mops.neighbour_counts(vectors).tolist() == plain


def test_stored_keypoints_are_few_and_survive_packing_and_mirroring():
    grey = np.asarray(photo().convert("L"))
    found = mops.for_index(grey)
    back = Keypoints.unpack(found.packed().tobytes())
    assert len(found) == mops.STORED
    assert np.abs(back.places - found.places).max() < 1e-4
    assert np.abs(back.frames / found.frames - 1).max() < 0.03
    assert np.median((back.vectors * found.vectors).sum(axis=1)) > 0.97
    fit = geometry.align(back.mirrored(), mops.for_index(grey[::-1].copy()))
    assert fit.matrix[:2, :2] / fit.matrix[2, 2] == pytest.approx(np.eye(2), abs=0.01)


@given(seeds, st.integers(0, 40), st.floats(0, 1))
def test_the_quick_nonzero_and_warp_are_the_plain_ones(seed, count, share):
    random = np.random.default_rng(seed)
    mask = random.random((3, count)) < share
    assert geometry._sparse_nonzero(mask).tolist() == np.flatnonzero(mask).tolist()
    matrix, (x, y) = random.normal(size=(3, 3)), random.normal(size=(2, count))
    u, v, w = matrix @ [x, y, np.ones(count)]
    assert geometry.warp(matrix, x + 1j * y) == pytest.approx((u + 1j * v) / w)


@given(seeds)
def test_polygon_overlap_is_that_of_their_pixels(seed):
    random = np.random.default_rng(seed)
    a, b = (geometry.hull(random.uniform(0, 300, (6, 2)) @ np.array([1, 1j])) for _ in range(2))
    masks = [polygon2mask((300, 300), geometry.pairs(p)) for p in (a, b[::-1])]
    assert geometry.shared_area(a, b[::-1]) == pytest.approx((masks[0] & masks[1]).sum(), abs=60)


@pytest.mark.parametrize("error", [0, 1e-16, 1e-9, 1e-7, 1e-6, 1e-5, 1e-4])
def test_a_frame_overlaps_itself_wholly_under_a_map_that_is_nearly_the_identity(error):
    random = np.random.default_rng(0)
    for _ in range(50):
        frame = geometry.frame(*random.integers(100, 600, 2))
        shared = geometry.overlap(np.eye(3) + error * random.normal(size=(3, 3)), frame, frame)
        assert geometry.area(shared) == pytest.approx(frame[2].real * frame[2].imag, abs=1e-3)


def test_the_overlap_holds_nothing_from_past_the_horizon():
    random, ours, theirs = np.random.default_rng(0), geometry.frame(4, 3), geometry.frame(3, 4)
    x, y = (np.mgrid[:150, :200].reshape(2, -1) + 0.5) / 250
    crossings = 0
    for _ in range(200):
        matrix = np.eye(3) + random.normal(size=(3, 3)) * [[0.4], [0.4], [2]]
        u, v, w = np.linalg.solve(matrix, [x, y, np.ones(len(x))])
        covered = (w > 0) & (u > 0) & (u < 0.8 * w) & (v > 0) & (v < 0.6 * w)
        shared = geometry.overlap(matrix, ours, theirs)
        assert geometry.area(shared) == pytest.approx(covered.sum() / 250**2, abs=2e-3)
        depths = matrix[2] @ [ours.real, ours.imag, np.ones(4)]
        crossings += depths.min() < 0 < depths.max() and covered.any()
    assert crossings > 20


def test_points_lines_and_distant_polygons_share_no_area():
    square = geometry.frame(1, 1)
    for other in (
        square[:0],
        square[:2],
        np.zeros(3, complex),
        np.arange(3) / 4 + 0.1j,
        square + 5,
    ):
        assert geometry.shared_area(square, other) == geometry.iou(other, square) == 0


@pytest.mark.parametrize("name", PHOTOS[:4])
def test_a_turned_crop_finds_its_original(album, name):
    random = np.random.default_rng(0)
    for _ in range(2):
        assert names(album.locate(edits.turned_crop(photo(name), random))) == [name]


def test_the_outline_is_where_the_box_was(album):
    (found,) = album.locate(photo(side=512), box=(128, 64, 256, 192))
    truth = 100 + 50j + np.array([0, 200, 200 + 150j, 150j])
    assert geometry.iou(polygon(found.outlines[0]), truth) > 0.95
    with pytest.raises(UsageError, match="holds none"):
        album.locate(photo(), box=(900, 0, 10, 10))


def test_what_is_absent_or_blank_is_not_found(album):
    noise = np.random.default_rng(0).integers(0, 256, (200, 200), np.uint8)
    for image in (
        photo(PHOTOS[4]),
        drawing(999),
        noise,
        np.zeros((1, 1)),
        Image.new("RGB", (60, 50), "white"),
    ):
        assert album.locate(image) == []


def test_each_occurrence_gets_an_outline(tmp_path):
    scene = Image.new("RGB", (620, 340), "grey")
    for left, turn in ((10, 0), (320, 90)):
        scene.paste(photo(side=290).rotate(turn), (left, 20))
    (tmp_path / "photos").mkdir()
    scene.save(tmp_path / "photos/scene.png")
    Archive().ingest(tmp_path / "photos", probes="classic")
    (found,) = Archive().locate(photo())
    assert sorted(polygon(outline).mean().real for outline in found.outlines) == pytest.approx(
        [155, 465], abs=8
    )


def test_the_inverted_file_grows_in_segments(photos, archive, monkeypatch):
    monkeypatch.setattr(inverted_file, "SEGMENT_ROWS", 4)
    archive.galleries.inverted_file()
    for name in PHOTOS[:3]:
        photo(name).save(photos / name)
        archive.ingest()
        keypoints = Keypoints.unpack(describe(photo(name)).keypoints.tobytes())
        ids, _ = archive.galleries.inverted_file().vote(keypoints)
        assert ids[0] == len(archive.paths())
    (photos / PHOTOS[0]).unlink()
    archive.ingest()
    assert archive.locate(photo(PHOTOS[0])) == []
    assert (
        7
        not in archive.galleries.inverted_file().vote(
            mops.for_query(np.asarray(photo().convert("L")))
        )[0]
    )
    assert [names(archive.locate(photo(name))) for name in PHOTOS[1:3]] == [
        [n] for n in PHOTOS[1:3]
    ]
    archive.compact(drop_missing=True)
    assert names(archive.locate(photo(PHOTOS[2]))) == [PHOTOS[2]]


@given(seeds)
def test_a_triangles_map_decomposes_as_the_svd_says(seed):
    random = np.random.default_rng(seed)
    linear, shift = random.normal(size=(2, 2)), random.normal(size=2)
    linear[0] *= np.sign(np.linalg.det(linear))
    corners = np.array([[0, 0], [1, 0.2], [0.3, 1]])
    maps = affine_maps(*(polygon(points)[None] for points in (corners, corners @ linear.T + shift)))
    ((gamma, theta, *scales, x, y),) = decompose(*maps)
    u, singular, v = np.linalg.svd(linear)
    assert [x, y] == pytest.approx(shift)
    assert scales == pytest.approx([s - 1 if s >= 1 else 1 - 1 / s for s in singular])
    assert (u @ v)[:, 0] == pytest.approx([np.cos(gamma), np.sin(gamma)])
    assert singular[0] < 1.1 * singular[1] or abs(
        v[0] @ [np.cos(theta), -np.sin(theta)]
    ) == pytest.approx(1)


def test_shared_objects_are_found_each_once(cli, tmp_path):
    random, objects = np.random.default_rng(3), [photo(name) for name in (PHOTOS[0], PHOTOS[4])]
    scenes = [
        edits.composite(ImageOps.mirror(photo(name)), objects, random) for name in PHOTOS[1:3]
    ]
    for name, (pixels, _) in zip("ab", scenes, strict=True):
        Image.fromarray(pixels).save(tmp_path / f"{name}.png", compress_level=0)
    run = cli(
        "compare",
        tmp_path / "a.png",
        tmp_path / "b.png",
        "--fragments",
        "--format",
        "json",
        "--out",
        tmp_path / "o.png",
    )
    found = run.json()[0]["fragments"]
    for side, (_, truths) in zip("ab", scenes, strict=True):
        overlaps = np.array(
            [[geometry.iou(polygon(f[f"outline_{side}"]), t) for t in truths] for f in found]
        )
        assert (overlaps.shape, overlaps.max(axis=0).min() > 0.5) == ((2, 2), True)
    assert fragments(photo(), photo(PHOTOS[2])) == fragments(np.zeros((5, 5)), photo()) == []


def test_the_command_and_its_benchmark(cli, tmp_path):
    for name in PHOTOS[:2]:
        for side, image in (("references", photo(name)), ("queries", photo(name).rotate(25))):
            (tmp_path / "covers" / side / name).mkdir(parents=True)
            image.save(tmp_path / "covers" / side / name / "a.jpg")
    locate = [
        "--in",
        tmp_path / "covers/references",
        "--format",
        "json",
        "--sheet",
        tmp_path / "sheet.png",
    ]
    for line in cli("locate", tmp_path / "covers/queries", *locate).json():
        assert [r["path"] for r in line["results"] if r["outlines"]] == [
            line["query"].replace("queries", "references")
        ]
    photo(PHOTOS[2]).save(tmp_path / "covers/queries" / PHOTOS[0] / "other.jpg")
    run = cli("locate", tmp_path / "covers/queries" / PHOTOS[0] / "other.jpg", *locate)
    assert (run.code, run.json()[0]["results"], run.err) == (0, [], "Not found in the archive.\n")
    for side in ("queries", "references"):
        (tmp_path / "covers" / side / PHOTOS[0] / "empty.jpg").touch()
    run = cli(
        "eval", tmp_path / "covers", "--task", "locate", "--probes", "classic", "--format", "json"
    )
    (line,) = run.json()
    assert run.err.count("skipping") == 2
    assert (line["top1"], line["nothing"], line["images"]) == (2 / 3, 1 / 3, 2)


def test_a_slanted_view_is_found_once_it_is_squeezed(album, monkeypatch):
    upright = photo("chelsea.png")
    slanted = upright.resize((upright.width * 30 // 100, upright.height))
    assert names(album.locate(slanted)) == ["chelsea.png"]
    monkeypatch.setattr(locate, "SLANTS", ())
    assert album.locate(slanted) == []


def test_leaving_out_hopeless_votes_changes_no_others(album):
    query = mops.for_query(np.asarray(photo().convert("L")))
    rows, votes = album.galleries.inverted_file().vote(query)
    least = np.median(votes)
    kept = dict(zip(*album.galleries.inverted_file().vote(query, least=least), strict=True))
    assert kept == dict(zip(rows[votes >= least], votes[votes >= least], strict=True))
    assert 1 < len(kept) < len(rows)


def test_a_like_silhouette_is_not_a_shared_object(tmp_path, monkeypatch):
    horse = data.horse().astype(np.uint8) * 255
    y, x = np.indices(horse.shape, np.float32)
    for name, amount in zip(PHOTOS, (0, 5), strict=False):
        moved = x + amount * np.sin(y / 12), y + amount * np.sin(x / 12)
        ground = Image.fromarray(cv2.remap(horse, *moved, cv2.INTER_LINEAR, borderValue=255))
        coat = ImageEnhance.Brightness(photo(name).resize(ground.size)).enhance(0.8)
        Image.composite(Image.new("RGB", ground.size, "white"), coat, ground).save(tmp_path / name)
    archive = Archive(tmp_path / "index")
    archive.ingest(tmp_path, probes="classic")
    assert names(archive.locate(tmp_path / PHOTOS[0])) == [PHOTOS[0]]
    monkeypatch.setattr(verification, "_silhouette_discounts", lambda *_: 1)
    assert len(archive.locate(tmp_path / PHOTOS[0])) == 2
