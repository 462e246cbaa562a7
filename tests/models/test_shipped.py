"""The shipped models on synthetic images. The bounds catch breakage; they are not accuracy."""

import numpy as np
import pytest
import shapely

from napari_renal import Study, available_models, load_model
from napari_renal.models import SHIPPED
from napari_renal.samples import NEPHRIN_MPP, SyntheticKidney, synthetic_nephrin
from napari_renal.slides import ArraySlide
from napari_renal.study.shapes import without_holes
from tests.segment import toys


def found_by(names, slide, folder, region=None):
    models = [load_model(name) for name in names]
    with Study(folder, create=True).add(slide) as store:
        toys.run(slide, store, models, region)
        return store.objects()


def outlines(objects, class_name):
    return [item.geometry for item in objects if item.class_name == class_name]


def f1(found, truth):
    pairs = shapely.STRtree(found).query(truth, predicate="intersects").T.tolist()
    hits = sum(toys.iou(truth[t], found[f]) > 0.5 for t, f in pairs)
    return 2 * hits / (len(found) + len(truth))


@pytest.fixture(scope="module")
def biopsy(tmp_path_factory):
    kidney = SyntheticKidney(1300, 1000, seed=9001, mpp=1, cores=1, glomeruli=5)
    slide = ArraySlide(kidney.render(), mpp=1)
    return kidney, slide, found_by(["tissue", "glomeruli"], slide, tmp_path_factory.mktemp("s"))


def test_every_model_ships_and_says_what_it_learnt_from():
    models = available_models()
    assert tuple(model.name for model in models) == SHIPPED
    assert all(model.card.data and model.card.limitations for model in models)


def test_tissue_and_glomeruli_are_found(biopsy):
    kidney, _, found = biopsy
    tissue = [shapely.union_all(outlines(objects, "Tissue")) for objects in (found, kidney.objects)]
    assert toys.iou(*tissue) > 0.85
    assert f1(outlines(found, "Glomerulus"), outlines(kidney.objects, "Glomerulus")) > 0.6


def test_a_view_gives_the_very_objects_of_the_full_run(biopsy, tmp_path):
    _, slide, found = biopsy
    view = outlines(found, "Glomerulus")[0].centroid.buffer(150).envelope
    expected = [item for item in found if item.geometry.intersects(view)]
    seen = found_by(["tissue", "glomeruli"], slide, tmp_path, view)
    assert toys.by_id(o for o in seen if o.geometry.intersects(view)) == toys.by_id(expected)


def test_no_structure_reaches_onto_the_glass(biopsy, tmp_path):
    found = found_by(["tissue", "glomeruli", "structures"], biopsy[1], tmp_path)
    tissue = without_holes(shapely.union_all(outlines(found, "Tissue")))
    structures = outlines(found, "Tubule") + outlines(found, "Artery")
    assert len(structures) > 100
    assert shapely.area(shapely.difference(structures, tissue)).max() < 1e-3


@pytest.mark.parametrize(("name", "class_name"), [("structures", "Tubule"), ("nuclei", "Nucleus")])
def test_tubules_and_nuclei_are_found(tmp_path, name, class_name):
    kidney = SyntheticKidney(380, 300, seed=9002, fill=True, glomeruli=0, arteries=0, veins=0)
    slide = ArraySlide(kidney.render(), mpp=kidney.mpp)
    found = found_by(["tissue", "glomeruli", name], slide, tmp_path)
    assert f1(outlines(found, class_name), outlines(kidney.objects, class_name)) > 0.5


def test_foot_processes_cover_about_their_true_area(tmp_path):
    image, mask = synthetic_nephrin(512, seed=9003, photons=14)
    found = found_by(["foot-processes"], ArraySlide(image, mpp=NEPHRIN_MPP), tmp_path)
    area = shapely.area(outlines(found, "Foot process")).sum()
    assert area == pytest.approx((mask == 1).sum(), rel=0.35)


@pytest.mark.parametrize("noise", [0, 3, 10])
@pytest.mark.parametrize("grey", [255, 235, 128, 0])
def test_empty_slides_yield_nothing(tmp_path, grey, noise):
    pixels = np.random.default_rng(0).normal(grey, noise, (300, 450, 3)).clip(0, 255)
    slide = ArraySlide(pixels.astype(np.uint8), mpp=2)
    assert found_by(["tissue", "glomeruli"], slide, tmp_path) == []


@pytest.mark.parametrize("photons", [0, 0.3, 20])
def test_a_field_of_photon_noise_has_no_foot_processes(tmp_path, photons):
    counts = np.random.default_rng(0).poisson(photons, (300, 400)).astype(np.uint8)
    assert found_by(["foot-processes"], ArraySlide(counts, mpp=NEPHRIN_MPP), tmp_path) == []
