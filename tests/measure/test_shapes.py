import math

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ellipe
from shapely import affinity

from napari_renal.measure.distances import nearest_distances
from napari_renal.measure.scan import Scan
from napari_renal.measure.shapes import SHAPES, SIZES, shape_features
from napari_renal.segment.tracing import trace
from napari_renal.slides import PixelSize
from tests.measure.builders import disc, ellipse, mask_outline, staircase


def features(geometry, mpp=1.0):
    return shape_features(np.array([geometry]), PixelSize(mpp, mpp, "test")).iloc[0]


def blob(seed, radius=20, roughness=0.12):
    rng = np.random.default_rng(seed)
    angle = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    waves = sum(
        rng.uniform(0, roughness) * np.sin(k * angle + rng.uniform(0, 7)) for k in (2, 3, 5)
    )
    xy = radius * (1 + waves) * np.array([rng.uniform(1, 2) * np.cos(angle), np.sin(angle)])
    return shapely.Polygon(xy.T)


def closed_form(a, b, hole=0):
    area = math.pi * (a * b - hole**2)
    perimeter = 4 * a * ellipe(1 - (b / a) ** 2) + 2 * math.pi * hole
    return {
        "area_um2": area,
        "perimeter_um": perimeter,
        "diameter_um": b - hole if hole else 2 * b,
        "major_axis_um": 2 * math.hypot(a, hole),
        "minor_axis_um": 2 * math.hypot(b, hole),
        "circularity": 4 * math.pi * area / perimeter**2,
        "solidity": 1 - hole**2 / (a * b),
        "roundness": area / (math.pi * (a**2 + hole**2)),
    }


@pytest.mark.parametrize("pixelated", [False, True])
@pytest.mark.parametrize(("a", "b", "hole"), [(60, 60, 0), (90, 40, 0), (80, 80, 30)])
def test_discs_ellipses_and_rings_match_their_closed_forms(a, b, hole, pixelated):
    shape = ellipse(500.3, 400.1, 2 * a, 2 * b, 25).difference(disc(500.3, 400.1, 2 * hole))
    found = features(staircase(shape) if pixelated else shape, mpp=0.5)
    for name, value in closed_form(a, b, hole).items():
        assert found[name] == pytest.approx(value, rel=0.01), name
    assert found["elongation"] == pytest.approx(1 - b / a, abs=0.005)
    assert found["eccentricity"] == pytest.approx(math.sqrt(1 - (b / a) ** 2), rel=0.01, abs=0.05)


def test_the_same_tissue_agrees_at_a_quarter_and_one_micron_a_pixel():
    shapes = [affinity.translate(blob(seed), seed / 7, seed / 3) for seed in range(12)]
    fine, coarse = (
        shape_features(
            np.array(
                [staircase(affinity.scale(s, 1 / mpp, 1 / mpp, origin=(0, 0))) for s in shapes]
            ),
            PixelSize(mpp, mpp, "test"),
        )
        for mpp in (0.25, 1)
    )
    assert (coarse.mean() / fine.mean() - 1).abs().max() < 0.015
    each = [*SIZES, "circularity", "solidity", "roundness"]
    assert (coarse[each] / fine[each] - 1).abs().max().max() < 0.03


@pytest.mark.parametrize("step", [0.5, 1, 4, 10.37])
def test_a_staircase_of_any_step_does_not_lengthen_the_perimeter(step):
    shape = ellipse(0.4, 0.2, 40 * step, 25 * step, 33)
    rounded = shapely.transform(staircase(shape, step), lambda xy: xy.round(2))
    assert rounded.length > 1.2 * shape.length
    assert features(rounded)["perimeter_um"] == pytest.approx(shape.length, rel=0.01)


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("radius", [8, 30])
def test_outlines_traced_by_models_have_unbiased_perimeters(radius, smooth):
    y, x = np.mgrid[:70, :70]
    masks = [(np.hypot(x - 35 - k / 7, y - 35 - k / 11) < radius, 0, 0) for k in range(6)]
    found = shape_features(trace(masks, smooth=smooth), PixelSize(1, 1, "test"))
    assert found["perimeter_um"].mean() == pytest.approx(2 * math.pi * radius, rel=0.012)


def test_a_stroke_on_a_smooth_outline_is_smoothed_too():
    body, stroke = disc(0, 0, 100), disc(100, 10, 40)
    found = features(body.union(staircase(stroke)))
    assert found["perimeter_um"] == pytest.approx(body.union(stroke).length, rel=0.01)


