from collections import Counter

import numpy as np
import openslide
import pytest
import shapely

from napari_renal.errors import RenalError
from napari_renal.samples import STAINS, SyntheticKidney, demo_kidney, sample_slide
from napari_renal.slides import Region, open_slide

SOLID = ("Glomerulus", "Tubule", "Artery", "Vein or tear")


@pytest.fixture(scope="module")
def kidney():
    return SyntheticKidney(
        1300, 800, seed=4, mpp=1, glomeruli=4, sclerosed=0.25, arteries=2, veins=1
    )


def outlines(kidney, *names):
    return np.array([item.geometry for item in kidney.objects if item.class_name in names])


def test_it_holds_what_was_asked_for(kidney):
    counts = Counter(item.label for item in kidney.objects)
    assert counts["Glomerulus: No lesion"] == 3
    assert counts["Glomerulus: Global sclerosis"] == 1
    assert [counts[name] for name in ("Tissue", "Tuft", "Artery", "Lumen")] == [1, 4, 2, 2]
    assert counts["Vein or tear"] == 1
    assert len({item.id for item in kidney.objects}) == len(kidney.objects)


@pytest.mark.parametrize("seed", range(8))
def test_outlines_are_valid_nested_and_apart(seed):
    kidney = SyntheticKidney.random(600, 450, seed=seed, fill=seed % 2 == 0, arteries=2, veins=1)
    assert all(item.geometry.is_valid and item.geometry.area > 0 for item in kidney.objects)
    tissue = shapely.union_all(outlines(kidney, "Tissue")).buffer(1e-6)
    assert shapely.contains(tissue, outlines(kidney, *SOLID, "Nucleus")).all()
    for names in (SOLID, ["Nucleus"]):
        shapes = outlines(kidney, *names)
        assert shapely.union_all(shapes).area == pytest.approx(shapely.area(shapes).sum(), rel=1e-4)
    for outer, inner in (("Glomerulus", "Tuft"), ("Artery", "Lumen")):
        assert shapely.contains(outlines(kidney, outer), outlines(kidney, inner)).all()


def test_the_seed_decides_everything():
    first, again, other = (SyntheticKidney.random(200, 150, seed=s, fill=True) for s in (1, 1, 2))
    assert first.objects == again.objects
    assert np.array_equal(first.render(), again.render())
    assert not np.array_equal(first.render(), other.render())


def test_a_pixel_is_the_same_in_any_region(kidney):
    whole = kidney.render()
    assert whole.shape == (800, 1300, 3)
    assert np.array_equal(kidney.render(Region(401, 333, 700, 250)), whole[333:583, 401:1101])
    assert np.array_equal(kidney.render(Region(-20, -30, 320, 330))[30:, 20:], whole[:300, :300])


def test_tiles_leave_no_seam(kidney):
    steps = np.abs(np.diff(kidney.render().astype(float), axis=1)).mean(axis=(0, 2))
    assert steps[511] < 1.2 * steps[500:524].mean()


def test_the_picture_follows_the_outlines(kidney):
    green = kidney.render()[..., 1]
    tissue = kidney.instances("Tissue") > 0
    assert np.mean(green[~tissue] > 230) > 0.99
    assert np.mean(green[kidney.instances("Vein or tear") > 0] > 220) > 0.85
    assert green[kidney.instances("Nucleus") > 0].mean() < green[tissue].mean() - 40


@pytest.mark.parametrize(("stain", "mpp"), list(zip(STAINS, (0.25, 0.9, 2, 8), strict=True)))
def test_anatomy_does_not_depend_on_stain_or_pixel_size(stain, mpp):
    plain = SyntheticKidney(240, 160, mpp=1, fill=True)
    other = SyntheticKidney(240, 160, mpp=mpp, fill=True, stain=stain)
    areas_um2 = shapely.area(outlines(other, *SOLID)) * mpp**2
    assert areas_um2 == pytest.approx(shapely.area(outlines(plain, *SOLID)))
    assert other.render().shape == (round(160 / mpp), round(240 / mpp), 3)


def test_counted_pixels_agree_with_the_polygons(kidney):
    truth = kidney.true_areas()
    tissue, solid, nuclei = (
        shapely.area(outlines(kidney, *names)).sum() for names in (["Tissue"], SOLID, ["Nucleus"])
    )
    assert truth.tissue_um2 == pytest.approx(tissue, rel=0.001)
    assert truth.interstitial_share == pytest.approx(1 - solid / tissue, abs=0.002)
    assert truth.nuclear_share == pytest.approx(nuclei / tissue, rel=0.01)


def test_fibrosis_and_infiltrate_can_be_tuned():
    healthy, scarred, inflamed = (
        SyntheticKidney(500, 500, mpp=1, fill=True, fibrosis=f, infiltrate=i).true_areas()
        for f, i in ((0, 0), (1, 0), (1, 1))
    )
    assert healthy.interstitial_share < 0.2 < 0.3 < scarred.interstitial_share
    assert inflamed.interstitial_nuclei_um2 > 1.5 * scarred.interstitial_nuclei_um2


def test_mouse_glomeruli_are_smaller():
    for species, (least, most) in {"human": (120, 215), "mouse": (50, 90)}.items():
        kidney = SyntheticKidney(600, 600, mpp=1, fill=True, species=species, sclerosed=0)
        diameters = 2 * np.sqrt(shapely.area(outlines(kidney, "Glomerulus")) / np.pi)
        assert least < diameters.min() <= diameters.max() < most


def test_the_written_slide_is_a_calibrated_pyramid(kidney, tmp_path):
    path, whole = kidney.write(tmp_path / "kidney.tif"), kidney.render()
    assert list(tmp_path.iterdir()) == [path]
    with open_slide(path) as slide:
        assert slide.pixel_size.x_um == pytest.approx(1)
        assert np.abs(slide.read(slide.region, (1300, 800)) - whole.astype(int)).mean() < 5
    with openslide.OpenSlide(path) as slide:
        assert slide.level_dimensions == ((1300, 800), (325, 200))
        coarse = np.asarray(slide.read_region((0, 0), 1, (325, 200)))[..., :3]
    assert np.abs(coarse - whole.reshape(200, 4, 325, 4, 3).mean(axis=(1, 3))).mean() < 5


@pytest.mark.parametrize("fill", [False, True])
@pytest.mark.parametrize("size", [(1, 1), (30, 20), (40, 900)])
def test_frames_too_small_for_a_glomerulus_still_render(size, fill):
    assert SyntheticKidney(*size, mpp=1, fill=fill, glomeruli=2).render().shape == (*size[::-1], 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mpp": 0}, "positive mpp"),
        ({"stain": "Congo red"}, "PAS, H&E"),
        ({"species": "rat"}, "human or mouse"),
        ({"fibrosis": 30}, "from 0 to 1"),
        ({"glomeruli": -1}, "negative"),
        ({"fill": True}, "limit is 200 mm²"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(RenalError, match=message):
        SyntheticKidney(20_000, 20_000, **options)


def test_the_demo_biopsy_is_made_once():
    path = sample_slide()
    made = path.stat().st_mtime_ns
    assert sample_slide().stat().st_mtime_ns == made
    truth = demo_kidney()
    counts = Counter(item.class_name for item in truth.objects)
    assert (counts["Tissue"], counts["Glomerulus"]) == (2, 16)
    with open_slide(path) as slide:
        assert (slide.region, slide.pixel_size.x_um) == (truth.region, pytest.approx(0.5))
