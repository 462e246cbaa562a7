from dataclasses import replace
from itertools import combinations

import cv2
import numpy as np
import pandas as pd
import pytest
import shapely
from shapely import affinity

from napari_renal import Study, analyze, measure_study, open_slide
from napari_renal.samples import SyntheticKidney, SyntheticSeries
from napari_renal.samples.kidney.layout import Kind
from napari_renal.samples.pyramid import write_pyramid
from napari_renal.sections import biopsy
from napari_renal.sections.growing import grown
from napari_renal.sections.pieces import Piece
from napari_renal.sections.seeds import Seed
from napari_renal.sections.warp import Rigid, as_points
from napari_renal.study import SlideObject, judging
from tests.learn import discs
from tests.measure.builders import add_slide, predicted, record_run
from tests.sections.cores import add, core, links_of

MPP = 4


def test_links_in_synthetic_series_50_um_apart(study):
    right = found = true = 0
    for seed in range(20, 24):
        plan = SyntheticSeries(4000, seed=seed).plan([100, 150, 200])
        objects = [SlideObject(part, "Tissue") for part in shapely.get_parts(plan.tissue)]
        for profile in plan.large:
            class_name = "Artery" if profile.kind is Kind.ARTERY else "Glomerulus"
            objects.append(SlideObject(profile.outline, class_name, name=profile.name))
        links = links_of(study, add_slide(study, f"s{seed}", objects, size=(9000, 9000)))
        names = {item.id: item.name for item in objects}
        truth = {(a, b) for a, b in combinations(links.profiles, 2) if names[a.id] == names[b.id]}
        pairs = {pair for group in links.glomeruli for pair in combinations(group, 2)}
        right, found, true = right + len(truth & pairs), found + len(pairs), true + len(truth)
    assert true > 30 and 2 * right / (found + true) >= 0.9


@pytest.fixture(scope="module")
def tissue():
    """A picture of one core, and its outlines: too few glomeruli to match by, so texture must."""
    kidney = SyntheticKidney(2400, 1000, seed=4, mpp=MPP, glomeruli=2, arteries=0)
    outlines = [(o.geometry, o.class_name) for o in kidney.objects]
    return kidney.render(), [pair for pair in outlines if pair[1] in ("Tissue", "Glomerulus")]


def add_picture(study, name, picture, outlines):
    def render(region):
        x, y = int(region.x), int(region.y)
        return np.pad(picture, ((0, 512), (0, 512), (0, 0)), "edge")[y : y + 512, x : x + 512]

    path = study.folder.parent / f"{name}.tif"
    write_pyramid(path, render, picture.shape[1], picture.shape[0], MPP)
    with open_slide(path) as slide, study.add(slide) as store:
        store.update_record(patient="P")
        store.journal.apply("Add", after=[SlideObject(*pair) for pair in outlines])
    return path


@pytest.mark.parametrize(("degrees", "mirrored"), [(70, False), (200, True)])
def test_texture_finds_a_turned_recoloured_section_and_lasts_without_the_files(
    study, tissue, degrees, mirrored
):
    picture, outlines = tissue
    matrix = cv2.getRotationMatrix2D((0, 0), degrees, 1.04) * (1, -1 if mirrored else 1, 1)
    matrix[:, 2] = 400 - matrix[:, :2] @ (300, 125)
    turned = cv2.warpAffine(picture[..., ::-1], matrix, (800, 800), borderValue=(244,) * 3)
    terms = [*matrix[:, :2].ravel(), *matrix[:, 2]]
    moved = [(affinity.affine_transform(outline, terms), name) for outline, name in outlines]
    paths = add_picture(study, "a", picture, outlines), add_picture(study, "b", turned, moved)

    links = links_of(study, "a")
    (match,) = links.stack.matches
    assert match.evidence > 10 and match.warp.mirrored == mirrored
    piece = links.stack.piece_at("a", 0j)
    (landing,) = links.stack.follow(piece, np.array([MPP * (200 + 100j)]))
    assert abs(landing.points[0] / MPP - complex(*matrix @ (200, 100, 1))) < 4

    for path in paths:
        path.unlink()
    biopsy._RECENT.clear()
    row = measure_study(study).patients.iloc[0]
    assert (row.glomerulus_count, row.section_match) == (2, "sure")


