"""Outlines against the shapes that were painted. Tiles of the toy models advance by 64 px."""

import numpy as np
import pytest
import shapely
from shapely import box

from napari_renal.models.card import Classifier, Output, Preset
from napari_renal.segment import RunOptions, class_probability
from napari_renal.segment.grid import Grid
from napari_renal.segment.ground import trimmed
from napari_renal.segment.instances import Instance, _split
from napari_renal.slides import ArraySlide, PixelSize, Region
from tests.segment import toys
from tests.segment.toys import (
    BLUE,
    GLASS,
    GREEN,
    PINK,
    RED,
    assert_found,
    by_id,
    disc,
    picture,
    run,
)

AWKWARD = {
    "on a tile's edge": disc(64, 30, 16),
    "on the corner of four tiles": disc(128, 128, 20),
    "on the corner of four blocks": disc(192, 192, 22),
    "ending exactly on a seam": box(20, 150, 64, 192),
    "starting exactly on a seam": box(192, 64, 230, 100),
    "larger than a block": disc(420, 200, 130),
    "in the image's corner": box(570, 0, 610, 30),
    "on the image's last row": box(100, 420, 140, 450),
}
SNAKE = box(20, 350, 590, 400).difference(box(20, 362, 570, 388))


@pytest.fixture(scope="module")
def awkward():
    return picture(610, 450, [*((RED, shape) for shape in AWKWARD.values()), (BLUE, SNAKE)])


def test_objects_on_seams_appear_once_and_whole_whatever_the_tile_size(fresh, awkward):
    results = []
    for tiling in ({}, {"tile_px": 64}, {"tile_px": 256, "margin_px": 10}):
        slide, store = fresh(awkward)
        run(slide, store, [toys.spots(**tiling)])
        assert_found(store.objects(), [*AWKWARD.values(), SNAKE])
        results.append(by_id(store.objects()))
    assert results[0] == results[1] == results[2]


def test_outlines_follow_pixel_edges_and_end_on_the_images_edge(fresh):
    shapes = [box(40, 20, 100, 60), box(150, 0, 202, 40), box(0, 90, 30, 130)]
    slide, store = fresh(picture(202, 130, [(BLUE, shape) for shape in shapes]))
    run(slide, store, [toys.spots()])
    found = sorted((item.geometry for item in store.objects()), key=lambda outline: -outline.area)
    for outline, shape in zip(found, shapes, strict=True):
        assert outline.bounds == pytest.approx(shape.bounds, abs=0.15)
        assert outline.area == pytest.approx(shape.area, rel=0.01)
    assert (found[1].bounds[1], found[1].bounds[2]) == (0, 202)
    assert (found[2].bounds[0], found[2].bounds[3]) == (0, 130)


@pytest.mark.parametrize("seed", range(6))
def test_a_view_run_equals_the_full_run_within_the_view(fresh, awkward, seed):
    rng = np.random.default_rng(seed)
    image = awkward if seed % 2 else toys.scattered(seed=seed)[0]
    x, y, width, height = rng.uniform((60, 60, 60, 60), (400, 250, 300, 200))
    view = disc(x, y, width / 2) if seed > 3 else box(x, y, x + width, y + height)
    (slide, full), (_, partial) = fresh(image), fresh(image)
    run(slide, full, toys.gated())
    run(slide, partial, toys.gated(), view)
    expected = [item for item in full.objects() if item.geometry.intersects(view)]
    assert len(expected) > 1
    assert by_id(partial.objects()) == by_id(expected)
    run(slide, partial, toys.gated())
    assert by_id(partial.objects()) == by_id(full.objects())


def test_touching_round_objects_are_split_and_a_long_one_is_not(fresh):
    chain = [disc(140, 60, 30), disc(194, 64, 28), disc(238, 90, 26)]
    long = shapely.LineString([(40, 160), (260, 170)]).buffer(20)
    slide, store = fresh(picture(300, 220, [(RED, shape) for shape in [*chain, long]]))
    run(slide, store, [toys.spots()])
    assert_found(store.objects(), [*chain, long], 0.88)


