import math

import numpy as np
import pytest
import shapely
from PIL import Image
from scipy import ndimage
from shapely import affinity

from napari_renal.errors import DataError
from napari_renal.measure import propose_roi, store_proposed_roi
from napari_renal.study import SlideObject
from tests.measure.builders import add_slide, disc, mask_outline, measured, record_run

SLIT, ROI = "Slit diaphragm", "Foot-process ROI"


def comb(study, mpp=0.02, degrees=0, as_lines=False, **options):
    """Slits 0.25 µm apart, so 4 µm of slit in each µm², with an ROI of 4 × 4 µm well inside."""
    lines = [shapely.LineString([(3, 3.125 + i / 4), (9, 3.125 + i / 4)]) for i in range(24)]
    parts = [(line if as_lines else line.buffer(0.04), SLIT) for line in lines]
    objects = [
        SlideObject(
            affinity.scale(affinity.rotate(g, degrees, (6, 6)), 1 / mpp, 1 / mpp, origin=(0, 0)),
            name,
        )
        for g, name in [*parts, (shapely.box(4, 4, 8, 8), ROI)]
    ]
    add_slide(study, objects=objects, mpp=mpp, **options)
    return measured(study)


@pytest.mark.parametrize(
    "options", [{}, {"mpp": 0.05}, {"degrees": 22.5}, {"degrees": 45}, {"as_lines": True}]
)
def test_slit_density_is_right_at_any_angle_and_resolution(study, options):
    result = comb(study, **options)
    assert result["slit_density_per_um"] == pytest.approx(4, rel=0.015)
    assert (result["roi_area_um2"], result.roi.rule) == (pytest.approx(16), "drawn")


def test_grid_crossings(study):
    result = comb(study)
    assert result["slit_grid_distance_um"] == pytest.approx(0.25, rel=0.02)
    assert result["slit_grid_crossings"] in range(5 * 16, 5 * 16 + 3)  # a row may lie along a slit


def test_a_loop_has_its_circumference_and_a_filled_roi(study):
    add_slide(study, objects=[SlideObject(disc(500, 500, 100).exterior.buffer(2), SLIT)], mpp=0.02)
    result = measured(study)
    assert result["slit_length_um"] == pytest.approx(4 * math.pi, rel=0.01)
    assert result["slit_stepped_density_per_um"] / result["slit_density_per_um"] == pytest.approx(
        1.055, abs=0.01
    )
    assert result["roi_area_um2"] == pytest.approx(math.pi * (2.04 + 0.182) ** 2, rel=0.01)
    assert result.roi.rule.startswith("automatic")


def test_the_proposed_roi_can_be_stored_corrected_and_undone(study):
    drawn = comb(study)
    with study.store("a") as store:
        store_proposed_roi(store)
        (roi,) = store.objects(classes=[ROI])
        assert roi.geometry.equals(propose_roi(store))
        half = roi.geometry.intersection(shapely.box(0, 0, 300, 600))
        store.journal.apply("Erase", before=[roi], after=[roi.edited(geometry=half)])
        result = measured(study)
        assert result["roi_area_um2"] == pytest.approx(half.area * 0.02**2)
        assert result.roi.rule.startswith("stored")
        store.journal.undo()
        store.journal.undo()
    assert measured(study)["roi_area_um2"] == drawn["roi_area_um2"]


def test_nothing_is_proposed_without_a_slit(study):
    add_slide(study, mpp=0.02)
    record_run(study, "a", SLIT)
    assert "too little slit" in measured(study).figures["slit_density_per_um"].reason
    with study.store("a") as store, pytest.raises(DataError, match="too little"):
        store_proposed_roi(store)


def test_a_wrong_pixel_size_is_refused_and_not_rasterised(study):
    add_slide(study, objects=[SlideObject(disc(999, 999, 900).exterior.buffer(2), SLIT)], mpp=20)
    assert "check the pixel size" in measured(study).figures["slit_length_um"].reason


@pytest.mark.parametrize("name", ["nephrin_05", "nephrin_15"])
def test_amaps_true_masks_give_the_known_ranges(study, shared_data, name):
    mask = np.array(Image.open(shared_data / "foot-processes/amap/masks" / f"{name}.png"))
    labels, _ = ndimage.label(mask == 1, np.ones((3, 3)))
    objects = [SlideObject(mask_outline(mask == 2), SLIT)]
    for number, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        outline = mask_outline(labels[rows, columns] == number, columns.start, rows.start)
        if outline.area >= 25:
            objects.append(SlideObject(outline, "Foot process"))
    add_slide(study, objects=objects, mpp=0.022724609375, size=mask.shape[::-1])
    result = measured(study)
    assert 0.17 <= result["foot_process_area_um2_mean"] <= 0.20
    # The ranges from AMAP's own formulas have two digits, and follow pixel centres.
    assert 2.35 <= result["foot_process_perimeter_um_mean"] <= 2.55
    assert 0.44 <= result["foot_process_circularity_mean"] <= 0.475
    assert 2.7 <= result["slit_stepped_density_per_um"] <= 3.4
    assert 2.7 <= result["slit_density_per_um"] <= 3.4