@pytest.mark.parametrize(
    "shape",
    [
        shapely.box(0, 0, 100, 40),
        shapely.box(0, 0, 100, 1),
        shapely.box(0, 0, 100, 100).difference(shapely.box(80, 80, 100, 100)),
        shapely.box(0, 30, 90, 60).union(shapely.box(30, 0, 60, 90)),
        shapely.Polygon([(0, 0), (50, 0), (0, 50)]),
        shapely.box(0, 0, 10, 10).union(shapely.box(20, 0, 30, 10)),
    ],
)
def test_true_corners_are_kept(shape):
    found = features(shapely.segmentize(shape, 1))
    assert found["perimeter_um"] == pytest.approx(shape.length)
    assert found["solidity"] == pytest.approx(shape.area / shape.convex_hull.area)


def test_a_corner_next_to_a_staircase_is_kept():
    quarter = disc(0, 0, 60).intersection(shapely.box(0, 0, 99, 99))
    assert features(staircase(quarter))["perimeter_um"] == pytest.approx(quarter.length, rel=0.01)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.floats(0, 360), st.floats(0, 2e5), st.floats(0, 2e5))
def test_rotation_and_translation_change_nothing(seed, degrees, x, y):
    shape = blob(seed)
    moved = affinity.translate(affinity.rotate(shape, degrees), x, y)
    assert features(moved).to_dict() == pytest.approx(features(shape).to_dict(), rel=0.006)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.floats(0, 360), st.floats(0, 1))
def test_the_pixel_grid_may_lie_at_any_angle(seed, degrees, shift):
    shape = blob(seed, radius=40)
    found = features(staircase(affinity.translate(affinity.rotate(shape, degrees), shift)))
    assert found["perimeter_um"] == pytest.approx(shape.length, rel=0.012)


def test_the_quick_diameter_is_that_of_an_exhaustive_search():
    shapes = np.array([blob(seed, roughness=0.02 * (seed % 9)) for seed in range(200)])
    exact = 2 * shapely.length(shapely.maximum_inscribed_circle(shapes, 0.01))
    found = shape_features(shapes, PixelSize(1, 1, "test"))["diameter_um"]
    assert found.to_numpy() == pytest.approx(exact, rel=0.01)


def test_pixels_that_are_not_square_use_both_sides():
    found = shape_features(np.array([ellipse(0, 0, 100, 50)]), PixelSize(0.25, 0.5, "test")).iloc[0]
    assert found["area_um2"] == pytest.approx(math.pi * 25**2, rel=0.001)
    assert found[["diameter_um", "elongation"]].tolist() == pytest.approx([50, 0], abs=0.1)


def test_without_a_pixel_size_only_shapes_are_given():
    found = shape_features(np.array([disc(0, 0, 9), shapely.Point(1, 1)]), None)
    assert found[list(SIZES)].isna().all().all()
    assert found[list(SHAPES)].notna().all(axis=1).tolist() == [True, False]


def test_specks_and_slivers_are_measured():
    shapes = [shapely.box(0, 0, 1, 1), shapely.Polygon([(0, 0), (900, 0), (900, 1e-4)])]
    found = shape_features(np.array(shapes), PixelSize(1, 1, "test"))
    assert np.isfinite(found.to_numpy()).all()
    assert found["diameter_um"].tolist() == pytest.approx([1, 0], abs=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fill", [0.3, 0.55, 0.8])
def test_noisy_masks_give_sane_figures(fill):
    """Diagonal contacts, single pixels, one-pixel holes and thin necks."""
    whole = mask_outline(np.random.default_rng(1).random((30, 30)) < fill)
    shapes = np.append(shapely.get_parts(whole), whole)
    found = shape_features(shapes, PixelSize(1, 1, "test"))
    assert found[list(SHAPES)].stack().between(0, 1).all()
    assert (found["perimeter_um"] / shapely.length(shapes)).between(0.6, 1 + 1e-9).all()
    widest = 2 * shapely.length(shapely.maximum_inscribed_circle(shapes, 0.02))
    assert found["diameter_um"].to_numpy() == pytest.approx(widest, abs=1.2)


def scattered(count):
    rng = np.random.default_rng(0)
    shapes = [blob(seed, rng.uniform(3, 25)) for seed in range(count)]
    return np.array([affinity.translate(shape, *rng.uniform(0, 700, 2)) for shape in shapes])


def test_nearest_distances_are_those_of_all_pairs():
    shapes = scattered(60)
    pairs = shapely.distance(shapes[:, None], shapes) + np.diag([np.inf] * len(shapes))
    assert nearest_distances(shapes) == pytest.approx(pairs.min(axis=1))


def test_scanned_areas_are_those_of_polygon_overlay():
    shapes, ring = scattered(80), disc(350, 350, 300).difference(disc(300, 300, 90))
    scan = Scan.over(ring)
    first, second = shapely.union_all(shapes[:40]), shapely.union_all(shapes[40:])
    cover = (scan.cover([ring]) & scan.cover(shapes[:40])) - scan.cover(shapes[40:])
    assert cover.area_px == pytest.approx(
        ring.intersection(first).difference(second).area, rel=1e-3
    )
    assert cover.cell_areas_px(77).sum() == pytest.approx(cover.area_px)