def test_sections_that_touch_are_told_apart_within_one_piece(study, tissue):
    picture, outlines = tissue
    step = 170
    both = np.full((len(picture) + step, *picture.shape[1:]), 255, np.uint8)
    both[: len(picture)] = picture
    both[step:] = np.minimum(both[step:], picture)
    outlines = [*outlines, *((affinity.translate(o, 0, step), name) for o, name in outlines)]
    whole = shapely.union_all([outline for outline, name in outlines if name == "Tissue"])
    assert whole.geom_type == "Polygon"
    add_picture(study, "a", both, [(whole, "Tissue"), *(p for p in outlines if p[1] != "Tissue")])
    row = measure_study(study).slides.iloc[0]
    assert (row.glomerulus_count, row.glomerulus_profile_count, row.section_count) == (2, 4, 2)


def test_two_cores_from_one_needle_are_different_tissue(study):
    kidney = SyntheticKidney(3400, 2000, seed=1, cores=2, glomeruli=16, arteries=6, mpp=MPP)
    kept = ("Tissue", "Glomerulus", "Artery")
    outlines = [(o.geometry, o.class_name) for o in kidney.objects if o.class_name in kept]
    add_picture(study, "a", kidney.render(), outlines)
    row = measure_study(study).slides.iloc[0]
    assert (row.glomerulus_count, row.section_count) == (16, 1)


def test_drawings_are_not_sections(study):
    """The same outlines on blank pictures, and marks on a grid, are alike by construction."""
    outlines = [(item.geometry, item.class_name) for item in core()]
    in_pixels = [(shapely.transform(o, lambda xy: xy / MPP), name) for o, name in outlines]
    for shade in (200, 210):
        add_picture(study, f"blank{shade}", np.full((220, 820, 3), shade, np.uint8), in_pixels)
    add(study, "grid", *[core([(400 * n, 400) for n in range(1, 7)])] * 2, patient="Q")
    assert measure_study(study).patients["glomerulus_count"].tolist() == [12, 12]


def test_an_unsure_outline_that_two_close_sections_lack_counts_once_it_is_accepted(study, tissue):
    picture, outlines = tissue
    for number in range(3):
        add_picture(study, f"s{number}", picture - number, outlines)
        record_run(study, f"s{number}", "Glomerulus")
    real = shapely.union_all([outline for outline, name in outlines if name == "Glomerulus"])
    room = outlines[0][0].buffer(-40).difference(real.buffer(60))
    stray = predicted(room.point_on_surface().buffer(12), "Glomerulus", "No lesion")
    with study.store("s1") as store:
        store.journal.apply("Add", after=[stray := replace(stray, confidence=0.6)])
        assert measure_study(study).patients["glomerulus_count"].item() == 2
        judging.accept(store, [stray])
        assert measure_study(study).patients["glomerulus_count"].item() == 3


def test_a_pattern_is_no_series_of_sections(study):
    discs.add_slide(study, 7, columns=6, rows=5)
    assert measure_study(study).slides["glomerulus_count"].item() == 30


def test_whole_sections_in_stains_that_share_no_texture_match_by_their_gaps(shared_data, tmp_path):
    folder = shared_data / "serial-rat"
    index = pd.read_csv(folder / "index.csv")
    paths = [folder / name for name in index["image"]]
    analyze(paths, tmp_path, models="tissue", mpp=10, species="mouse")
    for store in (study := Study(tmp_path)).stores():
        store.update_record(patient="Rat")
    stack = links_of(study, paths[0].stem).stack
    here, there = (pd.read_csv(folder / name, index_col=0) for name in index["landmarks"])
    both = here.index.intersection(there.index)
    here, there = (as_points(10.0 * marks.loc[both].to_numpy()) for marks in (here, there))
    (landing,) = stack.follow(stack.piece_at(paths[0].stem, here.mean()), here)
    assert np.median(np.abs(landing.points - there)) < 45


def test_gaps_do_not_count_against_a_section_whose_picture_is_away():
    glomeruli = as_points(np.random.default_rng(0).uniform(500, 4500, (30, 2)))

    def holed(piece):
        picture = np.full((540, 540), 240, np.uint8)
        picture[20:-20, 20:-20] = 120
        for corner in range(60, 480, 40):
            picture[corner : corner + 12, corner : corner + 12] = 240
        return picture

    pictured, bare = (
        Piece("a", shapely.box(0, 0, 5000, 5000), glomeruli, glomeruli[:0], load)
        for load in (holed, lambda piece: None)
    )
    seed = Seed(Rigid(), glomeruli[:2], glomeruli[:2], 15, 0)
    assert len(pictured.gaps) > 5
    assert grown(pictured, bare, seed)[1] == pytest.approx(grown(bare, bare, seed)[1])