def test_objects_that_share_a_border_are_parted_and_grown_back(fresh):
    cells = [box(x, 40, x + 50, 90) for x in (40, 90, 140, 190)]
    shapes = [(GREEN, cell) for cell in cells] + [(BLUE, cell.buffer(-2)) for cell in cells]
    model = toys.toy(
        {"pink": PINK, "blue": BLUE, "border": GREEN},
        name="rims",
        mpp=1,
        outputs=(Output(class_name="Tubule", channels=("blue",), border_px=2),),
    )
    slide, store = fresh(picture(280, 130, shapes))
    run(slide, store, [model])
    assert_found(store.objects(), cells, 0.98)


def test_holes_are_kept_or_filled_as_the_card_says_and_specks_are_dropped(fresh):
    rings = [disc(x, 64, 40).difference(disc(x, 64, 20)) for x in (64, 192)]
    shapes = [(RED, rings[0]), (BLUE, rings[1]), (RED, box(120, 10, 126, 16))]
    slide, store = fresh(picture(260, 130, shapes))
    run(slide, store, [toys.spots()])
    assert_found(store.objects(), [disc(64, 64, 40), rings[1]])


def test_a_block_within_a_rings_hole_neither_drops_the_ring_nor_adds_its_islands(fresh):
    ring = disc(288, 288, 190).difference(disc(288, 288, 160))
    slide, store = fresh(picture(576, 576, [(RED, ring), (RED, disc(288, 288, 20))]))
    run(slide, store, [toys.spots(outputs=(toys.GLOMERULI,))])
    assert_found(store.objects(), [disc(288, 288, 190)])


@pytest.mark.parametrize("whole_slide", [False, True])
def test_doubtful_objects_are_dropped_if_the_card_says_so(fresh, whole_slide):
    faint = tuple((0.505 * np.array(RED) + 0.495 * np.array(toys.PINK)).astype(int).tolist())
    slide, store = fresh(picture(260, 130, [(RED, disc(64, 64, 40)), (faint, disc(192, 64, 40))]))
    run(slide, store, [toys.spots(outputs=(toys.GLOMERULI,), whole_slide=whole_slide)])
    doubtful, sure = sorted(item.confidence for item in store.objects())
    strict = toys.GLOMERULI.model_copy(update={"min_confidence": (doubtful + sure) / 2})
    run(slide, store, [toys.spots(outputs=(strict,), whole_slide=whole_slide)])
    assert_found(store.objects(), [disc(64, 64, 40)])


def test_neighbours_have_ids_that_lie_together_in_the_stores_index(fresh):
    slide, store = fresh(picture(700, 130, [(RED, disc(x, 64, 30)) for x in (64, 192, 600)]))
    run(slide, store, [toys.spots()])
    left, middle, far = (o.id for o in sorted(store.objects(), key=lambda o: o.geometry.bounds))
    assert left != middle and left[:6] == middle[:6] != far[:6]


def test_an_island_in_a_filled_hole_is_not_a_second_object(fresh):
    ring = disc(100, 100, 70).difference(disc(100, 100, 45))
    slide, store = fresh(picture(190, 190, [(RED, ring), (RED, disc(100, 100, 15))]))
    run(slide, store, [toys.spots()])
    assert_found(store.objects(), [disc(100, 100, 70)])


def test_a_block_that_sees_only_an_objects_hole_does_not_remove_it(fresh):
    ring = disc(192, 192, 70).difference(disc(192, 192, 45))
    slide, store = fresh(picture(400, 300, [(RED, ring)]))
    run(slide, store, [toys.spots()], box(0, 0, 200, 200))
    assert_found(store.objects(), [disc(192, 192, 70)])


def test_parts_stay_inside_their_holder_and_others_outside_it(fresh):
    outputs = (
        Output(class_name="Glomerulus", channels=("red",)),
        Output(class_name="Tuft", channels=("blue",), inside="Glomerulus"),
        Output(class_name="Tubule", channels=("blue",), outside=("Glomerulus",)),
    )
    holder, inner, outer = disc(192, 70, 50), disc(192, 70, 24), disc(60, 70, 24)
    slide, store = fresh(picture(280, 140, [(RED, holder), (BLUE, inner), (BLUE, outer)]))
    run(slide, store, [toys.spots(outputs=outputs)])
    for class_name, shape in [("Glomerulus", holder), ("Tuft", inner), ("Tubule", outer)]:
        assert_found(store.objects(classes=[class_name]), [shape])


@pytest.mark.parametrize(("x_um", "y_um"), [(0.25, 0.25), (0.5, 0.25), (0.37, 0.81), (2, 2)])
def test_shapes_keep_their_size_in_microns_at_any_pixel_size(fresh, x_um, y_um):
    circle = shapely.transform(disc(130, 70, 40), lambda xy: xy / (x_um, y_um))
    slide = ArraySlide(picture(int(230 / x_um), int(140 / y_um), [(RED, circle)]))
    slide.pixel_size = PixelSize(x_um, y_um, "test")
    slide, store = fresh(slide)
    run(slide, store, toys.gated())
    (found,) = store.objects(classes=["Glomerulus"])
    assert found.geometry.area * x_um * y_um == pytest.approx(np.pi * 40**2, rel=0.03)
    assert found.geometry.centroid.distance(circle.centroid) * max(x_um, y_um) < 1


@pytest.mark.parametrize("noise", [0, 5])
@pytest.mark.parametrize("grey", [255, 128, 0])
def test_empty_slides_yield_nothing_but_count_as_assessed(fresh, grey, noise):
    pixels = np.random.default_rng(0).normal(grey, noise, (210, 330, 3))
    slide, store = fresh(pixels.clip(0, 255).astype(np.uint8))
    run(slide, store, toys.gated())
    assert store.objects() == []
    assert store.assessed("Glomerulus").area == 210 * 330


def test_a_flat_colour_yields_nothing_whatever_the_network_says(fresh):
    slide, store = fresh(np.full((100, 200, 3), RED, np.uint8))
    run(slide, store, [toys.spots()])
    assert store.objects() == []


@pytest.mark.parametrize("size", [(1, 1), (3, 200), (200, 3)])
def test_slivers_of_images_run(fresh, size):
    slide, store = fresh(picture(*size, [(RED, box(0, 0, 2, 2))], background=GLASS))
    run(slide, store, toys.gated())
    assert store.objects() == []
    assert all(done.finished for done in store.runs.all())


def test_tissue_pieces_are_whole_across_chunks(fresh):
    """At 4 µm/px, the mask is labelled in chunks of 256 px."""
    horseshoe = box(40, 40, 560, 300).difference(box(40, 100, 500, 240))
    ring = disc(256, 420, 90).difference(disc(256, 420, 40))
    shapes = [(PINK, horseshoe), (PINK, ring), (PINK, disc(500, 450, 3))]
    slide, store = fresh(ArraySlide(picture(600, 530, shapes, background=GLASS), mpp=4))
    run(slide, store, [toys.tissue()], box(0, 0, 10, 10))
    assert_found(store.objects(), [horseshoe, ring], 0.96)


def test_a_thin_core_costs_a_part_of_its_tiles_and_gives_the_same_objects(fresh, monkeypatch):
    spots = [disc(150, y, 16) for y in range(50, 500, 55)]
    shapes = [(PINK, box(120, 10, 180, 500)), *((RED, spot) for spot in spots)]
    image, read = picture(512, 512, shapes, background=GLASS), Grid.read_mirrored
    (slide, whole), (_, fitted) = fresh(image), fresh(image)
    tissue, gated = toys.gated(tile_px=512)
    run(slide, whole, [toys.spots(tile_px=512)])
    run(slide, fitted, [tissue])
    seen = []
    monkeypatch.setattr(Grid, "read_mirrored", lambda g, w: seen.append(w.shape) or read(g, w))
    run(slide, fitted, [tissue, gated])
    assert_found(fitted.objects(classes=["Glomerulus"]), spots)
    assert by_id(fitted.objects(classes=["Glomerulus"])) == by_id(whole.objects())
    assert 0 < np.prod(seen, axis=1).sum() < 512**2 / 3


@pytest.mark.parametrize("smoothing_px", [1, 6])
def test_regions_share_out_the_tissue_and_a_speck_joins_its_neighbour(fresh, smoothing_px):
    outputs = tuple(
        Output(class_name=name, channels=(colour,), inside="Tissue", min_area_um2=900)
        for name, colour in (("Cortex", "pink"), ("Medulla", "red"), ("Other tissue", "blue"))
    )
    cortex, medulla, crumb = box(20, 20, 300, 140), box(300, 20, 560, 140), box(40, 170, 240, 290)
    specks = [(RED, disc(100, 80, 10)), (PINK, disc(400, 80, 10)), (BLUE, box(500, 20, 520, 40))]
    shapes = [(PINK, cortex), (RED, medulla), (BLUE, crumb), *specks]
    slide, store = fresh(picture(600, 310, shapes, background=GLASS))
    run(slide, store, toys.gated(outputs=outputs, whole_slide=True, smoothing_px=smoothing_px))
    for output, shape in zip(outputs, (cortex, medulla, crumb), strict=True):
        assert_found(store.objects(classes=[output.class_name]), [shape], 0.85)
    tissue = shapely.union_all([item.geometry for item in store.objects(classes=["Tissue"])])
    regions = [item.geometry for item in store.objects() if item.class_name != "Tissue"]
    assert shapely.area(regions).sum() == pytest.approx(tissue.area)
    assert shapely.union_all(regions).area == pytest.approx(tissue.area)


def test_ground_of_any_size_is_kept_within_the_tissue_and_a_view_agrees(fresh):
    ground = Output(
        class_name="Unrecognised",
        channels=("blue",),
        is_ground=True,
        max_size_px=64,
        inside="Tissue",
        outside=("Glomerulus",),
    )
    band, spot, view = box(20, 50, 560, 110), disc(200, 80, 20), box(150, 0, 260, 160)
    shapes = [(PINK, box(20, 20, 560, 140)), (BLUE, band), (RED, spot)]
    image = picture(600, 160, shapes, background=GLASS)
    (slide, full), (_, partial) = fresh(image), fresh(image)
    models = toys.gated(outputs=(toys.GLOMERULI, ground))
    run(slide, full, models)
    run(slide, partial, models, view)
    parts = [item.geometry for item in full.objects(classes=["Unrecognised"])]
    assert toys.iou(shapely.union_all(parts), band.difference(spot)) > 0.97
    assert shapely.area(parts).sum() == pytest.approx(shapely.union_all(parts).area)
    assert by_id(partial.objects()) == by_id(
        o for o in full.objects() if o.geometry.intersects(view)
    )


def test_objects_off_the_tissue_are_left_out(fresh):
    on, off = disc(80, 80, 20), disc(260, 80, 20)
    shapes = [(PINK, box(20, 20, 180, 140)), (RED, on), ((0, 0, 0), off)]  # black passes for red
    slide, store = fresh(picture(320, 160, shapes, background=GLASS))
    run(slide, store, toys.gated())
    assert_found(store.objects(classes=["Glomerulus", "Tubule"]), [on])


def test_flips_are_turned_back_before_they_are_averaged(fresh, awkward):
    (slide, plain), (_, averaged) = fresh(awkward), fresh(awkward)
    run(slide, plain, [toys.spots()])
    run(slide, averaged, [toys.spots()], tta=True)
    assert by_id(averaged.objects()) == by_id(plain.objects())


def test_flips_are_really_averaged(awkward):
    slide, model = ArraySlide(awkward, mpp=1), toys.spots(lopsided=True)
    region, edge = Region(192, 64, 64, 64), np.s_[10, 30:46]
    plain, averaged = (
        class_probability(slide, model, "Glomerulus", region, RunOptions(tta=tta))[0][edge]
        for tta in (False, True)
    )
    assert not np.isclose(plain, 0.5, atol=0.1).any()
    assert np.isclose(averaged, 0.5, atol=0.01).sum() == 2


def test_the_mouse_preset_finds_smaller_objects(fresh):
    model = toys.spots(mouse=Preset(mpp=0.5, min_area_um2={"Glomerulus": 10}))
    slide, store = fresh(picture(100, 80, [(RED, box(40, 40, 46, 46))]))
    run(slide, store, [model])
    assert store.objects() == []
    run(slide, store, [model], species="mouse")
    assert_found(store.objects(), [box(40, 40, 46, 46)], 0.85)


def test_the_classifier_names_lesions_or_rejects(fresh):
    spec = Classifier(
        class_name="Glomerulus",
        lesions=("No lesion", "Global sclerosis"),
        encoder=toys.ENCODER,
        depth=2,
        size_px=32,
    )
    slide, store = fresh(picture(160, 80, [(RED, disc(40, 40, 20)), (BLUE, disc(110, 40, 20))]))
    run(slide, store, [toys.spots(classifier=spec, label_logits=(-9, 0, np.log(3)))])
    found = {item.class_name: item for item in store.objects()}
    assert (found["Glomerulus"].lesion, found["Tubule"].lesion) == ("Global sclerosis", None)
    assert found["Glomerulus"].lesion_confidence == pytest.approx(0.75, abs=0.01)
    run(slide, store, [toys.spots(classifier=spec, label_logits=(9, 0, 0))])
    assert toys.tally(store.objects()) == {"Tubule": 1}


def test_fluorescence_is_scaled_by_the_whole_image_in_the_chosen_channel_and_plane(fresh):
    stack = np.full((2, 2, 140, 300), 100, np.uint16)
    stack[0, 0, 20:60, 20:60] = stack[0, 1, 80:120, 40:90] = stack[1, 0, 40:80, 100:160] = 3000
    stack[0, :, 40:80, 230:270] = 400  # the brightest thing in its tiles, but dim
    first, second, other = box(20, 20, 60, 60), box(40, 80, 90, 120), box(100, 40, 160, 80)
    slide, store = fresh(ArraySlide(stack, mpp=0.05))
    for changes, shapes in [({}, [first, second]), ({"z": 1}, [second]), ({"channel": 1}, [other])]:
        run(slide, store, [toys.glow()], **changes)
        assert_found(store.objects(), shapes, 0.97)


def test_ground_that_meets_no_holder_is_dropped():
    stretch = Instance(shapely.box(0, 0, 50, 50), 0.9)
    assert trimmed(stretch, [shapely.box(100, 0, 150, 50)], [], 10) == []


def test_touching_objects_part_the_same_way_wherever_they_lie_in_memory():
    y, x = np.mgrid[:118, :105]
    rng, held = np.random.default_rng(0), []
    for _ in range(20):
        (x1, y1), (x2, y2) = rng.uniform([(30, 30), (62, 74)], [(42, 42), (74, 86)])
        mask = (np.hypot(x - x1, y - y1) < 30) | (np.hypot(x - x2, y - y2) < 30)
        ways = set()
        for size in rng.integers(1, 60_000, 8):
            held.append(np.empty(size, np.uint8))
            ways.add(np.array(_split(mask, 100)).tobytes())
        assert len(ways) == 1
